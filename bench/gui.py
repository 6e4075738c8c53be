"""How soon the window shows a large file, and how fast its filter is. It paints offscreen, at 1280x800.

A keystroke counts until its rows are painted. A stall is the processor time that one event takes the window's
own thread, while it opens, filters and sorts.
"""

import json
import os
import statistics
import struct
import subprocess
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from measure import BIN, build, mm100_pair, print_table

RUNS = 5
TENSORS = 100_000


@dataclass
class Visit:
    """One run of the window. The moments count from the start of its process."""

    seconds_until: dict[str, float] = field(default_factory=dict)
    keystroke_ms: list[float] = field(default_factory=list)
    peak_mib: float = 0
    stall_ms: float = 0


def visit(paths: Sequence[Path], typed: Sequence[str]) -> Visit:
    result = Visit()
    tallies = set()
    environment = {**os.environ, "QT_QPA_PLATFORM": "offscreen"}
    start = time.perf_counter()
    command = [str(BIN / "ckpt_gui_probe"), *map(str, paths), "--", *typed]
    process = subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, env=environment
    )
    assert process.stdout and process.stderr
    for line in process.stdout:
        event, *details = line.rstrip("\n").split("\t")
        if event == "key":
            result.keystroke_ms.append(int(details[0]) / 1e6)
            tallies.add(details[1])
        elif event == "stall":
            result.stall_ms = int(details[0]) / 1e6
        elif event == "peak_kib":
            result.peak_mib = int(details[0]) / 1024
        else:
            result.seconds_until[event] = time.perf_counter() - start
    if process.wait() != 0:
        raise RuntimeError(f"{command} ended with {process.returncode}: {process.stderr.read()}")
    if len(tallies) < 2:
        raise RuntimeError("typing did not filter anything")
    return result


def write_safetensors(path: Path, names: Iterable[str]) -> Path:
    """Small vectors of zeros, in 64 different sizes."""
    header, end = {}, 0
    for number, name in enumerate(names):
        length = 1 + number * 37 % 64
        header[name] = {"dtype": "F32", "shape": [length], "data_offsets": [end, end + 4 * length]}
        end += 4 * length
    text = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + bytes(end))
    return path


def row(name: str, paths: Sequence[Path], typed: Sequence[str]) -> list[str]:
    visits = [visit(paths, typed) for _ in range(1 + RUNS)][1:]  # The first warms the cache.
    keys = [statistics.median(times) for times in zip(*(each.keystroke_ms for each in visits), strict=True)]
    return [
        name,
        *(
            f"{statistics.median(each.seconds_until[moment] for each in visits):.2f} s"
            for moment in ("overview", "findings")
        ),
        f"{max(each.peak_mib for each in visits):.0f} MiB",
        f"{statistics.median(keys):.0f} ms, {max(keys):.0f} ms",
        f"{statistics.median(each.stall_ms for each in visits):.0f} ms",
    ]


def run(work: Path) -> None:
    build("ckpt_gui_probe")
    _, finetuned = mm100_pair("175m", work)
    experts = (f"layers.{n // 1000}.experts.{n // 4 % 250}.proj_{n % 4}.weight" for n in range(TENSORS))
    nested = write_safetensors(work / "nested.safetensors", experts)
    flat = write_safetensors(work / "flat.safetensors", (f"tensor_{n}" for n in range(TENSORS)))
    single = write_safetensors(work / "single.safetensors", ["other"])
    print_table(
        [
            "File",
            "First view painted",
            "All values read",
            "Peak memory",
            "Keystroke: median, slowest",
            "Longest stall",
        ],
        [
            row("175m finetuned.pt, 2.94 GiB", [finetuned], ["decoder fc1"]),
            row("100,000 tensors, in 25,000 groups", [nested], ["experts.17 proj_2", "weight"]),
            row("100,000 tensors, side by side", [flat], ["tensor_1234"]),
            row("100,000 tensors, compared with a file of one", [single, nested], ["experts.17"]),
        ],
    )
