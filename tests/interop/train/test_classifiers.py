"""A classifier keeps its head and the names of its classes on the way to transformers, and back."""

import json
from pathlib import Path

import pytest
import torch
import transformers
from tiny_folders import CORPUS, SENTENCES, load_folder, make_folder
from train_tools import ckpt, refusal, toolkit

TUNING = """--task sentence_prediction --init-token 0 --optimizer adam --lr 3e-3 --batch-size 16 --dropout 0
    --attention-dropout 0 --max-epoch 2 --no-epoch-checkpoints"""


def prepare(base, folder, names, first=0):
    """Sentences with a dog get the first name. The class that `first` numbers is the commonest."""
    groups = [[line for line in CORPUS if ("dog" in line) == has_dog] for has_dog in (True, False)]
    rows = [
        f"{line},{names[label]}\n"
        for label in (0, 1)
        for line in groups[label][: 30 if label == first else 10]
    ]
    Path("table.csv").write_text("text,y\n" + "".join(rows))
    ckpt(
        f"preprocess --hf-tokenizer {base} --trainpref table.csv --validpref table.csv "
        f"--text-column text --label-column y --destdir {folder}"
    )
    return [row.strip().split(",") for row in rows]


def table(output):
    header, *rows = (line.split("\t") for line in output.text.splitlines())
    return [dict(zip(header, row, strict=True)) for row in rows]


def assert_predicts_as(model, tokenizer, rows, lines):
    for row, line in zip(rows, lines, strict=True):
        logits = model(**tokenizer(line, return_tensors="pt")).logits[0]
        ours = [float(row[f"logit_{name.removeprefix('LABEL_')}"]) for name in model.config.id2label.values()]
        assert ours == pytest.approx(logits.tolist(), abs=1e-4)
        assert row["prediction"] == model.config.id2label[logits.argmax().item()].removeprefix("LABEL_")


@pytest.mark.parametrize("family", ["roberta", "xlmr", "bart"])
def test_a_named_head_is_exported_with_its_classes_and_its_tokenizer(family):
    base = make_folder(family, Path("base"))
    prepare(base, "data", ["dog", "other"], first=1)
    ckpt(f"train data --finetune-from-model base {TUNING} --classification-head-name pets")
    toolkit("shrink", "checkpoints/checkpoint_last.pt", "--dtype", "keep", "--to", "huggingface", "-o", "out")

    model = transformers.AutoModelForSequenceClassification.from_pretrained("out").eval()
    assert model.config.model_type == load_folder(base)[0].config.model_type
    assert model.config.id2label == {0: "other", 1: "dog"}
    for path in ("checkpoints/checkpoint_last.pt", "out"):
        rows = table(ckpt(f"predict data --path {path} --input - --logits", stdin="\n".join(SENTENCES)))
        assert_predicts_as(model, transformers.AutoTokenizer.from_pretrained("out"), rows, SENTENCES)


def make_classifier(**changes):
    base = make_folder("roberta", Path("base"))
    torch.manual_seed(0)
    config = transformers.AutoConfig.from_pretrained(base, **changes)
    transformers.RobertaForSequenceClassification(config).save_pretrained(base)
    return load_folder(base)


@pytest.mark.parametrize(
    ("trained", "given"),
    [
        (["dog", "other"], ["dog", "other"]),
        (["cat", "dog", "other"], ["dog", "other"]),
        (["LABEL_0", "LABEL_1"], ["0", "1"]),
        (["dog", "other"], ["0", "1"]),
    ],
)
def test_classes_are_matched_by_name_or_number_whatever_their_order_in_the_data(trained, given):
    model, tokenizer = make_classifier(id2label=dict(enumerate(trained)))
    truths = prepare("base", "data", given, first=1)
    toolkit("convert", "base", "--to", "fairseq", "-o", "model.pt")
    names = dict(zip(given, (name.removeprefix("LABEL_") for name in trained[-2:]), strict=True))
    for path in ("base", "model.pt"):
        rows = table(ckpt(f"predict data --path {path} --gen-subset valid --logits"))
        assert_predicts_as(model, tokenizer, rows, [line for line, _ in truths])
        assert [row["label"] for row in rows] == [names[label] for _, label in truths]


def test_training_goes_on_with_the_model_s_classes_and_other_ones_are_a_new_task():
    make_classifier(id2label={0: "dog", 1: "other"})
    for folder, names in ("same", ["dog", "other"]), ("new", ["yes", "no"]):
        prepare("base", folder, names, first=1)
        ckpt(f"train {folder} --finetune-from-model base {TUNING} --save-dir {folder}")
        toolkit("convert", f"{folder}/checkpoint_last.pt", "--to", "huggingface", "-o", f"{folder}/out")
    assert json.loads(Path("same/out/config.json").read_text())["id2label"] == {"0": "dog", "1": "other"}
    assert json.loads(Path("new/out/config.json").read_text())["id2label"] == {"0": "no", "1": "yes"}
    assert "its classes are no, yes" in refusal("predict new --path base --gen-subset valid")


def test_a_head_for_several_labels_at_once_is_refused():
    make_classifier(problem_type="multi_label_classification")
    assert "problem_type" in toolkit("convert", "base", "--to", "fairseq", "-o", "model.pt", status=2)
