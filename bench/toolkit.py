"""The toolkit's jobs beside the same jobs in PyTorch: whole processes, warm cache, outputs synced to disk."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

from measure import BIN, HERE, Command, Cost, build, measure, median, mm100_pair, print_table

RUNS = 5
CKPT = BIN / "ckpt"


def weight_bytes(path: Path) -> int:
    report = json.loads(
        subprocess.run([CKPT, "inspect", path, "--quick", "--json"], check=True, capture_output=True).stdout
    )
    return sum(section["bytes"] for section in report["sections"] if section["role"] == "weights")


def plain_copy(inputs: list[Path], out: Path, out_bytes: int) -> Cost:
    """Only read as many bytes as the inputs' weights have, write as many as the output has, and sync."""
    sizes = [weight_bytes(path) for path in inputs]
    block = bytearray(1 << 20)
    start = time.perf_counter()
    for path, size in zip(inputs, sizes, strict=True):
        with path.open("rb", buffering=0) as source:
            for _ in range(size // len(block)):
                source.readinto(block)
    with out.open("wb", buffering=0) as sink:
        for _ in range(out_bytes // len(block)):
            sink.write(block)
        os.fsync(sink.fileno())
    return Cost(time.perf_counter() - start, 0)


def compare(
    name: str, ours: Command, peer: Command, out: Path | None = None, inputs: list[Path] | None = None
) -> list[str]:
    costs: dict[str, list[Cost]] = {"ours": [], "peer": [], "copy": []}
    # They take turns, so that a slow spell of the machine hits all alike. The first round warms the cache.
    for _ in range(1 + RUNS):
        costs["peer"].append(measure([sys.executable, HERE / "torch_peer.py", *peer]))
        if out:
            out.unlink()
        costs["ours"].append(measure([CKPT, *ours], statuses=(0, 1)))
        if out and inputs:
            size = out.stat().st_size
            out.unlink()
            costs["copy"].append(plain_copy(inputs, out, size))
            out.unlink()
    mine, theirs = median(costs["ours"][1:]), median(costs["peer"][1:])
    return [
        f"`{name}`",
        f"{mine.seconds:.3f} s, {mine.peak_mib:.0f} MiB",
        f"{theirs.seconds:.2f} s, {theirs.peak_mib:.0f} MiB",
        f"{theirs.seconds / mine.seconds:.1f}x",
        f"{median(costs['copy'][1:]).seconds:.2f} s" if out else "",
    ]


def run(work: Path) -> None:
    build("ckpt_cli")
    old, new = mm100_pair("175m", work)
    out, flat = work / "out.pt", work / "out.safetensors"
    rows = [
        compare("inspect --quick", ["inspect", new, "--quick"], ["inspect", new]),
        compare("inspect", ["inspect", new], ["inspect", new]),
        compare("diff", ["diff", old, new], ["diff", old, new]),
        compare("shrink", ["shrink", new, "-o", out], ["shrink", new, out], out, [new]),
        compare("convert (pretrained)", ["convert", old, "-o", flat], ["convert", old, flat], flat, [old]),
        compare("convert (finetuned)", ["convert", new, "-o", flat], ["convert", new, flat], flat, [new]),
        compare("average", ["average", old, new, "-o", out], ["average", out, old, new], out, [old, new]),
    ]
    print_table(["Job", "ckpt", "PyTorch", "Faster by", "Reading and writing alone"], rows)
