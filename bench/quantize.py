"""`ckpt quantize` beside llama-quantize: whole processes, warm cache, the same cores."""

import itertools
import os
import subprocess
import sys
from pathlib import Path

import torch
from huggingface_hub import snapshot_download
from measure import BIN, Cost, build, measure, median, print_table
from trainers import judged
from transformers import LlamaConfig, LlamaForCausalLM

from tokenizers import Tokenizer, models, pre_tokenizers

RUNS = 3
MIXES = ("q4_k_m", "q8_0")
LEAST_SPEEDUP = 2
MOST_MIB = 128
CKPT = BIN / "ckpt"
VOCABULARY = 128_256


def save_large_tokenizer(path: Path) -> None:
    """As many tokens as Llama 3 has, and a few more merges."""
    letters = "etaoinshrdlcumwfgypb"
    words = ("".join(word) for length in (2, 3, 4) for word in itertools.product(letters, repeat=length))
    tokens = [*sorted(pre_tokenizers.ByteLevel.alphabet()), *itertools.islice(words, VOCABULARY - 256)]
    merges = [(token[:cut], token[cut:]) for token in tokens for cut in range(1, len(token))]
    tokenizer = Tokenizer(models.BPE({token: index for index, token in enumerate(tokens)}, merges))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.save(str(path))


def wide_model(folder: Path) -> Path:
    """Llama 3.2 1B with a quarter of its layers. Unlike SmolLM2's, its rows fit the K types."""
    if not (folder / "tokenizer.json").exists():
        torch.manual_seed(0)
        config = LlamaConfig(
            vocab_size=VOCABULARY,
            hidden_size=2048,
            intermediate_size=8192,
            num_hidden_layers=4,
            num_key_value_heads=8,
            tie_word_embeddings=True,
        )
        LlamaForCausalLM(config).to(torch.bfloat16).save_pretrained(folder)
        save_large_tokenizer(folder / "tokenizer.json")
    return folder


def compare(folder: Path, whole: Path, mix: str) -> list[str]:
    ours, theirs = whole.with_name("ours.gguf"), whole.with_name("theirs.gguf")
    peer = Path(sys.executable).with_name("llama-quantize")
    costs: dict[Path, list[Cost]] = {ours: [], theirs: []}
    # They take turns, so that a slow spell of the machine hits both alike. The first round warms the cache.
    for _ in range(1 + RUNS):
        ours.unlink(missing_ok=True)
        theirs.unlink(missing_ok=True)
        costs[ours].append(measure([CKPT, "quantize", folder, "-o", ours, "--type", mix]))
        costs[theirs].append(measure([peer, whole, theirs, mix, str(len(os.sched_getaffinity(0)))]))
    our_cost, their_cost = median(costs[ours][1:]), median(costs[theirs][1:])
    speedup = their_cost.seconds / our_cost.seconds
    return [
        mix,
        f"{our_cost.seconds:.2f} s",
        f"{their_cost.seconds:.2f} s",
        judged(f"{speedup:.1f}x", speedup >= LEAST_SPEEDUP),
        judged(f"{our_cost.peak_mib:.0f} MiB", our_cost.peak_mib <= MOST_MIB),
        f"{their_cost.peak_mib:.0f} MiB",
        f"{ours.stat().st_size / theirs.stat().st_size:.4f}",
    ]


def run(work: Path) -> None:
    build("ckpt_cli")
    work = work / "quantize"
    work.mkdir(exist_ok=True)
    smol = snapshot_download(
        "HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=["*.json", "model.safetensors"]
    )
    rows = []
    for name, folder in {"SmolLM2-135M": Path(smol), "Llama, 506M": wide_model(work / "wide")}.items():
        whole = work / "whole.gguf"
        subprocess.run([CKPT, "convert", folder, "-o", whole, "--force"], check=True, capture_output=True)
        rows += [[name, *compare(folder, whole, mix)] for mix in MIXES]
    print_table(
        ["Model", "Type", "ckpt", "llama-quantize", "Speedup", "Peak", "Its peak", "Size ratio"], rows
    )
    print(
        f"\nTargets: {LEAST_SPEEDUP}x, within {MOST_MIB} MiB. Only ckpt maps the model and syncs its output."
    )
