"""What would go wrong with exit status 0 if no flag guarded against it."""

import contextlib
import fcntl
import json
import os
import re
import shutil
import signal
import struct
import subprocess
import termios
import time
from pathlib import Path

import pytest
from data_files import assert_same_files, files_in
from tokenizer_tools import write_lines
from train_tools import SMALL_MODEL, ckpt, edited, fairseq, load, refusal, start

PAIRS = "preprocess -s en -t de --joined-dictionary"
TRAIN = f"train data-bin {SMALL_MODEL} --optimizer adam --lr 5e-3 --required-batch-size-multiple 1"
RUN = f"{TRAIN} --batch-size 4"  # five updates an epoch
LAST = "checkpoints/checkpoint_last.pt"


def write_corpus(prefix, letter="w"):
    """Each of the 20 lines has a length of its own."""
    for language in ("en", "de"):
        write_lines(
            [" ".join(f"{letter}{n % 7}" for n in range(size)) for size in range(1, 21)],
            f"{prefix}.{language}",
        )


@pytest.fixture(autouse=True)
def data(work_in_scratch_folder):
    write_corpus("text")
    ckpt(f"{PAIRS} --trainpref text --validpref text")


@contextlib.contextmanager
def paused(command):
    """A run that has made an update, and stands still until the block calls what this yields."""
    pipe = subprocess.PIPE
    with start(f"{command} --log-interval 1 --no-epoch-checkpoints", stdout=pipe, stderr=pipe) as process:

        def finish():
            process.send_signal(signal.SIGCONT)
            messages = process.communicate(timeout=300)[1]
            return process.returncode, messages

        try:
            assert process.stdout.readline()
            process.send_signal(signal.SIGSTOP)
            yield finish
        finally:
            process.kill()


def test_the_best_accuracy_is_the_highest():
    criterion = "--criterion label_smoothed_cross_entropy --report-accuracy"
    output = ckpt(f"{RUN} {criterion} --best-checkpoint-metric accuracy --max-epoch 4")
    scores = [event["accuracy"] for event in output.events("valid")]
    best = load("checkpoints/checkpoint_best.pt")
    assert min(scores) < best["extra_state"]["val_loss"] == pytest.approx(max(scores), abs=1e-3)
    assert best["cfg"]["checkpoint"]["maximize_best_checkpoint_metric"]


@pytest.mark.parametrize("way", ["--restore-file", "--continue-once", "copy"])
def test_a_new_folder_gets_its_own_best(way):
    ckpt(f"{RUN} --max-epoch 1")
    Path("tuned").mkdir()
    unbeatable = edited(LAST, LAST, lambda saved: saved["extra_state"].update(best=0.0))
    if way == "copy":
        shutil.copy(unbeatable, "tuned")
    ckpt(f"{RUN} --max-epoch 2 --save-dir tuned {'' if way == 'copy' else f'{way} {LAST}'}")
    assert load("tuned/checkpoint_best.pt")["optimizer_history"][-1]["num_updates"] == 10
    ckpt(f"{RUN} --max-epoch 2")
    assert load("checkpoints/checkpoint_best.pt")["optimizer_history"][-1]["num_updates"] == 5


def test_an_interval_that_ends_an_epoch_is_saved():
    ckpt(f"{RUN} --max-update 10 --save-interval-updates 5 --no-epoch-checkpoints --disable-validation")
    assert sorted(os.listdir("checkpoints")) == [
        "checkpoint_1_5.pt",
        "checkpoint_2_10.pt",
        "checkpoint_last.pt",
    ]


def test_other_batch_sizes_resume_with_exactly_the_samples_that_are_owed():
    def sentences_and_tokens(flags):
        updates = ckpt(f"{TRAIN} --max-epoch 1 --log-interval 1 --disable-validation {flags}").events(
            "update"
        )
        return [(event["bsz"], event["wpb"]) for event in updates]

    launches = [
        "--batch-size 4 --max-update 2",
        "--batch-size 1 --max-update 5",
        "--batch-size 1 --max-update 6",
    ]
    seen = [batch for flags in [*launches, "--max-tokens 45"] for batch in sentences_and_tokens(flags)]
    assert [sum(counts) for counts in zip(*seen, strict=True)] == [20, sum(range(2, 22))]


def test_weights_that_are_not_finite_are_neither_saved_nor_loaded():
    half = "--fp16 --fp16-init-scale 1"
    ckpt(f"{RUN} {half} --max-update 1")
    good = files_in("checkpoints")
    for flags in ("", "--disable-validation"):
        assert "is not finite" in refusal(f"{RUN} {half} --max-update 2 --lr 1e6 {flags}")
        assert files_in("checkpoints") == good

    name = "decoder.layers.1.fc1.weight"
    for value, flags, cause in ((float("nan"), "", "holds NaN"), (1e5, "--fp16", "has values beyond")):
        edited(
            LAST,
            "bad.pt",
            lambda saved, v=value: saved["model"].update({name: saved["model"][name].float() + v}),
        )
        for command in (f"{RUN} --save-dir other --finetune-from-model", "validate data-bin --path"):
            assert f"bad.pt: {name} {cause}" in refusal(f"{command} bad.pt {flags}")


