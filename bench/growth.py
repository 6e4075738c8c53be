"""Many tensors and a transposed one beside PyTorch, and how time and memory grow with their number."""

import json
import statistics
import struct
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

from measure import BIN, HERE, Command, Cost, build, measure, median, print_table

COUNTS = (10_000, 100_000, 1_000_000)
RUNS = 3


def write_model(path: Path, count: int, shift: int) -> None:
    """Distinct 2 x 2 matrices, a hundred to a layer."""
    header = {
        f"layers.{index // 100}.{index % 100}.weight": {
            "dtype": "F32",
            "shape": [2, 2],
            "data_offsets": [16 * index, 16 * index + 16],
        }
        for index in range(count)
    }
    text = json.dumps(header, separators=(",", ":")).encode()
    values = b"".join(struct.pack("<4f", index % 1000, index // 1000, shift, 0.5) for index in range(count))
    path.write_bytes(struct.pack("<Q", len(text)) + text + values)


def costs(count: int, work: Path) -> dict[str, Cost]:
    flat, other, torch, out = (work / name for name in ("a.safetensors", "b.safetensors", "a.pt", "out.pt"))
    write_model(flat, count, 0)
    write_model(other, count, 1)
    jobs: dict[str, Command] = {
        "`convert` from safetensors": ["convert", flat, "-o", torch, "--force"],
        "`inspect`": ["inspect", torch],
        "`verify`": ["verify", torch],
        "`diff`": ["diff", torch, other],
        "`shrink`": ["shrink", torch, "-o", out, "--force"],
    }
    found = {}
    for name, arguments in jobs.items():
        runs = [
            measure([BIN / "ckpt", *arguments], (0, 1)) for _ in range(1 if count == COUNTS[-1] else RUNS)
        ]
        found[name] = sorted(runs, key=lambda cost: cost.processor_seconds)[len(runs) // 2]
    for path in (flat, other, torch, out):
        path.unlink()
    return found


def in_pytorch(*arguments: str | Path) -> float:
    return float(subprocess.check_output([sys.executable, HERE / "torch_timed.py", *arguments]))


def compare(name: str, ours: Command, peer: Command, out: Path | None = None) -> list[str]:
    mine, theirs = [], []
    for _ in range(RUNS):
        theirs.append(in_pytorch(*peer))
        if out:
            out.unlink()
        mine.append(measure([BIN / "ckpt", *ours]))
        if out:
            out.unlink()
    cost, seconds = median(mine), statistics.median(theirs)
    return [
        name,
        f"{cost.seconds:.2f} s, {cost.peak_mib:.0f} MiB",
        f"{seconds:.2f} s",
        f"{seconds / cost.seconds:.1f}x",
    ]


def beside_pytorch(work: Path) -> None:
    many, turned, out, flat = (
        work / name for name in ("many.pt", "transposed.pt", "out.pt", "out.safetensors")
    )
    for path in (many, turned):
        if not path.exists():
            in_pytorch(f"make_{path.stem}", path)
    for path in (out, flat):
        path.unlink(missing_ok=True)
    rows = [
        compare("`inspect` of 100,000 tensors", ["inspect", many], ["load", many]),
        compare("`shrink` of them", ["shrink", many, "-o", out], ["halve", many, out], out),
        compare(
            "`convert` of a transposed tensor",
            ["convert", turned, "-o", flat],
            ["convert", turned, flat],
            flat,
        ),
    ]
    print_table(["Job", "ckpt", "PyTorch", "Faster by"], rows)


def run(work: Path) -> None:
    build("ckpt_cli")
    beside_pytorch(work)
    print()
    measured = [costs(count, work) for count in COUNTS]
    rows = []
    for job in measured[0]:
        series = [each[job] for each in measured]
        rows.append(
            [
                job,
                *(f"{cost.processor_seconds:.2f} s, {cost.peak_mib:,.0f} MiB" for cost in series),
                ", ".join(f"{b.processor_seconds / a.processor_seconds:.1f}x" for a, b in pairwise(series)),
                ", ".join(f"{b.peak_mib / a.peak_mib:.1f}x" for a, b in pairwise(series)),
            ]
        )
    print_table(["Job", *(f"{count:,} tensors" for count in COUNTS), "Time grows", "Memory grows"], rows)
