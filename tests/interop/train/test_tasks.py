"""The samples, masks and batches of each task, without a model."""

import random
import shutil
from argparse import Namespace
from pathlib import Path

import pytest
import sentencepiece
from batches import (
    EOS,
    PAD,
    PAIRS,
    RACE,
    ROBERTA_MARKS,
    TEXT,
    fairseq_batches,
    our_batches,
    our_samples,
    probe_error,
)
from train_tools import DATA, DE_EN, FIXTURES, MULTILINGUAL, ckpt

LM = f"{TEXT} --task language_modeling"
MASKED = f"{TEXT} --task masked_lm"
LABELLING = f"--task sentence_prediction {ROBERTA_MARKS}"
RANKING = f"--task sentence_ranking {ROBERTA_MARKS}"
CLASSES = f"{PAIRS} {LABELLING} --num-classes 2"
CHOICES = f"{RACE} {RANKING} --num-classes 4"
MODES = ["none", "complete", "complete_doc", "eos"]

SAME_AS_FAIRSEQ = [
    *(f"{task} --tokens-per-sample 32 --sample-break-mode {mode}" for task in (LM, MASKED) for mode in MODES),
    f"{LM} --tokens-per-sample 7",
    f"{LM} --tokens-per-sample 32 --add-bos-token --sample-break-mode complete",
    f"{LM} --tokens-per-sample 12 --sample-break-mode eos --shorten-method truncate",
    f"{LM} --tokens-per-sample 12 --sample-break-mode complete --shorten-method random_crop",
    f"{MASKED} --tokens-per-sample 32 --mask-prob 0.4 --random-token-prob 0.5 --freq-weighted-replacement",
    f"{MASKED} --tokens-per-sample 32 --random-token-prob 0 --leave-unmasked-prob 0.3",
    f"{MASKED} --tokens-per-sample 32 --leave-unmasked-prob 0 --mask-multiple-length 3",
    f"{MASKED} --tokens-per-sample 32 --mask-prob 0.3 --mask-multiple-length 3 --mask-stdev 1.5",
    CLASSES,
    f"{PAIRS} --task sentence_prediction --num-classes 2 --no-shuffle",
    f"{CLASSES} --max-positions 16 --shorten-method truncate",
    f"{CLASSES} --max-positions 16 --shorten-method random_crop",
    f"{CHOICES} --max-positions 64",
    f"{CHOICES} --max-option-length 4 --max-positions 16 --shorten-method truncate",
]


def assert_fairseqs_batches(flags):
    for subset, epoch, limit in (("train", 2, "--max-tokens 600 --seed 3"), ("valid", 1, "--batch-size 6")):
        ours = our_batches(f"{flags} {limit} --subset {subset} --epoch {epoch}")
        assert ours == fairseq_batches(f"{flags} {limit}", subset, epoch)


def line_count(split):
    return len(our_samples(f"{CLASSES} --subset {split}"))


@pytest.mark.fairseq
@pytest.mark.parametrize("flags", SAME_AS_FAIRSEQ, ids=lambda flags: flags.split(" --task ")[1])
def test_batches_are_fairseqs(flags):
    assert_fairseqs_batches(flags)


@pytest.mark.fairseq
def test_a_regression_on_single_sentences_has_fairseqs_batches():
    shutil.copytree(PAIRS / "input0", "data/input0")
    Path("data/label").mkdir()
    for split in ("train", "valid"):
        lines = (f"{row / 4} {-row}e1\n" for row in range(line_count(split)))
        Path(f"data/label/{split}.label").write_text("".join(lines))
    assert_fairseqs_batches(f"data {LABELLING} --regression-target --num-classes 2")


def test_whole_words_are_masked_together():
    Path("text").write_text("▁un believ able ▁word s ▁a\n" * 200)
    ckpt("preprocess --only-source --trainpref text --destdir data")
    flags = "data --task masked_lm --sample-break-mode eos --mask-whole-words --mask-prob 0.5 --batch-size 50"
    chosen = {tuple(token != PAD for token in row.target) for batch in our_batches(flags) for row in batch}
    assert len(chosen) > 8
    assert all(each[1] == each[2] == each[3] and each[4] == each[5] for each in chosen)


