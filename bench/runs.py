"""`du` on 1,000 checkpoints beside a PyTorch script that maps each one: whole processes, warm cache."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

from measure import BIN, HERE, Cost, build, measure, median, print_table

RUNS, SAVES, ROUNDS = 40, 25, 3
TEMPLATE = HERE.parent / "tests/fixtures/fairseq/mt_fp32/checkpoint_last.pt"


def make_tree(tree: Path) -> None:
    """fairseq's checkpoint, with another step, loss and weights each time. Only metadata is read, so what
    counts is the number of tensors and not their size."""
    import torch

    checkpoint = torch.load(TEMPLATE, weights_only=False)
    generator = torch.Generator().manual_seed(0)
    for run in range(RUNS):
        (tree / f"run{run}").mkdir(parents=True)
        for save in range(1, SAVES + 1):
            checkpoint["optimizer_history"][-1]["num_updates"] = 100 * save
            checkpoint["extra_state"]["val_loss"] = torch.rand((), generator=generator).item()
            checkpoint["model"]["encoder.embed_tokens.weight"].add_(0.01)
            torch.save(checkpoint, tree / f"run{run}/checkpoint{save}.pt")


def run(work: Path) -> None:
    build("ckpt_cli")
    tree, complete = work / "runs", work / "runs.complete"
    if not complete.exists():
        shutil.rmtree(tree, ignore_errors=True)
        make_tree(tree)
        complete.touch()
    ours: list[str | Path] = [BIN / "ckpt", "du", tree, "--json"]
    peer: list[str | Path] = [sys.executable, HERE / "torch_peer.py", "du", tree]
    # These two also warm the cache.
    found = json.loads(subprocess.run(ours, check=True, capture_output=True).stdout)
    wanted = json.loads(subprocess.run(peer, check=True, capture_output=True).stdout)
    if {each["path"]: each["best"] for each in found["runs"]} != wanted["best"]:
        raise RuntimeError("ckpt and PyTorch disagree on the best checkpoints")
    costs: list[tuple[Cost, Cost]] = [(measure(ours), measure(peer)) for _ in range(ROUNDS)]
    mine, theirs = (median(side) for side in zip(*costs, strict=True))
    print_table(
        ["Job", "ckpt", "PyTorch", "Faster by"],
        [
            [
                f"`du`, {len(found['checkpoints']):,} checkpoints of {wanted['tensors']} tensors",
                f"{mine.seconds:.2f} s, {mine.peak_mib:.0f} MiB",
                f"{theirs.seconds:.1f} s, {theirs.peak_mib:.0f} MiB",
                f"{theirs.seconds / mine.seconds:.1f}x",
            ]
        ],
    )
