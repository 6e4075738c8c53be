"""The operations that one update asks of a GPU, counted on the CPU along a GPU's path, beside fairseq's.

Both counts are of the operators that pass below autograd, but for views and allocations. An operator may
launch several kernels, and copies from the host are left out, since a CPU makes none.
"""

import os
import random
import subprocess
import sys
from collections import Counter
from pathlib import Path
from typing import Any

from measure import BIN, build, print_table

TOKENS = 4000
SYMBOLS = 32_768
# The counts do not depend on the width, but for one more slice of the optimizer with each 2^26 parameters.
FLAGS = f"""--arch transformer --encoder-embed-dim 64 --decoder-embed-dim 64 --encoder-ffn-embed-dim 128
--decoder-ffn-embed-dim 128 --share-all-embeddings --dropout 0.1 --criterion label_smoothed_cross_entropy
--label-smoothing 0.1 --optimizer adam --lr 1e-4 --clip-norm 1 --max-tokens {TOKENS} --max-update 2
--disable-validation --no-save""".split()
PRECISIONS = {"fp32": [], "bf16": ["--bf16"], "fp16": ["--fp16", "--fp16-init-scale", "1"]}


def make_data(folder: Path) -> Path:
    """Three batches of sentences of unequal length, so that no epoch ends among the updates."""
    folder.mkdir(parents=True, exist_ok=True)
    words = [f"w{index}" for index in range(SYMBOLS - 4)]
    (folder / "dict.txt").write_text("".join(f"{word} 1\n" for word in words))
    draw = random.Random(1)
    for side in ("a", "b"):
        lines = (" ".join(draw.choices(words, k=draw.randint(23, 24))) for _ in range(3 * TOKENS // 25))
        (folder / f"train.{side}").write_text("".join(f"{line}\n" for line in lines))
    data = folder / "data-bin"
    if not data.exists():
        flags = [
            "-s",
            "a",
            "-t",
            "b",
            "--trainpref",
            "train",
            "--validpref",
            "train",
            "--srcdict",
            "dict.txt",
            "--joined-dictionary",
        ]
        subprocess.run(
            [BIN / "ckpt-train", "preprocess", *flags], cwd=folder, check=True, capture_output=True
        )
    return data


def total(command: list[str | Path], kernels: str = "") -> str:
    environment = {**os.environ, "CKPT_KERNELS": kernels}
    output = subprocess.run(command, env=environment, check=True, capture_output=True, text=True).stdout
    counts = [int(line.split()[1]) for line in output.splitlines() if line.startswith(("aten::", "ckpt::"))]
    return f"{sum(counts):,}"


def print_fairseqs_operations() -> None:
    """As tests/libtrain/operation_probe.cpp does for ours, but without the optimizer, which Apex fuses."""
    import torch
    from fairseq.tasks import FairseqTask
    from fairseq_cli.train import cli_main
    from torch.utils._python_dispatch import TorchDispatchMode

    counts: Counter[str] = Counter()

    class Counting(TorchDispatchMode):
        def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            name = func._schema.name
            if not (func.is_view or "empty" in name or name == "aten::_unsafe_view"):
                counts[name] += 1
            return func(*args, **(kwargs or {}))

    def fused_dropout(input: Any, p: float = 0.5, training: bool = True, inplace: bool = False) -> Any:
        """One operator, as on a GPU."""
        return torch.native_dropout(input, p, True)[0] if training and p else input

    def counted_step(*args: Any, step: Any = FairseqTask.train_step, **flags: Any) -> Any:
        counts.clear()
        with Counting():
            return step(*args, **flags)

    torch.nn.functional.dropout = fused_dropout
    FairseqTask.train_step = counted_step
    cli_main()
    for name, count in sorted(counts.items()):
        print(name, count)


def run(work: Path) -> None:
    build("ckpt_train", "operation_probe")
    flags = [str(make_data(work / "operations")), *FLAGS, "--save-dir", str(work / "operations" / "saves")]
    rows = [
        [label, *(total([BIN / "operation_probe", *flags, *more], kernels) for more in PRECISIONS.values())]
        for label, kernels in (("ckpt, twins", "plain"), ("ckpt, CUDA kernels", "cuda"))
    ]
    theirs = total([sys.executable, __file__, *flags, "--cpu", "--num-workers", "0"])
    print_table(
        ["Operations in one update", *PRECISIONS],
        [*rows, ["fairseq, without clipping and optimizer", theirs, "", ""]],
    )


if __name__ == "__main__":
    print_fairseqs_operations()
