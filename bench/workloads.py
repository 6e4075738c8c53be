"""The speed benchmark's data and flags. Each function prepares a folder, and returns flags for it."""

import gzip
import os
import shlex
import subprocess
import sys
from pathlib import Path

from trainers import launch

MULTI30K_RECIPE = """--arch transformer --encoder-layers 3 --decoder-layers 3 --encoder-embed-dim 256
    --encoder-ffn-embed-dim 1024 --encoder-attention-heads 4 --decoder-attention-heads 4
    --encoder-normalize-before --decoder-normalize-before --share-all-embeddings --dropout 0.1
    --attention-dropout 0.1 --criterion label_smoothed_cross_entropy --label-smoothing 0.1 --optimizer adam
    --adam-betas '(0.9,0.98)' --lr 2e-3 --lr-scheduler inverse_sqrt --warmup-updates 200 --warmup-init-lr 1e-7
    --clip-norm 1.0 --max-tokens 2048"""

# In a process of its own, since a child's peak memory is never reported below its parent's.
DOWNLOAD_ROBERTA = """
import os, huggingface_hub
for name in ("config.json", "vocab.json", "merges.txt", "model.safetensors"):
    path = huggingface_hub.hf_hub_download("FacebookAI/roberta-base", name)
print(os.path.dirname(path))
"""


class Unavailable(Exception):
    """An input that cannot be had on this machine."""


def corpus(name: str) -> Path:
    if "CKPT_TEST_DATA" not in os.environ:
        raise Unavailable(f"CKPT_TEST_DATA does not name a folder with text/{name}")
    return Path(os.environ["CKPT_TEST_DATA"]).resolve() / "text" / name


def quoted(path: Path | str) -> str:
    return shlex.quote(str(path))


def preprocess(folder: Path, name: str, flags: str) -> str:
    launch("ckpt", f"preprocess {flags} --destdir {name} --force", folder)
    return name


def training_only(prefix: Path | str) -> str:
    """fairseq opens validation data even if it is told not to validate."""
    return f"--trainpref {quoted(prefix)} --validpref {quoted(prefix)}"


def multi30k_data(folder: Path, name: str = "multi30k", flags: str = "") -> str:
    text = quoted(corpus("multi30k"))
    return preprocess(
        folder,
        name,
        f"""-s en -t de --trainpref {text}/train --validpref {text}/valid --testpref {text}/test
        --joined-dictionary --thresholdsrc 2 --thresholdtgt 2 {flags}""",
    )


def multi30k(folder: Path) -> str:
    return f"{multi30k_data(folder)} {MULTI30K_RECIPE}"


def large_vocabulary(folder: Path) -> str:
    """Made-up words fill the dictionary: a softmax costs the same whether its words occur or not."""
    return f"{multi30k_data(folder, 'multi30k-256k', '--padding-factor 256000')} {MULTI30K_RECIPE}"


def small_model(folder: Path) -> str:
    return f"{multi30k_data(folder)} --arch transformer_tiny --optimizer adam --lr 1e-3 --max-tokens 256"


def adaptive_language_model(folder: Path) -> str:
    """transformer_lm_wiki103 at half its width and with 6 layers, on WikiText-2's validation text."""
    data = preprocess(
        folder, "wikitext", f"--only-source {training_only(corpus('wikitext-2') / 'valid.txt')}"
    )
    return f"""{data} --task language_modeling --arch transformer_lm_wiki103 --decoder-layers 6
        --decoder-embed-dim 512 --decoder-ffn-embed-dim 2048 --adaptive-input-cutoff 2000,6000
        --adaptive-softmax-cutoff 2000,6000 --criterion adaptive_loss --ddp-backend legacy_ddp --optimizer nag
        --lr 0.01 --clip-norm 0.1 --tokens-per-sample 512 --max-tokens 2048"""


def roberta_finetuning(folder: Path) -> str:
    """The published weights, on Banking77."""
    table = corpus("banking77") / "train.csv"
    download = subprocess.run([sys.executable, "-c", DOWNLOAD_ROBERTA], capture_output=True, encoding="utf-8")
    if download.returncode != 0:
        raise Unavailable(f"roberta-base cannot be downloaded: {download.stderr.splitlines()[-1]}")
    model = quoted(download.stdout.strip())
    if not (folder / "roberta-base.pt").exists():
        launch("ckpt", f"convert {model} --to fairseq -o roberta-base.pt", folder)
    flags = f"--hf-tokenizer {model} {training_only(table)} --text-column text --label-column category"
    data = preprocess(folder, "banking77", flags)
    return f"""{data} --finetune-from-model roberta-base.pt --arch roberta_base
        --task sentence_prediction --criterion sentence_prediction --num-classes 77 --max-positions 512
        --init-token 0 --optimizer adam --adam-betas '(0.9,0.98)' --adam-eps 1e-6 --weight-decay 0.1 --lr 1e-5
        --batch-size 16"""


def story_model(folder: Path) -> str:
    """The first sentence of each of WikiText-2's paragraphs is the prompt for the rest."""
    lines = gzip.decompress((corpus("wikitext-2") / "valid.txt.gz").read_bytes()).decode().splitlines()
    pairs = [line.strip().split(" . ", 1) for line in lines if " . " in line.strip()]
    for side, texts in zip(("prompt", "story"), zip(*pairs, strict=True), strict=True):
        (folder / f"paragraphs.{side}").write_text("\n".join(texts), encoding="utf-8")
    data = preprocess(folder, "stories", f"-s prompt -t story {training_only('paragraphs')}")
    return f"""{data} --arch fconv_self_att_wp --optimizer nag --lr 0.25 --clip-norm 0.1 --weight-decay 1e-7
        --lr-scheduler reduce_lr_on_plateau --max-tokens 1500"""


def trained_translator(folder: Path, precision: str = "") -> Path:
    """The Multi30k recipe's model, which is trained once and kept. `precision` is a flag, such as --bf16."""
    path = folder / f"translator{precision}.pt"
    if not path.exists():
        flags = f"{multi30k(folder)} {precision} --max-epoch 3 --no-epoch-checkpoints"
        print(f"Training {path}, which takes about 10 minutes once.", file=sys.stderr)
        launch("ckpt", f"train {flags} --save-dir recipe{precision}", folder)
        launch("ckpt", f"strip recipe{precision}/checkpoint_last.pt -o {path.name}", folder)
    return path
