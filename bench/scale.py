"""Memory and start-up time of training, which must not grow with the data."""

import json
import os
import re
import shutil
import statistics
import struct
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from measure import BIN, Command, Cost, build, median, print_table

MILLION = 1_000_000
OURS: Command = [BIN / "ckpt-train", "train"]
FAIRSEQ: Command = [sys.executable, "-m", "fairseq_cli.train", "--num-workers", "0"]
FAIRSEQ_PAIRS = 10 * MILLION
SHARDS, SHARD_PAIRS = 11, 300_000
# All pairs are indexed and sorted, but only one in twenty is trained on, so that shards pass quickly.
SHORT_PAIRS_ONLY = ["--max-source-positions", "12", "--max-target-positions", "12"]

FLAGS = """--task translation_multi_simple_epoch --lang-pairs de-en,fr-en --encoder-langtok src
    --sampling-method temperature --arch transformer --encoder-layers 1 --decoder-layers 1
    --encoder-embed-dim 8 --encoder-ffn-embed-dim 8 --decoder-embed-dim 8 --decoder-ffn-embed-dim 8
    --encoder-attention-heads 1 --decoder-attention-heads 1 --share-all-embeddings --dropout 0
    --optimizer adam --lr 1e-3 --max-tokens 2000 --no-save --disable-validation --cpu
    --log-format json --log-interval 1"""


def make_shards(folder: Path, shards: int, pairs: int) -> list[Path]:
    if not (folder / "complete").exists():
        tool = Path(os.environ["CKPT_TEST_DATA"]) / "tools/make_shards.py"
        subprocess.run([sys.executable, tool, folder, str(shards), str(pairs)], check=True)
        (folder / "complete").touch()
    return [folder / f"shard{index}" for index in range(shards)]


def make_sparse(folder: Path, model: Path) -> Path:
    """1 TB of holes, indexed as 5 billion empty lines. Only the headers take room."""
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(model, folder, ignore=shutil.ignore_patterns("train.*"))
    for source, lines in (("de", 4_500 * MILLION), ("fr", 500 * MILLION)):
        for language in (source, "en"):
            stem = folder / f"train.{source}-en.{language}"
            with Path(f"{stem}.idx").open("wb") as index, Path(f"{stem}.bin").open("wb") as tokens:
                index.write(b"MMIDIDX\0\0" + struct.pack("<QBQ", 1, 8, lines))
                index.truncate(index.tell() + 12 * lines)
                tokens.truncate(100 * lines)
    return folder


def forget(folder: Path) -> None:
    """Takes a folder's files out of the page cache, so that a run has to read them from the disk."""
    for path in folder.iterdir():
        with path.open("rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def memory_mib(pid: int, field: str) -> float:
    """VmRSS and its peak, VmHWM, count mapped pages too."""
    found = re.search(rf"{field}:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    assert found
    return int(found[1]) / 1024


@contextmanager
def training(program: Command, folders: list[Path], *flags: str) -> Iterator[tuple[int, Iterator[int]]]:
    """Gives the id of a run that has no end, and the epoch of each update as it is made."""
    command = [*program, ":".join(map(str, folders)), *FLAGS.split(), *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:

        def epochs() -> Iterator[int]:
            assert process.stdout
            line = ""
            for line in process.stdout:
                if '"num_updates"' in line:
                    yield json.loads(line[line.index("{") :])["epoch"]
            raise RuntimeError(f"{command} ended: {line}")

        try:
            yield process.pid, epochs()
        finally:
            process.kill()


def start_up(program: Command, folder: Path, *flags: str) -> Cost:
    """The time until the first update is done, and the peak after 30."""
    forget(folder)
    start = time.perf_counter()
    with training(program, [folder], *flags) as (pid, updates):
        next(updates)
        seconds = time.perf_counter() - start
        for _ in range(29):
            next(updates)
        return Cost(seconds, memory_mib(pid, "VmHWM"))


def cells(cost: Cost | None) -> list[str]:
    return [f"{cost.seconds:.1f} s", f"{cost.peak_mib:,.0f} MiB"] if cost else ["", ""]


def compare_sizes(work: Path) -> None:
    sizes = [MILLION, 10 * MILLION, 100 * MILLION]
    folders = [make_shards(work / str(pairs), 1, pairs)[0] for pairs in sizes]
    cases = [
        (f"{pairs:,}", folder, pairs <= FAIRSEQ_PAIRS) for pairs, folder in zip(sizes, folders, strict=True)
    ]
    cases.append(("5,000,000,000, sparse", make_sparse(work / "sparse", folders[0]), False))

    rows = []
    for name, folder, has_peer in cases:
        ours = median([start_up(OURS, folder, "--streaming") for _ in range(3)])
        rows.append([name, *cells(ours), *cells(start_up(FAIRSEQ, folder) if has_peer else None)])
    print_table(["Pairs", "ckpt: first update", "peak", "fairseq: first update", "peak"], rows)
    shutil.rmtree(work / "sparse")


def resident_by_shard(folders: list[Path], updates_per_shard: int | None) -> list[float]:
    """The median over the updates of each epoch, or of each stretch of so many updates in a stream."""
    readings: list[list[float]] = [[] for _ in folders]
    reading = "--streaming" if updates_per_shard else "--no-streaming"
    with training(OURS, folders, reading, *SHORT_PAIRS_ONLY) as (pid, updates):
        for count, epoch in enumerate(updates):
            shard = count // updates_per_shard if updates_per_shard else epoch - 1
            if shard == len(folders):
                break
            readings[shard].append(memory_mib(pid, "VmRSS"))
    return [statistics.median(each) for each in readings]


def compare_shards(work: Path) -> None:
    folders = make_shards(work / "shards", SHARDS, SHARD_PAIRS)
    dry_run = [*OURS, folders[0], *FLAGS.split(), *SHORT_PAIRS_ONLY, "--dry-run"]
    updates = json.loads(subprocess.run(dry_run, capture_output=True, check=True).stdout)["updates_per_epoch"]
    rows = [
        [name, *(f"{mib:.0f}" for mib in resident_by_shard(folders, stretch))]
        for name, stretch in (("`--no-streaming`", None), ("`--streaming`", int(updates)))
    ]
    print_table(["Resident MiB in shard", *map(str, range(1, SHARDS + 1))], rows)


def run(work: Path) -> None:
    if "CKPT_TEST_DATA" not in os.environ:
        print("Skipped: CKPT_TEST_DATA does not name a folder with tools/make_shards.py.")
        return
    build("ckpt_train")
    compare_sizes(work / "scale")
    print()
    compare_shards(work / "scale")
