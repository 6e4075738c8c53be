"""pack and unpack beside ZipNN and zstd: file to file on all cores, warm cache, outputs synced to disk."""

import filecmp
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeAlias

import numpy as np
from huggingface_hub import hf_hub_download
from measure import BIN, HERE, Command, Cost, build, measure, print_table
from numpy.typing import NDArray

RUNS = 5
CKPT = BIN / "ckpt"
SMOL, DISTILBERT = "HuggingFaceTB/SmolLM2-135M", "distilbert/distilbert-base-uncased"
MODELS = {f"{SMOL}-Instruct": "bfloat16", "openai/whisper-tiny": "float32", DISTILBERT: "float32"}
FINETUNES = {f"{SMOL}-Instruct": SMOL, f"{DISTILBERT}-finetuned-sst-2-english": DISTILBERT}
Words: TypeAlias = NDArray[np.int64]


def weights_of(model: str) -> Path:
    return Path(hf_hub_download(model, "model.safetensors"))


def install_peers(folder: Path) -> None:
    if not (folder / "zipnn").exists():
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-build-isolation"]
        subprocess.run([*pip, "--target", folder, "-r", HERE.parent / "environments/peers.txt"], check=True)


def zipnn(work: Path, *arguments: str | Path) -> Cost:
    """It reports its own time, which leaves out starting Python and importing PyTorch."""
    command: Command = [sys.executable, HERE / "zipnn_peer.py", *arguments]
    printed = subprocess.check_output(command, env=os.environ | {"PYTHONPATH": str(work / "peers")})
    return Cost(*json.loads(printed))


def zstd(*arguments: str | Path, out: Path) -> Cost:
    cost = measure(["zstd", "-3", "-T0", "-q", "-f", *arguments, "-o", out])
    start = time.perf_counter()
    with out.open("rb") as written:
        os.fsync(written.fileno())
    return Cost(cost.seconds + time.perf_counter() - start, cost.peak_mib, cost.processor_seconds)


def cell(costs: list[Cost]) -> str:
    seconds = statistics.median(cost.seconds for cost in costs)
    processor = statistics.median(cost.processor_seconds for cost in costs)
    return f"{seconds:.2f} s ({processor:.2f} s), {max(cost.peak_mib for cost in costs):.0f} MiB"


def compare(work: Path, model: str, dtype: str, base: Path | None = None) -> list[list[str]]:
    source, packed, back = weights_of(model), work / "packed", work / "unpacked"
    flags: Command = ["--base", base] if base else []
    tools: dict[str, tuple[Callable[[], Cost], Callable[[], Cost]]] = {
        "ckpt": (
            lambda: measure([CKPT, "pack", source, "-o", packed, *flags]),
            lambda: measure([CKPT, "unpack", packed, "-o", back, *flags]),
        )
    }
    if not base:
        tools["ZipNN"] = (
            lambda: zipnn(work, dtype, source, packed),
            lambda: zipnn(work, "undo", packed, back),
        )
        tools["zstd -3"] = (lambda: zstd(source.resolve(), out=packed), lambda: zstd("-d", packed, out=back))
    costs: dict[str, list[tuple[Cost, Cost]]] = {tool: [] for tool in tools}
    shares = {}
    # They take turns, so that a slow spell of the machine hits all alike. The first round warms the cache.
    for _ in range(1 + RUNS):
        for tool, (there, and_back) in tools.items():
            packed.unlink(missing_ok=True)
            back.unlink(missing_ok=True)
            costs[tool].append((there(), and_back()))
            shares[tool] = packed.stat().st_size / source.stat().st_size
            filecmp.clear_cache()
            if not filecmp.cmp(source, back, shallow=False):
                raise RuntimeError(f"{tool} did not give {model} back")
    name = model.split("/")[1] + (", with its base" if base else "")
    return [
        [
            name,
            tool,
            f"{shares[tool]:.2%}",
            *(cell([pair[way] for pair in costs[tool][1:]]) for way in (0, 1)),
        ]
        for tool in tools
    ]


def tensors_of(model: str) -> dict[str, NDArray[np.unsignedinteger]]:
    data = np.memmap(weights_of(model), np.uint8, "r")
    start = 8 + int(data[:8].view("<u8")[0])
    return {
        name: data[start:][slice(*entry["data_offsets"])].view({"BF16": "<u2", "F32": "<u4"}[entry["dtype"]])
        for name, entry in json.loads(bytes(data[8:start])).items()
        if name != "__metadata__"
    }


def entropy(symbols: Words) -> float:
    counts = np.unique_counts(symbols).counts
    return float(-(counts * np.log2(counts / len(symbols))).sum())


def token_bits(distance: Words, negative: Words, context: Words) -> float:
    """As a pack codes a distance: its length and first three bits by a table, and the rest plain."""
    plain = np.maximum(np.frexp(distance)[1] - 3, 0).astype(np.int64)
    token = (8 * plain + (distance >> plain)) * 2 + negative
    return entropy(context << 12 | token) - entropy(context) + float(plain.sum())


def codings(model: str, base: str) -> list[str]:
    """What an ideal coder would need for each way to compare, on 100 random chunks."""
    new, old = tensors_of(model), tensors_of(base)
    count = (512 << 10) // (width := next(iter(new.values())).itemsize)
    chunks = [(name, at) for name in new if name in old for at in range(0, len(new[name]) - count + 1, count)]
    top, bits = 1 << (8 * width - 1), np.zeros(4)
    for index in np.random.default_rng(0).choice(len(chunks), 100, replace=False):
        name, at = chunks[index]
        x, r = (tensors[name][at : at + count].astype(np.int64) for tensors in (new, old))
        exponent, none = r >> (8 * width - 9) & 255, np.zeros_like(r)
        difference = np.where((x ^ r) & top, ~(x & (top - 1)), x & (top - 1)) - (r & (top - 1))
        distance, negative = np.maximum(difference, ~difference), (difference < 0).astype(np.int64)
        bits += [
            sum(entropy((x ^ r) >> shift & 255) for shift in range(0, 8 * width, 8)),
            token_bits(x ^ r, none, exponent),
            token_bits(distance, negative, none),
            token_bits(distance, negative, exponent),
        ]
    return [model.split("/")[1], *(f"{share:.1%}" for share in bits / (100 * count * 8 * width))]


def run(work: Path) -> None:
    build("ckpt_cli")
    install_peers(work / "peers")
    rows = [row for model, dtype in MODELS.items() for row in compare(work, model, dtype)]
    rows += [row for model, base in FINETUNES.items() for row in compare(work, model, "", weights_of(base))]
    print_table(["Model", "Tool", "Size", "Packing (processor time)", "Unpacking"], rows)
    print()
    print_table(
        ["Finetune", "XOR, in byte planes", "XOR, by exponent", "Difference", "Difference, by exponent"],
        [codings(model, base) for model, base in FINETUNES.items()],
    )
