"""Peak memory, which must not grow with the model, and a round trip of a file of over 4 GiB."""

import shutil
import subprocess
import sys
from pathlib import Path

from measure import BIN, Command, build, measure, mm100_pair, print_table

CKPT = BIN / "ckpt"

SAME_TENSORS = """
import sys, torch
from torch_peer import load, tensors
first, second = (list(tensors(load(path))) for path in sys.argv[1:])
assert len(first) == len(second) and all(map(torch.equal, first, second))
"""


def peak(arguments: Command) -> str:
    return f"{measure([CKPT, *arguments], statuses=(0, 1)).peak_mib:.0f} MiB"


def peaks(size: str, work: Path) -> dict[str, str]:
    old, new = mm100_pair(size, work)
    out = work / "out"
    shutil.rmtree(out, ignore_errors=True)
    out.mkdir()
    found = {
        "inspect --quick": peak(["inspect", new, "--quick"]),
        "inspect": peak(["inspect", new]),
        "diff": peak(["diff", old, new]),
        "shrink": peak(["shrink", new, "-o", out / "small.pt"]),
        "average": peak(["average", new, old, "-o", out / "mean.pt"]),
    }
    for name, flags in (
        ("a.safetensors", []),
        ("a.npz", []),
        ("a.h5", []),
        ("packed.h5", ["--compress", "1"]),
    ):
        label = " ".join([Path(name).suffix, *flags])
        found[f"convert to {label}"] = peak(["convert", out / "small.pt", "-o", out / name, *flags])
        found[f"convert from {label}"] = peak(["convert", out / name, "-o", out / "mean.pt", "--force"])
        (out / name).unlink()

    found["convert, optimizer and all"] = peak(["convert", new, "-o", out / "copy.pt"])
    subprocess.run(
        [sys.executable, "-c", SAME_TENSORS, new, out / "copy.pt"], cwd=Path(__file__).parent, check=True
    )
    written = (out / "copy.pt").stat().st_size
    print(f"PyTorch reads the same tensors from the rewritten {size} file of {written:,} bytes.\n")
    shutil.rmtree(out)
    return found


def run(work: Path) -> None:
    build("ckpt_cli")
    small, large = peaks("175m", work), peaks("615m", work)
    print_table(["Job", "175m", "615m"], [[f"`{job}`", small[job], large[job]] for job in small])
