"""Time and peak memory of whole processes, and the inputs that several benchmarks share."""

import os
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
BIN = HERE.parent / "build" / "bin"
Command = Sequence[str | Path]


@dataclass
class Cost:
    seconds: float
    peak_mib: float


def build(*targets: str) -> None:
    subprocess.run([HERE.parent / "dev", "build", *targets], check=True, capture_output=True)


def measure(command: Command, statuses: Sequence[int] = (0,)) -> Cost:
    """A child's peak is never reported below this process's own, so keep large imports out of it."""
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    assert process.stderr
    errors = process.stderr.read()
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in statuses:
        raise RuntimeError(f"{command} ended with {process.returncode}: {errors.decode()}")
    return Cost(seconds, usage.ru_maxrss / 1024)


def median(costs: Sequence[Cost]) -> Cost:
    """The median time, and the highest peak."""
    return Cost(statistics.median(cost.seconds for cost in costs), max(cost.peak_mib for cost in costs))


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(row) + " |")


def describe_machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return f"{len(os.sched_getaffinity(0))} cores of {model.group(1) if model else 'an unknown processor'}"


def mm100_pair(size: str, work: Path) -> tuple[Path, Path]:
    folder = work / size
    if not (folder / "complete").exists():
        subprocess.run([sys.executable, HERE / "make_mm100_pair.py", size, folder], check=True)
        (folder / "complete").touch()
    return folder / "pretrained.pt", folder / "finetuned.pt"
