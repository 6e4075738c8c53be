"""How processor time and memory grow with the number of tensors. Linear growth is ten times for each step."""

import json
import struct
from itertools import pairwise
from pathlib import Path

from measure import BIN, Command, Cost, build, measure, print_table

COUNTS = (10_000, 100_000, 1_000_000)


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
    found = {name: measure([BIN / "ckpt", *arguments], statuses=(0, 1)) for name, arguments in jobs.items()}
    for path in (flat, other, torch, out):
        path.unlink()
    return found


def run(work: Path) -> None:
    build("ckpt_cli")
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
