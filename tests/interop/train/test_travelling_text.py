"""The vocabulary and the tokenizer go from preprocess to the checkpoint, which then needs no other file."""

import shutil
import subprocess
from pathlib import Path

import pytest
import torch
from data_files import assert_same_files, read_dictionary
from sacremoses import MosesDetokenizer, MosesTokenizer
from tokenizer_tools import learn_codes, learn_sentencepiece, prose, write_lines, write_pairs
from train_tools import (
    ADAM,
    BIN,
    DATA,
    ROOT,
    SMALL_MODEL,
    TRAINED,
    ckpt,
    fairseq,
    load,
    refusal,
)

PAIRS = "preprocess -s en -t de --trainpref text --validpref text"
TRAIN = f"train data-bin {SMALL_MODEL} {ADAM} --batch-size 8 --max-update 2 --disable-validation"
MODEL = "checkpoints/checkpoint_last.pt"
SEARCH = "--beam 2 --min-len 6 --max-len-b 6"
NEW = prose(4, seed=7)


def translate(flags="", lines=NEW, model=MODEL, status=0):
    return ckpt(f"generate --path {model} {SEARCH} --input - {flags}", stdin="\n".join(lines), status=status)


def column(output, letter):
    return [rows[0][-1] for _, rows in sorted(output.lines(letter).items())]


def moses_then_codes():
    """Writes the codes, and returns what cuts English."""
    english, german = MosesTokenizer("en"), MosesTokenizer("de")
    bpe = learn_codes([moses.tokenize(line, True, True) for line in prose() for moses in (english, german)])
    return lambda line, moses=english: bpe.segment(moses.tokenize(line, True, True))


def test_a_checkpoint_alone_translates_raw_text_as_fairseq_does_with_its_files(tmp_path):
    write_pairs()
    ckpt(f"{PAIRS} --learn-sentencepiece 80")
    ckpt(TRAIN)
    write_lines(NEW, "new")
    subwords = "--bpe sentencepiece --sentencepiece-model data-bin/tokenizer.en/sentencepiece.model"
    theirs = fairseq(f"interactive data-bin --path {MODEL} {SEARCH} --input new {subwords}", tmp_path)
    shutil.rmtree("data-bin")
    subprocess.run([BIN / "ckpt", "shrink", MODEL, "-o", "small.pt", "--dtype", "keep"], check=True)
    for model in (MODEL, "small.pt"):
        ours = translate(model=model)
        assert column(ours, "S") == NEW
        assert [column(ours, letter) for letter in "HD"] == [column(theirs, letter) for letter in "HD"]


def test_moses_and_codes_travel_with_each_sides_language():
    write_pairs()
    cut = moses_then_codes()
    ckpt(f"{PAIRS} --tokenizer moses --bpe subword_nmt --bpe-codes codes")
    ckpt(TRAIN)
    shutil.rmtree("data-bin")
    raw, pieces = translate(), translate("--bpe none", [cut(line) for line in NEW])
    assert raw.lines("H") == pieces.lines("H")
    words = [(line + " ").replace("@@ ", "").split() for line in column(raw, "H")]
    assert column(raw, "D") == [MosesDetokenizer("de").detokenize(line) for line in words]
    assert "tokenized already" in translate(lines=[cut(line) for line in NEW], status=2).messages


def test_text_in_pieces_is_not_cut_again_and_other_pieces_are_refused():
    write_pairs()
    processor = learn_sentencepiece("own.model")
    learn_sentencepiece("other.model", vocab_size=70)
    ckpt(f"{PAIRS} --sentencepiece-model own.model")
    ckpt(TRAIN)
    pieces = [" ".join(line) for line in processor.encode(NEW, out_type=str)]
    assert translate(lines=pieces).text == translate().text == translate("--bpe sentencepiece").text
    assert "another tokenizer" in translate("--sentencepiece-model other.model", status=2).messages


@pytest.mark.parametrize("kind", ["sentencepiece", "codes", "moses"])
def test_raw_text_is_refused_until_the_tokenizer_of_tokenized_data_is_named(kind):
    processor, cut = learn_sentencepiece("own.model"), moses_then_codes()
    encode, flags = {
        "sentencepiece": (
            lambda line: " ".join(processor.encode(line, str)),
            "--sentencepiece-model own.model",
        ),
        "codes": (cut, "--tokenizer moses --bpe-codes codes"),
        "moses": (
            lambda line: " ".join(line.replace(".", " .").replace(",", " ,").split()),
            "--tokenizer moses",
        ),
    }[kind]
    for language in ("en", "de"):
        write_lines(map(encode, prose()), f"text.{language}")
    ckpt(PAIRS)
    ckpt(TRAIN)
    raw = ["the old woman follows the young dog."]
    message = translate(lines=raw, status=2).messages
    assert "is raw text" in message and flags.split()[-2] in message
    assert "<unk>" in translate("--bpe none", raw).text
    expected = translate(lines=[encode(raw[0])]).lines("H")
    assert translate(flags, raw).lines("H") == expected

    ckpt(f"{TRAIN} {flags} --save-dir told")
    assert translate(lines=raw, model="told/checkpoint_last.pt").lines("H") == expected
    ckpt(f"{TRAIN} --finetune-from-model told/checkpoint_last.pt --save-dir tuned")
    assert column(translate(lines=raw, model="tuned/checkpoint_last.pt"), "S") == raw


