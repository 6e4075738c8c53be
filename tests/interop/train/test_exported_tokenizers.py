"""An export's tokenizer gives a sentence the ids that training gave it, and joins them as ckpt does."""

import shutil
import subprocess
from pathlib import Path

import pytest
from data_files import sentences_in
from tokenizer_tools import learn_codes, learn_sentencepiece, prose, write_lines, write_pairs
from train_tools import ADAM, BIN, SMALL_MODEL, ckpt
from transformers import AutoTokenizer

from tokenizers import ByteLevelBPETokenizer

ONE_UPDATE = f"{ADAM} --batch-size 2 --max-update 1 --disable-validation"
ROBERTA = """--task masked_lm --arch roberta_base --encoder-layers 1 --encoder-embed-dim 24
    --encoder-ffn-embed-dim 8 --tokens-per-sample 64"""
GPT = """--task language_modeling --arch transformer_lm_gpt --decoder-layers 1 --decoder-embed-dim 24
    --decoder-ffn-embed-dim 8 --tokens-per-sample 64"""


def export(flags):
    """The tokenizer of a model that was trained on data-bin, and what convert said."""
    ckpt(f"train data-bin {flags} {ONE_UPDATE}")
    shutil.move("data-bin", "gone")
    command = [BIN / "ckpt", "convert", "checkpoints/checkpoint_last.pt", "--to", "huggingface", "-o", "out"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return AutoTokenizer.from_pretrained("out"), " ".join((result.stdout + result.stderr).split())


def learn_byte_level(specials):
    tokenizer = ByteLevelBPETokenizer()
    tokenizer.train_from_iterator(prose(), 330, special_tokens=specials, show_progress=False)
    Path("bpe").mkdir()
    tokenizer.save_model("bpe")


def prepare_tokenizers():
    learn_sentencepiece("own.model")
    learn_codes(prose())
    learn_byte_level(["<s>", "<pad>", "</s>", "<unk>"])


@pytest.mark.parametrize(
    ("flags", "name"),
    [
        ("--learn-sentencepiece 80", "MarianTokenizer"),
        ("--sentencepiece-model own.model", "MarianTokenizer"),
        ("--tokenizer moses --bpe-codes codes", "FSMTTokenizer"),
        ("--hf-tokenizer bpe", "TokenizersBackend"),
        ("--joined-dictionary", "TokenizersBackend"),
    ],
)
def test_a_translator(flags, name):
    prepare_tokenizers()
    # FSMT also normalises punctuation, which moves a stop into the quotes before it.
    lines = [line for line in prose() if '"' not in line]
    english = write_lines(lines, "text.en")
    german = write_lines([line.replace("cat", "dog") for line in reversed(lines)], "text.de")
    ckpt(f"preprocess -s en -t de --trainpref text {flags}")
    tokenizer, _ = export(SMALL_MODEL)
    assert type(tokenizer).__name__ == name
    assert tokenizer(english).input_ids == [[*ids, 2] for ids in sentences_in("gone/train.en-de.en")]
    joined = tokenizer.batch_decode(sentences_in("gone/train.en-de.de"), skip_special_tokens=True)
    plain = [index for index, line in enumerate(german) if "'" not in line and "/" not in line]
    assert [joined[index] for index in plain] == [german[index] for index in plain]


@pytest.mark.parametrize(
    "flags",
    [
        "--learn-sentencepiece 80",
        "--learn-sentencepiece 80 --sentencepiece-type bpe",
        "--bpe-codes codes",
        "--hf-tokenizer bpe",
        "--gpt2-encoder-json bpe/vocab.json --gpt2-vocab-bpe bpe/merges.txt",
    ],
)
def test_an_encoder(flags):
    prepare_tokenizers()
    lines = write_lines(prose())
    ckpt(f"preprocess --only-source --trainpref text {flags}")
    tokenizer, _ = export(ROBERTA)
    expected = [[0, *ids, 2] for ids in sentences_in("gone/train")]
    assert tokenizer(lines).input_ids == expected
    assert tokenizer(lines[0], lines[1]).input_ids == [*expected[0], 2, *expected[1][1:]]
    assert tokenizer.batch_decode(expected, skip_special_tokens=True) == lines
    assert tokenizer.mask_token_id == len(Path("gone/dict.txt").read_text().splitlines()) + 4

    if "codes" not in flags:
        ckpt("preprocess --only-source --trainpref text --hf-tokenizer out --destdir again")
        assert sentences_in("again/train") == sentences_in("gone/train")


def test_a_dictionary_of_gpt2s_numbers_is_spelt_out_and_its_gaps_are_reported():
    learn_byte_level([])
    lines = write_lines(prose())
    files = "--gpt2-encoder-json bpe/vocab.json --gpt2-vocab-bpe bpe/merges.txt"
    ckpt(f"preprocess --only-source --trainpref text {files}")
    tokenizer, report = export(GPT)
    assert tokenizer(lines).input_ids == [[2, *ids] for ids in sentences_in("gone/train")]
    assert "the dictionary lacks" in report


def test_moses_that_transformers_will_not_run_is_reported():
    write_pairs()
    ckpt("preprocess -s en -t de --trainpref text --tokenizer moses --learn-sentencepiece 80")
    assert "does not run Moses" in export(SMALL_MODEL)[1]
