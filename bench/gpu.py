"""Target tokens a second in training transformer-big on one GPU, beside plain PyTorch."""

import argparse
import itertools
import os
import random
import shutil
import subprocess
import sys
import time
from pathlib import Path

from measure import HERE, Command, print_table
from trainers import judged, update_in

SYMBOLS = 32_768
PAIRS = 100_000
WARM_UP, UPDATES = 20, 100
TARGET = 1.5
FLAGS = """--arch transformer_vaswani_wmt_en_de_big --share-all-embeddings --dropout 0.3
--attention-dropout 0.1 --criterion label_smoothed_cross_entropy --label-smoothing 0.1 --optimizer adam
--adam-betas (0.9,0.98) --lr 1e-4 --clip-norm 1 --distributed-world-size 1 --disable-validation --no-save
--log-interval 1 --log-format json"""
CASES = [("--bf16", 4096), ("--bf16", 16384), ("--fp16", 4096), ("--fp16", 16384)]


def make_data(folder: Path, programs: Path) -> None:
    """Made-up pairs with the lengths of news text, about 30 tokens, and words by Zipf's law."""
    if (folder / "data-bin").exists():
        return
    folder.mkdir(parents=True, exist_ok=True)
    words = [str(index) for index in range(SYMBOLS - 4)]
    (folder / "dict.txt").write_text("".join(f"{word} 1\n" for word in words))
    draw = random.Random(1)
    weights = list(itertools.accumulate(1 / (rank + 1) for rank in range(len(words))))
    lengths = [min(draw.lognormvariate(3.25, 0.5), 150) for _ in range(PAIRS)]
    for side in "ab":
        counts = (1 + int(length * draw.lognormvariate(0, 0.1)) for length in lengths)
        lines = (" ".join(draw.choices(words, cum_weights=weights, k=count)) for count in counts)
        (folder / f"train.{side}").write_text("".join(f"{line}\n" for line in lines))
    flags = ["-s", "a", "-t", "b", "--trainpref", "train", "--srcdict", "dict.txt", "--joined-dictionary"]
    subprocess.run(
        [programs / "ckpt-train", "preprocess", *flags], cwd=folder, check=True, capture_output=True
    )


def train(command: Command, kernels: str = "") -> tuple[float, float]:
    """Tokens a second after the warm-up, by our own clock, and the most GiB that it held on the GPU."""
    environment = {**os.environ, "CKPT_KERNELS": kernels}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        updates = [(time.perf_counter(), found) for line in process.stdout if (found := update_in(line))]
    if process.returncode != 0:
        raise RuntimeError(f"{command} ended with {process.returncode}")
    tokens = sum(update["wpb"] for _, update in updates[WARM_UP:])
    seconds = updates[-1][0] - updates[WARM_UP - 1][0]
    return tokens / seconds, max(update["device_bytes"] for _, update in updates) / 2**30


def run(work: Path, *flags: str) -> None:
    parser = argparse.ArgumentParser("./dev bench gpu", description=__doc__)
    parser.add_argument("--python", default=sys.executable, help="a Python that has PyTorch for CUDA")
    parser.add_argument("--cases", type=int, default=len(CASES), help="run only the first so many")
    args = parser.parse_args(flags)
    programs = HERE.parent / "build" / "cuda" / "bin"
    if not shutil.which("nvidia-smi") or not (programs / "ckpt-train").exists():
        print("Skipped: it needs a GPU, and ./dev build --cuda.")
        return
    subprocess.run(["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"], check=True)

    folder = work / "gpu"
    make_data(folder, programs)
    rows = []
    for precision, max_tokens in CASES[: args.cases]:
        size = ["--max-tokens", str(max_tokens), "--max-update", str(UPDATES)]
        ours: Command = [
            programs / "ckpt-train",
            "train",
            folder / "data-bin",
            *FLAGS.split(),
            precision,
            *size,
        ]
        peer = [args.python, HERE / "torch_transformer.py", folder, "--symbols", str(SYMBOLS), *size]
        results = [
            train(ours, "cuda"),
            train(ours, "plain"),
            train([*peer, *(["--fp16"] if precision == "--fp16" else [])]),
        ]
        ratio = results[0][0] / results[2][0]
        cells = [f"{rate:,.0f}, {held:.1f} GiB" for rate, held in results]
        rows.append(
            [f"{precision} --max-tokens {max_tokens}", *cells, judged(f"{ratio:.2f}x", ratio >= TARGET)]
        )
    print_table(
        ["Target tokens a second", "ckpt", "ckpt, twins", "PyTorch", f"Ratio (target {TARGET}x)"], rows
    )
