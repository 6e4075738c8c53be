"""Runs ckpt and fairseq on the same flags and cores, and notes when each line of their logs arrives."""

import argparse
import json
import os
import re
import shlex
import subprocess
import sys
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from pathlib import Path

from measure import BIN

PROGRAMS = ("ckpt", "fairseq")


@dataclass
class Update:
    #: Since the launch, by our clock and not the program's.
    seconds: float
    metrics: dict[str, float]


@dataclass
class Transcript:
    text: str = ""
    updates: list[Update] = field(default_factory=list)
    peak_mib: float = 0


def command_line(program: str, command: str) -> list[str]:
    name, *flags = shlex.split(command)
    if program == "ckpt":
        return [str(BIN / "ckpt"), name, *flags]
    # Without a loader process beside it, fairseq's peak is that of one process too.
    return [sys.executable, "-m", f"fairseq_cli.{name}", *flags, "--num-workers", "0"]


def environment() -> dict[str, str]:
    cores = str(len(os.sched_getaffinity(0)))
    # fairseq reads only checkpoints that ckpt wrote here, or that the person who runs this has named.
    return {"OMP_NUM_THREADS": cores, "TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD": "1", **os.environ}


def update_in(line: str) -> dict[str, float] | None:
    record = re.search(r'\{"(?:event": ?"update"|epoch": \d+, "update").*\}', line)
    if not record:
        return None
    return {key: float(value) for key, value in json.loads(record[0]).items() if key != "event"}


def launch(
    program: str, command: str, folder: Path, watch: Callable[[int, int], None] | None = None
) -> Transcript:
    """Runs a command in `folder`. `watch` gets the process and its count of updates, as that changes."""
    transcript = Transcript()
    start = time.perf_counter()
    process = subprocess.Popen(
        command_line(program, command),
        cwd=folder,
        env=environment(),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
    )
    assert process.stdout
    if watch:
        watch(process.pid, 0)
    for line in process.stdout:
        transcript.text += line
        if metrics := update_in(line):
            transcript.updates.append(Update(time.perf_counter() - start, metrics))
            if watch:
                watch(process.pid, len(transcript.updates))
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode != 0:
        raise RuntimeError(f"{program} {command} ended with {process.returncode}:\n{transcript.text[-3000:]}")
    transcript.peak_mib = usage.ru_maxrss / 1024
    return transcript


def train_command(flags: str, updates: int) -> str:
    return f"train {flags} --max-update {updates} --log-interval 1 --log-format json"


def case_parser(benchmark: str, about: str | None, cases: Collection[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(f"./dev bench {benchmark}", description=about)
    parser.add_argument("--cases", nargs="+", choices=cases, default=list(cases), help="default: all")
    return parser


def add_choice_of_program(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--only", nargs=1, choices=PROGRAMS, default=PROGRAMS, help="run one program alone")


def judged(figure: str, is_met: bool) -> str:
    return figure if is_met else f"{figure} (missed)"
