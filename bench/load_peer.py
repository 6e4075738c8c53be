"""load_peer.py LOADER JOB PATH: print the seconds that one loader takes, with its imports left out.

The jobs are `open`, `one` weight and `all` weights. A byte of each page is touched, so that a loader that
maps the file pays for reading it.
"""

import sys
import time
from collections.abc import Callable, Iterable
from typing import Any

import safetensors
import torch
from measure import BIN

sys.path.insert(0, str(BIN.parent / "python"))
import ckpt

Opened = tuple[Iterable[str], Callable[[str], Any]]


def with_ckpt(path: str) -> Opened:
    checkpoint = ckpt.load(path)
    weights = checkpoint.get("model", checkpoint)
    return weights, lambda name: torch.from_dlpack(weights[name])


def with_torch(path: str, mmap: bool = False) -> Opened:
    weights = torch.load(path, weights_only=False, mmap=mmap)["model"]
    return weights, weights.get


def with_safetensors(path: str) -> Opened:
    file: Any = safetensors.safe_open(path, "pt")  # type: ignore[no-untyped-call]
    return file.keys(), file.get_tensor


LOADERS: dict[str, Callable[[str], Opened]] = {
    "ckpt.load": with_ckpt,
    "torch.load": with_torch,
    "torch.load(mmap=True)": lambda path: with_torch(path, mmap=True),
    "safetensors": with_safetensors,
}


def main() -> None:
    loader, job, path = sys.argv[1:]
    start = time.perf_counter()
    names, read = LOADERS[loader](path)
    one = min(name for name in names if name.endswith("fc1.weight"))
    tensors = [read(name) for name in {"open": [], "one": [one], "all": sorted(names)}[job]]
    total = sum(int(tensor.reshape(-1).view(torch.uint8)[::4096].sum()) for tensor in tensors)
    print(time.perf_counter() - start, total)


if __name__ == "__main__":
    main()
