"""Fuzz the parsers, one after another. `./dev fuzz` builds the fuzzer and runs this."""

import argparse
import io
import os
import re
import signal
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
BUILD = HERE.parents[1] / "build" / "fuzz"
KEPT = HERE / "corpus"


def start(target, *arguments, log):
    # Each input is written to a file, and many are synced: a folder in memory keeps the disk out of it.
    scratch = {"TMPDIR": "/dev/shm"} if os.access("/dev/shm", os.W_OK) else {}
    command = [BUILD / "bin/fuzzer", "-max_len=8192", "-timeout=120", "-rss_limit_mb=2048", *arguments]
    environment = os.environ | scratch | {"CKPT_FUZZ_TARGET": target}
    return subprocess.Popen(command, env=environment, stdout=log, stderr=log)


def processor_seconds(process):
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def prepare(target, corpus):
    if corpus.exists():
        return
    from seeds import SEEDS  # imports PyTorch, which takes seconds

    inputs = SEEDS[target]()
    corpus.mkdir(parents=True)
    for number, data in enumerate(inputs):
        (corpus / f"seed-{number}").write_bytes(data)
    if (kept := KEPT / f"{target}.tar.xz").exists():
        with tarfile.open(kept) as archive:
            archive.extractall(corpus, filter="data")


def fuzz(target, corpus, seconds):
    """Count processor time, so that a busy machine does not shorten the run."""
    log, used, began = BUILD / f"{target}.log", 0, time.monotonic()
    with log.open("w") as output:
        process = start(
            target, "-print_final_stats=1", f"-artifact_prefix={BUILD}/{target}-", corpus, log=output
        )
        while process.poll() is None and (used := processor_seconds(process)) < seconds:
            time.sleep(1)
        stopped_by_us = process.poll() is None
        process.send_signal(signal.SIGUSR1)  # libFuzzer then ends after the current input
        status = process.wait()
    text = log.read_text(errors="replace")
    if status != 0 or not stopped_by_us:
        print(
            f"{target}: FAILED after {used:.0f} s; see {log}", *text.splitlines()[-8:], sep="\n", flush=True
        )
        return False
    executions = int(re.findall(r"number_of_executed_units: (\d+)", text)[-1])
    edges = int(re.findall(r" cov: (\d+)", text)[-1])
    times = f"{used:.0f} s of processor time in {time.monotonic() - began:.0f} s"
    print(f"{target}: clean for {times}, {executions:,} executions, {edges:,} edges", flush=True)
    return True


def keep(target, corpus):
    """Replace the inputs that CI replays with few that reach every edge that the corpus does."""
    with tempfile.TemporaryDirectory() as chosen:
        merge = start(target, "-set_cover_merge=1", "-use_counters=0", chosen, corpus, log=subprocess.DEVNULL)
        if merge.wait() != 0:
            sys.exit(f"{target}: the corpus could not be minimised")
        KEPT.mkdir(exist_ok=True)
        with tarfile.open(KEPT / f"{target}.tar.xz", "w:xz", format=tarfile.USTAR_FORMAT) as archive:
            for path in sorted(Path(chosen).iterdir()):
                info = tarfile.TarInfo(path.name[:10])
                info.size = path.stat().st_size
                archive.addfile(info, io.BytesIO(path.read_bytes()))


def main():
    known = sorted(path.name.removesuffix(".tar.xz") for path in KEPT.glob("*.tar.xz"))
    parser = argparse.ArgumentParser(prog="./dev fuzz", description=__doc__)
    parser.add_argument("targets", nargs="*", default=known, help=f"default: {' '.join(known)}")
    parser.add_argument(
        "--seconds", type=float, default=300, help="of processor time for each (default: 300)"
    )
    parser.add_argument("--keep", action="store_true", help="then renew the inputs in tests/fuzz/corpus")
    args = parser.parse_args()
    failures = 0
    for target in args.targets:
        corpus = BUILD / "corpus" / target
        prepare(target, corpus)
        if args.seconds > 0 and not fuzz(target, corpus, args.seconds):
            failures += 1
        elif args.keep:
            keep(target, corpus)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
