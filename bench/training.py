"""`ckpt preprocess` beside fairseq-preprocess, on 100 copies of Multi30k and on all cores."""

import filecmp
import gzip
import os
import shutil
import statistics
import sys
from pathlib import Path

from measure import BIN, Command, build, measure, print_table

COPIES = 100
# fairseq binarises one worker's share alone, after the others: it needs many to keep all cores busy.
WORKERS_PER_CORE = 4


def make_text(multi30k: Path, folder: Path) -> None:
    if (folder / "complete").exists():
        return
    folder.mkdir(exist_ok=True)
    for language in ("en", "de"):
        text = gzip.decompress((multi30k / f"train.{language}.gz").read_bytes())
        with (folder / f"train.{language}").open("wb") as file:
            file.writelines([text] * COPIES)
    (folder / "complete").touch()


def children_cpu_seconds() -> float:
    return os.times().children_user + os.times().children_system


def preprocess(program: Command, text: Path, output: Path) -> tuple[float, float]:
    """The elapsed and the CPU time."""
    shutil.rmtree(output, ignore_errors=True)
    workers = WORKERS_PER_CORE * len(os.sched_getaffinity(0))
    flags = ["-s", "en", "-t", "de", "--joined-dictionary", "--workers", str(workers)]
    before = children_cpu_seconds()
    cost = measure([*program, *flags, "--trainpref", text / "train", "--destdir", output])
    return cost.seconds, children_cpu_seconds() - before


def run(work: Path) -> None:
    if "CKPT_TEST_DATA" not in os.environ:
        print("Skipped: CKPT_TEST_DATA does not name a folder with text/multi30k.")
        return
    build("ckpt_train")
    folder = work / "multi30k"
    make_text(Path(os.environ["CKPT_TEST_DATA"]) / "text/multi30k", folder)

    runs = [preprocess([BIN / "ckpt-train", "preprocess"], folder, folder / "ours") for _ in range(3)]
    our_times = [statistics.median(times) for times in zip(*runs, strict=True)]
    their_times = preprocess([sys.executable, "-m", "fairseq_cli.preprocess"], folder, folder / "theirs")
    names = [path.name for path in (folder / "theirs").iterdir() if path.suffix != ".log"]
    _, different, missing = filecmp.cmpfiles(folder / "ours", folder / "theirs", names, shallow=False)
    if different or missing or not names:
        raise RuntimeError(f"the output is not fairseq's: {different + missing}")

    rows = [
        [kind, f"{ours:.1f} s", f"{theirs:.0f} s", f"{theirs / ours:.0f}x"]
        for kind, ours, theirs in zip(("Elapsed", "CPU time"), our_times, their_times, strict=True)
    ]
    print_table(["preprocess", "ckpt", "fairseq", "ratio"], rows)
    print(f"\nAll {len(names)} files are identical.")
