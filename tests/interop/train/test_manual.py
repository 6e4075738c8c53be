"""The `sh` blocks of the trainer's manual run, on made-up files under the names that they use.

A training command is planned as it stands, and then makes one update with a small model.
"""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from train_tools import ADAM, BIN, ONE_THREAD, ROOT, SMALL_MODEL, ckpt

SHELL = r"""set -euo pipefail
ckpt() {
  [[ $* != *learn-sentencepiece* ]] || set -- "$@" --learn-sentencepiece 80 --sentencepiece-type bpe
  [[ $1 == train && $* != *--dry-run* ]] || { command ckpt "$@"; return; }
  command ckpt "$@" --dry-run
  local small=(--max-update 1 --save-interval-updates 1)
  case $* in
    *wiki103*) small+=(--decoder-layers 1 --decoder-embed-dim 64 --lr-period-updates 9) ;;
    *fconv*) small+=(--decoder-layers '[(8, 3)]' --max-target-positions 20) ;;
    *transformer*) small+=(--{en,de}coder-layers=1 --{en,de}coder-embed-dim=16 --max-target-positions 20) ;;
  esac
  command ckpt "$@" "${small[@]}"
}
srun() { while [[ $1 == --* ]]; do shift; done; "$@"; }
"""
LINES = [f"my card number {number} is {number % 3} days late" for number in range(12)]
SPLITS = ("train", "valid", "test")
TEXTS = "--trainpref train --validpref valid --testpref test --joined-dictionary"


def write(path, lines):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text("".join(f"{line}\n" for line in lines))


def write_texts(*languages):
    for split in SPLITS:
        for language in languages:
            write(f"{split}.{language}", LINES)


def translators():
    import sentencepiece

    write_texts("en", "de", "fr")
    write("news.de", LINES[:1])
    write("news.en", LINES[:1])
    sentencepiece.SentencePieceTrainer.train(input="train.de", model_prefix="spm", vocab_size=29)
    ckpt(f"preprocess -s en -t de {TEXTS}")
    ckpt(f"preprocess -s de -t fr {TEXTS}")
    for name, pair in (("a", "-s en -t de"), ("b", "-s en -t de"), ("m", "-s de -t fr")):
        ckpt(f"train data-bin {pair} {SMALL_MODEL} {ADAM} --max-tokens 99 --max-update 1 --save-dir {name}")
        Path(name, "checkpoint_last.pt").rename(f"{name}.pt")
    for path in Path("data-bin").glob("*.de-fr.*"):
        path.unlink()


def roberta_and_tables():
    import transformers

    import tokenizers

    tokenizer = tokenizers.ByteLevelBPETokenizer()
    tokenizer.train_from_iterator(
        LINES, 280, special_tokens=["<s>", "<pad>", "</s>", "<unk>"], show_progress=False
    )
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.RobertaConfig(
        vocab_size=tokenizer.get_vocab_size() + 1,
        max_position_embeddings=514,
        type_vocab_size=1,
        layer_norm_eps=1e-5,
        **sizes,
    )
    transformers.RobertaForMaskedLM(config).save_pretrained("roberta-base")
    tokenizer.save_model("roberta-base")
    for split in ("train", "test"):
        write(f"banking_data/{split}.csv", ["text,category", *(f"{line},{len(line) % 2}" for line in LINES)])
    for split in ("train", "dev", "test"):
        write(f"fold_0/{split}.tsv", [f"o\t{line}\ta\tb\tc\td\t{len(line) % 4}" for line in LINES])


def encyclopedia():
    """The preset's bands need over 60,000 words."""
    write("wiki.train", (" ".join(f"w{line}_{word}" for word in range(100)) for line in range(610)))
    for split in SPLITS[1:]:
        write(f"wiki.{split}", ["w0_0 w1_1 w600_2"])


def shards(*folders):
    pairs = ["de-en", "fr-en", "sw-en"]
    write_texts("de", "fr", "sw", "en")
    write("langs.txt", ["de", "en", "fr", "sw"])
    write("pairs.txt", [",".join(pairs)])
    for folder, pair in zip(folders, pairs, strict=True):
        ckpt(f"preprocess -s {pair[:2]} -t en {TEXTS} --destdir {folder}")


def run_page(name):
    blocks = re.findall(r"^```sh\n(.*?)^```", (ROOT / "docs" / name).read_text(), re.MULTILINE | re.DOTALL)
    blocks = [block for block in blocks if "ckpt " in block]
    assert blocks
    environment = os.environ | ONE_THREAD | {"PATH": f"{BIN}:{os.environ['PATH']}"}
    for block in blocks:
        shutil.rmtree("checkpoints", ignore_errors=True)
        result = subprocess.run(
            ["bash", "-c", SHELL + block], env=environment, capture_output=True, text=True
        )
        assert result.returncode == 0, block + result.stderr


def test_training_and_translating():
    translators()
    run_page("training.md")
    run_page("generating.md")


def test_text_and_tokenizers():
    write_texts("en", "de")
    write("news.en", LINES[:1])
    run_page("text.md")


def test_tables_language_models_roberta_and_fitting():
    roberta_and_tables()
    run_page("data.md")
    encyclopedia()
    run_page("models.md")
    Path("codah").rename("race")
    run_page("fitting.md")


def test_finetuning_a_folder_and_exporting_it():
    from tiny_folders import make_folder

    make_folder("bart", Path("bart-base"))
    write_texts("doc", "summary")
    run_page("pretrained.md")


def test_the_story_model():
    write_texts("prompt", "story")
    run_page("story-model.md")


@pytest.mark.parametrize(
    ("page", "folders"), [("streaming.md", "web books news"), ("scale.md", "shard0 shard1 shard2")]
)
def test_streams(page, folders):
    shards(*folders.split())
    run_page(page)
