"""Small jobs in PyTorch, which print their own seconds so that its import is left out.

usage: torch_timed.py JOB FILE [OUT]
"""

import os
import sys
import time
from collections.abc import Callable

import torch
from safetensors.torch import save_file
from torch_peer import load, save


def make_many(path: str) -> None:
    names = (f"model.layers.{index // 100}.experts.{index % 100}.weight" for index in range(100_000))
    save({name: torch.randn(4, 4) for name in names}, path)


def make_transposed(path: str) -> None:
    save({"fc.weight": torch.randn(4096, 8192).t()}, path)


def halve(path: str, out: str) -> None:
    save({name: tensor.half() for name, tensor in load(path).items()}, out)


def convert(path: str, out: str) -> None:
    save_file({name: tensor.contiguous() for name, tensor in load(path).items()}, out)
    with open(out, "rb") as written:
        os.fsync(written.fileno())


if __name__ == "__main__":
    jobs: list[Callable[..., object]] = [make_many, make_transposed, load, halve, convert]
    job = next(job for job in jobs if job.__name__ == sys.argv[1])
    torch.manual_seed(0)
    start = time.perf_counter()
    result = job(*sys.argv[2:])  # kept, so that freeing it is not timed
    print(time.perf_counter() - start)