@pytest.mark.fairseq
def test_whole_words_are_masked_as_fairseq_masks_them(monkeypatch):
    from fairseq.tasks.masked_lm import MaskedLMTask

    draw = random.Random(1)
    words = ["".join(draw.choices("abcde", k=draw.randint(1, 7))) for _ in range(1000)]
    Path("text").write_text("".join(" ".join(draw.choices(words, k=4)) + "\n" for _ in range(100)))
    sentencepiece.SentencePieceTrainer.train(
        input="text", model_prefix="pieces", vocab_size=30, minloglevel=2
    )
    pieces = "--bpe sentencepiece --sentencepiece-model pieces.model"
    ckpt(f"preprocess --only-source --trainpref text --validpref text --destdir data {pieces}")
    # fairseq 0.12.3 looks for the subwords in an attribute that its task no longer has.
    subwords = Namespace(bpe="sentencepiece", sentencepiece_model="pieces.model")
    monkeypatch.setattr(MaskedLMTask, "args", subwords, raising=False)
    assert_fairseqs_batches("data --task masked_lm --tokens-per-sample 40 --mask-whole-words --mask-prob 0.3")


def cut(tokens, limit):
    return tokens if len(tokens) <= limit else [*tokens[: limit - 1], EOS]


@pytest.mark.parametrize(
    "flags",
    [
        f"{DATA} {DE_EN}",
        f"{FIXTURES}/multi_shards/data-bin {MULTILINGUAL} -s de -t en",
        f"{PAIRS}/input0 --task language_modeling --sample-break-mode eos",
    ],
    ids=["translation", "multilingual", "language_modeling"],
)
def test_a_limit_on_sample_tokens_keeps_the_beginning_and_the_end_mark(flags):
    whole, short = our_samples(flags), our_samples(f"{flags} --max-sample-tokens 6")
    assert short != whole
    assert [row.target for row in short] == [cut(row.target, 6) for row in whole]
    assert [row.inputs[0][:5] for row in short] == [row.inputs[0][:5] for row in whole]
    assert max(len(row.inputs[0]) for row in short) == 6


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("task", [LM, f"{LM} --add-bos-token", MASKED], ids=["lm", "bos", "masked"])
def test_no_block_of_text_exceeds_the_limit_on_sample_tokens(task, mode):
    rows = our_samples(f"{task} --tokens-per-sample 64 --sample-break-mode {mode} --max-sample-tokens 10")
    assert max(len(row.inputs[0]) for row in rows) == 10


def test_running_text_loses_no_token_to_the_limit():
    assert our_samples(f"{LM} --max-sample-tokens 10") == our_samples(f"{LM} --tokens-per-sample 10")


def halves(tokens):
    end = tokens.index(EOS) + 1
    return tokens[:end], tokens[end:]


def test_a_pair_to_label_shares_the_limit():
    whole, short = our_samples(CLASSES), our_samples(f"{CLASSES} --max-sample-tokens 14")
    assert short != whole
    for before, after in zip(whole, short, strict=True):
        assert len(after.inputs[0]) == min(len(before.inputs[0]), 14) and after.label == before.label
        for old, new in zip(halves(before.inputs[0]), halves(after.inputs[0]), strict=True):
            assert new == cut(old, len(new)) and len(new) >= min(len(old), 7)


def test_a_ranking_cuts_the_context_and_keeps_the_option():
    whole = our_samples(CHOICES)
    limit = max(len(halves(choice)[0]) for row in whole for choice in row.inputs) + 2
    short = our_samples(f"{CHOICES} --max-sample-tokens {limit}")
    assert short != whole
    for before, after in zip(whole, short, strict=True):
        for old, new in zip(before.inputs, after.inputs, strict=True):
            option, context = halves(old)
            assert new == option + cut(context, limit - len(option))

    error = probe_error(f"{CHOICES} --max-sample-tokens {limit - 1}")
    assert "train.idx: line" in error and "--max-option-length" in error


