"""Runs ckpt, and compares what PyTorch loads."""

import hashlib
import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch

ROOT = Path(__file__).resolve().parents[3]
BIN = Path(os.environ.get("CKPT_BIN", ROOT / "build" / "bin"))
FAIRSEQ = ROOT / "tests" / "fixtures" / "fairseq"
CORPUS = Path(os.environ.get("CKPT_TEST_DATA", "/nonexistent")) / "corpus"
needs_corpus = pytest.mark.skipif(not CORPUS.is_dir(), reason="CKPT_TEST_DATA names no folder with corpus/")


def run(*arguments, status=0, **options):
    result = subprocess.run(
        [BIN / "ckpt", *map(str, arguments)], capture_output=True, text=True, timeout=120, **options
    )
    assert result.returncode in (status if isinstance(status, tuple) else [status]), result.stderr
    return result


def report(*arguments, status=0):
    """The JSON report, whose sums are checked on the way."""
    found = json.loads(run(*arguments, "--json", status=status).stdout)
    if "sections" in found:
        assert total(found["sections"]) + found["overhead_bytes"] == found["file_bytes"]
        assert all(sum(section["by_dtype"].values()) == section["bytes"] for section in found["sections"])
    if "size" in found:
        assert total(found["size"]["causes"]) == found["size"]["after"] - found["size"]["before"]
    if "steps" in found:
        assert total(found["steps"]) == found["input_bytes"] - found["output_bytes"]
    return found


def total(items):
    return sum(item["bytes"] for item in items)


def by_code(items):
    return {item["code"]: item["bytes"] for item in items if item["code"] != "overhead"}


def refusal(*arguments, **options):
    result = run(*arguments, status=2, **options)
    assert result.stdout == ""
    assert len(result.stderr.splitlines()) <= 2
    return result.stderr


def diff(before, after, *flags):
    return report("diff", before, after, *flags, status=(0, 1))


def listing(path):
    tensors = report("inspect", path, "--hash")["tensors"]
    return {tensor["path"]: (tensor["dtype"], tensor["shape"], tensor["sha256"]) for tensor in tensors}


def fixture(name):
    return FAIRSEQ / name / "checkpoint_last.pt"


def copy_of_fixture(name, folder):
    return Path(shutil.copy(fixture(name), folder / f"{name}.pt"))


def save(value, path, **options):
    torch.save(value, path, **options)
    return path


def load(path, **options):
    return torch.load(path, **{"weights_only": False, **options})


def rewritten(command, path, *flags):
    """What PyTorch loads from the command's output, and the command's report."""
    out = path.with_name("rewritten.pt")
    found = report(command, path, "-o", out, "--force", *flags)
    assert found["output_bytes"] == out.stat().st_size
    assert (
        report(command, path, "-o", out, "--force", "--dry-run", *flags)["output_bytes"]
        == found["output_bytes"]
    )
    return load(out), found


def raw(value):
    if isinstance(value, np.ndarray):
        return np.ascontiguousarray(value.astype(value.dtype.newbyteorder("<"))).tobytes()
    value = value.int_repr() if value.is_quantized else value.detach().resolve_conj().resolve_neg()
    flat = torch.empty(value.numel(), dtype=value.dtype).copy_(value.reshape(-1))
    return flat.view(torch.uint8).numpy().tobytes()


def described(value):
    """A tensor or array as `listing` gives it."""
    dtype = value.dtype.name if isinstance(value, np.ndarray) else str(value.dtype).removeprefix("torch.")
    return dtype, list(value.shape), hashlib.sha256(raw(value)).hexdigest()


def shares_storage(*tensors):
    return len({tensor.untyped_storage().data_ptr() for tensor in tensors}) == 1


def assert_same(a, b, seen=None):
    """Equal in type, value and attributes, all the way down."""
    seen = {} if seen is None else seen
    if (id(a), id(b)) in seen:
        return
    seen[id(a), id(b)] = a, b
    assert type(a) is type(b)
    if isinstance(a, torch.Tensor) and a.layout != torch.strided:
        assert a.layout == b.layout
        assert_same(a.to_dense(), b.to_dense(), seen)
    elif isinstance(a, torch.Tensor | np.ndarray):
        assert described(a) == described(b)
        if isinstance(a, torch.Tensor):
            assert a.requires_grad == b.requires_grad
            assert not a.is_quantized or torch.equal(a.dequantize(), b.dequantize())
    elif isinstance(a, dict):
        assert_same(list(a.items()), list(b.items()), seen)
    elif isinstance(a, list | tuple):
        assert len(a) == len(b)
        for first, second in zip(a, b, strict=True):
            assert_same(first, second, seen)
    elif isinstance(a, type) or not hasattr(a, "__dict__"):
        assert a == b or (a != a and b != b)
    if hasattr(a, "__dict__") and not isinstance(a, type):
        assert_same(vars(a), vars(b), seen)
