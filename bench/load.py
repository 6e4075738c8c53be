"""`ckpt.load` beside `torch.load` and safetensors: a fresh process each time, warm cache."""

import statistics
import subprocess
import sys
from pathlib import Path

from measure import BIN, HERE, build, mm100_pair, print_table

ROUNDS = 3
JOBS = {"open": "Open", "one": "Read one weight", "all": "Read all weights"}


def compare(job: str, path: Path, peer: str) -> list[str]:
    seconds: dict[str, list[float]] = {"ckpt.load": [], peer: []}
    sums = set()
    # They take turns, so that a slow spell of the machine hits both alike. The first round warms the cache.
    for _ in range(1 + ROUNDS):
        for loader, times in seconds.items():
            command = [sys.executable, str(HERE / "load_peer.py"), loader, job, str(path)]
            taken, total = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.split()
            times.append(float(taken))
            sums.add(total)
    if len(sums) > 1:
        raise RuntimeError(f"ckpt.load and {peer} read different values")
    mine, theirs = (statistics.median(times[1:]) for times in seconds.values())
    return [JOBS[job], path.name, f"`{peer}`", f"{mine:.3f} s", f"{theirs:.3f} s", f"{theirs / mine:.2f}x"]


def run(work: Path) -> None:
    build("ckpt_python")
    _, pickled = mm100_pair("175m", work)
    flat = work / "finetuned.safetensors"
    subprocess.run([BIN / "ckpt", "convert", pickled, "-o", flat, "--force"], check=True, capture_output=True)
    peers = [(pickled, "torch.load"), (pickled, "torch.load(mmap=True)"), (flat, "safetensors")]
    rows = [compare(job, path, peer) for job in JOBS for path, peer in peers]
    flat.unlink()
    print_table(["Job", "File", "Peer", "`ckpt.load`", "Peer's time", "Faster by"], rows)