def test_one_run_owns_its_folder_until_it_ends_or_is_killed():
    with paused(RUN):
        assert "checkpoints: another run is training" in refusal(f"{RUN} --max-epoch 1")
        ckpt(f"{RUN} --dry-run")
    ckpt(f"{RUN} --max-update 1 --reset-optimizer --reset-dataloader")
    assert not list(Path("checkpoints").glob(".*lock"))


def test_a_job_stops_when_its_data_is_renumbered():
    write_corpus("other", "x")
    with paused(RUN) as finish:
        ckpt(f"{PAIRS} --trainpref other --validpref other --force")
        status, messages = finish()
    assert status == 2 and re.search(r"train\.en-de\.\S+ it has changed since training began", messages)


def test_a_job_goes_on_when_a_split_is_added():
    with paused(f"{RUN} --max-epoch 3") as finish:
        ckpt(f"{PAIRS} --testpref text --srcdict data-bin/dict.en.txt")
        assert finish()[0] == 0


def test_a_replaced_dictionary_takes_its_splits_along_and_a_longer_one_does_not():
    Path("longer.txt").write_text(Path("data-bin/dict.en.txt").read_text() + "new 1\n")
    ckpt(f"{PAIRS} --testpref text --srcdict longer.txt --force")
    assert Path("data-bin/valid.en-de.en.bin").exists()
    write_corpus("other", "x")
    assert "valid.en-de.de.idx" in ckpt(f"{PAIRS} --trainpref other --force").messages
    ckpt(f"{PAIRS} --trainpref other --destdir clean")
    assert_same_files("data-bin", "clean")


def unread_bytes(pipe):
    return struct.unpack("i", fcntl.ioctl(pipe, termios.FIONREAD, bytes(4)))[0]


def test_text_that_changes_between_the_passes_writes_nothing():
    """Two messages lie between the passes. A pipe with room for only the first holds the command there."""
    reader, writer = os.pipe()
    capacity = fcntl.fcntl(writer, fcntl.F_GETPIPE_SZ)
    os.write(writer, b"\n" * (capacity - len("new/dict.en.txt: 16 symbols\n")))
    with start(f"{PAIRS} --trainpref text --destdir new", stderr=writer) as process, open(reader) as messages:
        while process.poll() is None and unread_bytes(reader) < capacity:
            time.sleep(0.01)
        os.close(writer)
        write_corpus("text", "other")
        assert "text.en: it changed while it was being read" in messages.read()
    assert process.returncode == 2 and not Path("new").exists()


def test_a_bin_of_another_index_is_refused():
    path = Path("data-bin/valid.en-de.de.bin")
    path.write_bytes(path.read_bytes() * 2)
    assert f"{path}: it has" in refusal(f"{RUN} --dry-run")


def test_a_limit_for_trainings_memory_cuts_no_input():
    ckpt(f"{RUN} --max-update 1 --max-sample-tokens 4")
    line = "w0 w1 w2 w3 w4 w5 w6"
    assert ckpt(f"generate --path {LAST} --max-len-b 1 --input -", stdin=line).lines("S") == {0: [[line]]}


def test_an_unknown_word_is_one_word_to_sacrebleu():
    write_lines(["w0"], "test.en")
    write_lines(["w0 zebra w2 w3"], "test.de")
    ckpt(f"{PAIRS} --testpref test --srcdict data-bin/dict.en.txt")
    ckpt(f"{RUN} --max-update 1")
    assert "ref_len = 4)" in ckpt(f"generate data-bin --path {LAST} --max-len-b 2 --scoring sacrebleu").text


def test_flags_that_fairseq_passes_over_are_reported():
    assert "--bpe has no effect" in ckpt(f"{PAIRS} --trainpref text --bpe sentencepiece").messages
    messages = ckpt(f"{RUN} --dry-run --bpe gpt2 --scoring sacrebleu --tokenizer space").messages
    assert "--bpe has no effect" in messages and "--scoring has no effect" in messages


def test_bleu_is_joined_by_the_rules_of_the_language_that_is_named():
    write_lines(["l' eau ?"], "text.de")
    write_lines(["a"], "text.en")
    ckpt(f"{PAIRS} --trainpref text --validpref text --force")
    search = json.dumps({"beam": 1, "max_len_b": 1})
    bleu = f"--eval-bleu --eval-bleu-print-samples --eval-bleu-args '{search}' --eval-bleu-detok moses"
    french = """--eval-bleu-detok-args '{"target_lang": "fr"}'"""
    assert "reference:  l' eau?\n" in ckpt(f"{RUN} --max-epoch 1 --no-save {bleu}").messages
    assert "reference:  l'eau ?\n" in ckpt(f"{RUN} --max-epoch 1 --no-save {bleu} {french}").messages


def test_alignments_are_fairseqs_bytes(tmp_path):
    write_lines([" ".join(f"{n}-{size - n - 1}" for n in range(size)) for size in range(20)], "text.align")
    flags = f"{PAIRS} --trainpref text --validpref text --align-suffix align"
    ckpt(f"{flags} --destdir ours")
    fairseq(f"{flags} --destdir theirs", tmp_path)
    assert_same_files("ours", "theirs")
    write_lines(["0-0 1"], "text.align")
    assert "text.align: line 1: expected two positions" in refusal(f"{flags} --destdir bad")
