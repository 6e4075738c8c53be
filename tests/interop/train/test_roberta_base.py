"""The released roberta-base, read from its Hugging Face folder, beside transformers."""

import csv
import shutil
import subprocess

import pytest
import torch
import transformers
from train_tools import PROGRAM, ckpt

TEXTS = [
    "The checkpoint came back five times as large, and nobody could say why: half precision didn't help.",
    "Zürich's cafés charge CHF 5.50 — that is «quite» a lot!",
    "The capital of France is<mask>.",
    "Yes.",
]


@pytest.fixture
def encoded(roberta_base):
    tokenizer = transformers.AutoTokenizer.from_pretrained(roberta_base)
    return tokenizer(TEXTS, padding=True, return_tensors="pt")


def test_masked_lm_logits_are_those_of_transformers(roberta_base, encoded, tmp_path):
    (tmp_path / "text").write_text("\n".join(TEXTS))
    ckpt(f"preprocess --only-source --hf-tokenizer {roberta_base} --trainpref text")
    is_real = encoded.attention_mask.bool()
    assert is_real.sum(1).tolist() == sorted(is_real.sum(1).tolist(), reverse=True)
    ids = "".join(
        " ".join(map(str, row[real].tolist())) + "\n"
        for row, real in zip(encoded.input_ids, is_real, strict=True)
    )
    probe = [PROGRAM.with_name("logits_probe"), "data-bin", "--path", roberta_base, "--task", "masked_lm"]
    printed = subprocess.run(probe, input=ids.encode(), stdout=subprocess.PIPE, check=True).stdout

    # How far fp32 strays from double precision depends on the processor, so transformers' own is the measure.
    model = transformers.RobertaForMaskedLM.from_pretrained(roberta_base)
    with torch.no_grad():
        theirs = model(**encoded).logits[is_real]
        exact = model.double()(**encoded).logits[is_real]
    ours = torch.frombuffer(bytearray(printed), dtype=torch.float32).view(exact.shape)
    our_error, their_error = ((logits - exact).abs().max().item() for logits in (ours, theirs))
    print(our_error, their_error)
    assert our_error < max(1e-4, 2 * their_error)


def test_a_table_is_classified_as_transformers_does(roberta_base, encoded, tmp_path):
    torch.manual_seed(1)
    model = transformers.RobertaForSequenceClassification.from_pretrained(roberta_base, num_labels=4).eval()
    model.classifier.out_proj.weight.data.normal_()
    model.save_pretrained("classifier")
    with open("texts.csv", "w", newline="") as file:
        csv.writer(file).writerows(zip(TEXTS, "abcd", strict=True))
    ckpt(f"preprocess --hf-tokenizer {roberta_base} --trainpref texts.csv --text-column 1 --label-column 2")

    task = "--task sentence_prediction --init-token 0"
    output = ckpt(f"predict data-bin --path classifier {task} --gen-subset train --logits")
    found = torch.tensor(
        [[float(cell) for cell in row.split("\t")[-4:]] for row in output.text.splitlines()[1:]]
    )
    with torch.no_grad():
        torch.testing.assert_close(found, model(**encoded).logits, atol=1e-4, rtol=0)
    shutil.rmtree("classifier")