def remove(*patterns):
    def change():
        for path in [path for pattern in patterns for path in Path("data").glob(pattern)]:
            path.unlink()

    return change


def valid_as_train(folder):
    def change():
        for path in list(Path("data", folder).glob("valid.*")):
            path.replace(path.with_stem("train"))

    return change


def rewrite(name, edit):
    def change():
        path = Path("data", name)
        path.write_text("".join(edit(path.read_text().splitlines(keepends=True))))

    return change


def third_label(text):
    return rewrite("label/train.label", lambda lines: [*lines[:2], text, *lines[3:]])


BAD_DATA = {
    "no_dictionary": (TEXT, "--task masked_lm", remove("dict.txt"), "data/dict.txt: cannot open"),
    "no_split": (TEXT, "--task language_modeling", remove("train.*"), "data: it has no 'train' data"),
    "no_tokens": (TEXT, "--task language_modeling", remove("train.bin"), "train.bin: cannot open"),
    "short_dictionary": (
        TEXT,
        "--task language_modeling",
        rewrite("dict.txt", lambda lines: lines[:5]),
        "but the dictionary has 9 symbols",
    ),
    "mask_in_the_text": (
        TEXT,
        "--task masked_lm",
        rewrite("dict.txt", lambda lines: ["<mask> 1\n", *lines[1:]]),
        "holds <mask> before any masking",
    ),
    "no_word_marks": (TEXT, "--task masked_lm --mask-whole-words", remove(), "dict.txt: --mask-whole-words"),
    "text_for_labelling": (TEXT, LABELLING, remove(), "input0/dict.txt: cannot open"),
    "no_labels": (PAIRS, LABELLING, remove("label/train.*"), "label/train.idx: there is no such file"),
    "too_few_labels": (PAIRS, LABELLING, valid_as_train("label"), "labels, but data/input0/train.idx has"),
    "unaligned_inputs": (PAIRS, LABELLING, valid_as_train("input1"), "sentences, but data/input1/train.idx"),
    "wrong_class_count": (PAIRS, f"{LABELLING} --num-classes 3", remove(), "is 2, but --num-classes is 3"),
    "unknown_class": (
        PAIRS,
        LABELLING,
        rewrite("label/dict.txt", lambda lines: lines[:1]),
        "none of the 1 in dict.txt",
    ),
    "two_dictionaries": (
        PAIRS,
        LABELLING,
        rewrite("input1/dict.txt", reversed),
        "input1/dict.txt: it differs from data/input0/dict.txt",
    ),
    "numbers_as_classes": (RACE, LABELLING, remove(), "give --regression-target"),
    "no_number": (RACE, f"{LABELLING} --regression-target", third_label("nan\n"), "line 3 is 'nan'"),
    "no_option_file": (RACE, RANKING, remove("input3/train.*"), "input3/train.idx: cannot open"),
    "no_such_choice": (RACE, RANKING, third_label("4\n"), "line 3 is '4', where a choice from 0 to 3"),
    "letter_as_choice": (RACE, RANKING, third_label("B\n"), "line 3 is 'B'"),
    "a_choice_missing": (RACE, RANKING, third_label(""), "labels, but data/input0/train.idx has"),
    "init_token": (RACE, "--task sentence_ranking --init-token 9999", remove(), "--init-token 9999"),
}


@pytest.mark.parametrize("name", BAD_DATA)
def test_a_bad_data_folder_gets_an_error_that_names_the_cause(name):
    source, flags, change, cause = BAD_DATA[name]
    shutil.copytree(source, "data")
    change()
    for reading in ("", "--streaming"):
        assert cause in probe_error(f"data {flags} {reading}")