def test_a_dictionary_or_a_checkpoint_brings_its_tokenizer_to_new_text():
    write_pairs()
    ckpt(f"{PAIRS} --learn-sentencepiece 80")
    ckpt(TRAIN)
    ckpt(f"{PAIRS} --srcdict data-bin/dict.en.txt --tgtdict data-bin/dict.de.txt --destdir by-dictionary")
    ckpt(f"{PAIRS} --srcdict {MODEL} --tgtdict {MODEL} --destdir by-checkpoint")
    assert_same_files("by-dictionary", "data-bin")
    assert_same_files("by-checkpoint", "data-bin")
    assert "does not hold its dictionary" in refusal(f"{PAIRS} --srcdict {TRAINED} --destdir none")


def test_a_multilingual_checkpoint_stands_alone():
    write_pairs()
    ckpt(f"{PAIRS} --learn-sentencepiece 80")
    languages = "--task translation_multi_simple_epoch --lang-pairs en-de,de-en --decoder-langtok"
    ckpt(f"{TRAIN} {languages}")
    assert translate("-s de -t en").text == translate("data-bin -s de -t en").text


def test_a_classifier_stands_alone():
    write_lines(["text\tlabel", *(f"{line}\t{len(line) % 2}" for line in prose() if line[0] != '"')], "t.tsv")
    columns = "--text-column text --label-column label"
    ckpt(f"preprocess --trainpref t.tsv --testpref t.tsv {columns} --learn-sentencepiece 80")
    model = "--arch roberta_base --encoder-layers 1 --encoder-embed-dim 24 --encoder-ffn-embed-dim 8"
    one_update = f"{ADAM} --batch-size 8 --max-update 1 --disable-validation"
    ckpt(f"train data-bin --task sentence_prediction {model} {one_update}")
    expected = ckpt(f"predict data-bin --path {MODEL} --logits").text.splitlines()[1].split("\t")
    shutil.rmtree("data-bin")
    line = Path("t.tsv").read_text().splitlines()[1].split("\t")[0]
    found = ckpt(f"predict --path {MODEL} --logits --input -", stdin=line).text.splitlines()[1].split("\t")
    assert found[1] == expected[1] and float(found[-1]) == pytest.approx(float(expected[-1]), abs=1e-5)


def test_fairseqs_own_checkpoint_needs_its_data_folder():
    assert "name the data folder" in translate(model=TRAINED, status=2).messages
    assert translate(f"{DATA} -s de -t en", ["a"], TRAINED).lines("H")


def test_bleu_in_training_is_that_of_the_joined_text():
    german = write_pairs(count=8)[1]
    ckpt(f"{PAIRS} --learn-sentencepiece 60")
    run = TRAIN.replace("--disable-validation", "--eval-bleu --eval-bleu-print-samples")
    messages = ckpt(f"""{run} --eval-bleu-args '{{"beam": 1, "max_len_b": 3}}'""").messages
    assert messages.split("reference:  ")[1].split("\n")[0] in german


def test_data_of_another_dictionary_is_refused_or_keeps_each_symbols_row():
    for name, words in (("old", "a a a b b c"), ("new", "c c c d d a")):
        for language in ("en", "de"):
            write_lines([words] * 8, f"text.{language}")
        ckpt(f"{PAIRS} --joined-dictionary --destdir {name}")
    run = f"{SMALL_MODEL} --share-all-embeddings --optimizer adam --lr 0 --batch-size 8 --max-update 1"
    ckpt(f"train old {run} --save-dir first")
    tune = f"train new {run} --finetune-from-model first/checkpoint_last.pt --seed 2"
    for command in (tune, "validate new --path first/checkpoint_last.pt"):
        assert "id 4 is 'c' there, and 'a' here" in refusal(command)
    resume = tune.replace("--finetune-from-model", "--restore-file")
    assert "--reset-optimizer" in refusal(f"{resume} --resize-embeddings")

    ckpt(f"{tune} --resize-embeddings")
    old, new = (
        load(path)["model"]["encoder.embed_tokens.weight"] for path in ("first/checkpoint_last.pt", MODEL)
    )
    before, after = read_dictionary("old/dict.en.txt"), read_dictionary("new/dict.en.txt")
    for symbol in ("</s>", "a", "c"):
        assert torch.equal(new[after.index(symbol)], old[before.index(symbol)])
    assert not any(torch.equal(new[after.index("d")], row) for row in old)


def test_what_the_first_version_stored_still_opens():
    stored = ROOT / "tests/fixtures/formats/text_1"
    output = translate(model=stored / "checkpoint.pt")
    assert column(output, "S")[0] == "stop! dogs' a 50% dog."
    assert float(output.lines("H")[0][0][0]) == pytest.approx(-2.21723, abs=1e-4)
    write_pairs()
    ckpt(f"{PAIRS} --joined-dictionary --srcdict {stored}/dict.en.txt --destdir by-dictionary")
    ckpt(f"{PAIRS} --joined-dictionary --srcdict {stored}/checkpoint.pt --destdir by-checkpoint")
    assert_same_files("by-dictionary", "by-checkpoint")
