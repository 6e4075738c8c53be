"""Time and peak memory of whole processes, and the inputs that several benchmarks share."""

import ctypes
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
PR_SET_CHILD_SUBREAPER = 36


@dataclass
class Cost:
    seconds: float
    peak_mib: float
    processor_seconds: float = 0


def build(*targets: str) -> None:
    subprocess.run([HERE.parent / "dev", "build", *targets], check=True, capture_output=True)


def measure(command: Command, statuses: Sequence[int] = (0,)) -> Cost:
    """A process inherits its parent's peak, so a small shell starts the command and leaves it to us."""
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    launcher = ["sh", "-c", 'exec 3<&0; (read _ <&3; exec "$@" 3<&-) >/dev/null & echo $!', "sh", *command]
    with subprocess.Popen(
        launcher, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as shell:
        assert shell.stdin and shell.stdout and shell.stderr
        orphan = int(shell.stdout.readline())
        shell.wait()
        start = time.perf_counter()
        shell.stdin.close()  # only now may the command start, or the shell might be the one to see it end
        errors = shell.stderr.read()
    _, status, usage = os.wait4(orphan, 0)
    seconds = time.perf_counter() - start
    if (code := os.waitstatus_to_exitcode(status)) not in statuses:
        raise RuntimeError(f"{command} ended with {code}: {errors.decode()}")
    return Cost(seconds, usage.ru_maxrss / 1024, usage.ru_utime + usage.ru_stime)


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
