"""The toolkit's jobs as an expert writes them in PyTorch: the baseline for speed and memory.

usage: torch_peer.py du TREE | inspect FILE | diff A B | shrink FILE OUT | convert FILE OUT
                     | average OUT FILE...

Files are memory-mapped and outputs are synced to disk. Loading runs pickle code: use trusted files only.
"""

import json
import os
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch


def load(path: str) -> dict[str, Any]:
    return torch.load(path, map_location="cpu", mmap=True, weights_only=False)


def save(state: dict[str, Any], path: str) -> None:
    with open(path, "wb") as out:
        torch.save(state, out)
        out.flush()
        os.fsync(out.fileno())


def tensors(node: object) -> Iterator[torch.Tensor]:
    if isinstance(node, torch.Tensor):
        yield node
    elif isinstance(node, (dict, list, tuple)):
        for child in node.values() if isinstance(node, dict) else node:
            yield from tensors(child)


def inspect(path: str) -> None:
    sizes: Counter[tuple[str, str]] = Counter()
    for section, node in load(path).items():
        for tensor in {t.untyped_storage().data_ptr(): t for t in tensors(node)}.values():
            sizes[section, str(tensor.dtype)] += tensor.untyped_storage().nbytes()
    print(dict(sizes))


def du(tree: str) -> None:
    best: dict[str, tuple[float, int, str]] = {}
    sizes: Counter[str] = Counter()
    for path in Path(tree).rglob("*.pt"):
        state = load(str(path))
        count = 0
        for section, node in state.items():
            storages = [tensor.untyped_storage() for tensor in tensors(node)]
            sizes[section] += sum({storage.data_ptr(): storage.nbytes() for storage in storages}.values())
            count += len(storages)
        entry = state["extra_state"]["val_loss"], state["optimizer_history"][-1]["num_updates"], str(path)
        best[str(path.parent)] = min(entry, best.get(str(path.parent), entry))
    print(
        json.dumps({"best": {run: entry[2] for run, entry in best.items()}, "sizes": sizes, "tensors": count})
    )


def diff(before: str, after: str) -> None:
    old, new = load(before)["model"], load(after)["model"]
    for name in old.keys() & new.keys():
        a, b = old[name].float().flatten(), new[name].float().flatten()
        delta = b - a
        cosine = a.dot(b) / (a.norm() * b.norm())
        print(name, delta.norm(float("inf")).item(), (delta.norm() / a.norm()).item(), cosine.item())


def shrink(path: str, out: str) -> None:
    state = load(path)
    state.pop("last_optimizer_state", None)
    seen: list[tuple[torch.Tensor, torch.Tensor]] = []
    for name, tensor in state["model"].items():
        twin = next(
            (half for full, half in seen if full.shape == tensor.shape and torch.equal(full, tensor)), None
        )
        if twin is None:
            twin = tensor.half() if tensor.is_floating_point() else tensor
            seen.append((tensor, twin))
        state["model"][name] = twin
    save(state, out)


def convert(path: str, out: str) -> None:
    from safetensors.torch import save_file

    distinct = {tensor.data_ptr(): (name, tensor) for name, tensor in reversed(load(path)["model"].items())}
    save_file(dict(distinct.values()), out)
    with open(out, "rb") as written:
        os.fsync(written.fileno())


def average(out: str, *paths: str) -> None:
    states = [load(path) for path in paths]
    result = states[-1]
    result.pop("last_optimizer_state", None)
    for name, tensor in result["model"].items():
        total: Any = sum(state["model"][name].float() for state in states)
        result["model"][name] = (total / len(states)).to(tensor.dtype)
    save(result, out)


if __name__ == "__main__":
    jobs: dict[str, Callable[..., None]] = {
        "du": du,
        "inspect": inspect,
        "diff": diff,
        "shrink": shrink,
        "convert": convert,
        "average": average,
    }
    if len(sys.argv) < 3 or sys.argv[1] not in jobs:
        sys.exit(__doc__)
    jobs[sys.argv[1]](*sys.argv[2:])
