"""RoBERTa and predict, beside real fairseq and transformers."""

import csv
import shutil

import pytest
import torch
from train_tools import ADAM, FIXTURES, assert_same_updates, ckpt, fairseq, load, refusal

PRETRAINED = FIXTURES / "roberta_mlm/checkpoint_last.pt"
SMALL = f"""--arch roberta_base --encoder-layers 2 --encoder-embed-dim 16 --encoder-ffn-embed-dim 32
    --encoder-attention-heads 2 --dropout 0 --attention-dropout 0 --max-positions 40 --batch-size 8
    --required-batch-size-multiple 1 --log-interval 1 {ADAM}"""
SENTENCES = "--init-token 0 --separator-token 2 --shorten-method truncate"
CLASSES = FIXTURES / "roberta_cls"
# The fixture whose data to use, the task, and the other flags.
RUNS = {
    "masked": ("roberta_mlm", "masked_lm", "--tokens-per-sample 40"),
    "masked_untied_pre_norm": (
        "roberta_mlm",
        "masked_lm",
        "--tokens-per-sample 40 --untie-weights-roberta --encoder-normalize-before --sample-break-mode eos",
    ),
    "classes": ("roberta_cls", "sentence_prediction", f"{SENTENCES} --num-classes 2"),
    "regression": ("roberta_cls", "sentence_prediction", f"{SENTENCES} --num-classes 1 --regression-target"),
    "ranking": ("roberta_race", "sentence_ranking", f"{SENTENCES} --num-classes 4 --max-option-length 8"),
}


def table(text):
    return list(csv.DictReader(text.splitlines(), delimiter="\t"))


def with_numbers_for_labels(data):
    for split, count in (("train", 200), ("valid", 24)):
        (data / f"label/{split}.label").write_text("".join(f"{line % 5 / 4}\n" for line in range(count)))


@pytest.mark.parametrize("name", RUNS)
def test_fairseq_validates_and_resumes_our_checkpoint(name, tmp_path):
    fixture, task, flags = RUNS[name]
    data = shutil.copytree(FIXTURES / fixture / "data-bin", tmp_path / "data")
    if name == "regression":
        with_numbers_for_labels(data)
    train = f"train {data} --task {task} --criterion {task} {SMALL} {flags}"
    ckpt(f"{train} --max-update 6 --save-dir first")
    saved = tmp_path / "first/checkpoint_last.pt"

    validate = f"validate {data} --path {saved} --batch-size 8 --task {task} --criterion {task}"
    (ours,), (theirs,) = ckpt(validate).events("valid"), fairseq(validate, tmp_path).events("valid")
    for key in theirs.keys() & {"loss", "nll_loss", "accuracy"}:
        assert ours[key] == pytest.approx(theirs[key], abs=1e-4), key

    resume = f"{train} --restore-file {saved} --max-update 11 --no-save --disable-validation"
    assert_same_updates(ckpt(resume), fairseq(resume, tmp_path), 5)


def test_finetuning_keeps_the_encoder_and_its_positions_and_draws_a_head(tmp_path):
    output = ckpt(
        f"""train {CLASSES}/data-bin --task sentence_prediction {SENTENCES} --finetune-from-model {PRETRAINED}
        --max-positions 20 --batch-size 8 --optimizer sgd --lr 1e-30 --max-update 1"""
    )
    assert "starts from random weights" in output.messages
    before, after = load(PRETRAINED)["model"], load(tmp_path / "checkpoints/checkpoint_last.pt")["model"]
    for name, value in before.items():
        torch.testing.assert_close(after[name], value)
    assert after["classification_heads.sentence_classification_head.out_proj.weight"].std() > 0.05


@pytest.mark.parametrize(("name", "right"), [("roberta_cls", 23), ("roberta_race", 8)])
def test_predictions_have_fairseqs_accuracy(name, right, tmp_path):
    predict = "predict data-bin --path checkpoint_last.pt --gen-subset valid --batch-size 5"
    output = ckpt(f"{predict} -o {tmp_path}/out.tsv", FIXTURES / name)
    rows = table((tmp_path / "out.tsv").read_text())
    assert [int(row["id"]) for row in rows] == list(range(24))
    assert sum(row["prediction"] == row["label"] for row in rows) == right
    assert f"{right} of 24" in output.messages
    assert "--force" in refusal(f"{predict} -o {tmp_path}/out.tsv", FIXTURES / name)


def test_predictions_carry_the_names_of_the_labels():
    names = {line.split()[0] for line in (CLASSES / "data-bin/label/dict.txt").read_text().splitlines()[:2]}
    rows = table(ckpt("predict data-bin --path checkpoint_last.pt --gen-subset valid", CLASSES).text)
    assert {row["prediction"] for row in rows} == names


def test_a_label_cannot_start_a_formula_but_may_be_a_negative_number(tmp_path):
    data = shutil.copytree(CLASSES / "data-bin", tmp_path / "data")
    (data / "label/dict.txt").write_text("=1+1 2\n-1 1\n")
    rows = table(ckpt(f"predict {data} --path {CLASSES}/checkpoint_last.pt --gen-subset valid").text)
    assert {row["prediction"] for row in rows} == {"'=1+1", "-1"}


def test_a_model_without_the_head_is_refused():
    command = f"predict data-bin --path {PRETRAINED} --task sentence_prediction --gen-subset valid"
    assert "finetune it" in refusal(f"{command} --max-positions 40", CLASSES)
