"""`--quantize int8`, and batches that are searched side by side."""

import pytest
from train_tools import DATA, DE_EN, MULTILINGUAL, TRAINED, assert_same_translations, ckpt, refusal

GENERATE = f"generate {DATA} --path {TRAINED} {DE_EN} {MULTILINGUAL} --gen-subset valid --max-len-b 20"


def test_int8_scores_the_references_nearly_as_fp32_does():
    forced = f"{GENERATE} --beam 1 --prefix-size 20"
    exact, quantized = ckpt(forced), ckpt(f"{forced} --quantize int8")
    assert "parameters in int8" in quantized.messages
    assert quantized.lines("H") != exact.lines("H")
    for index, [(score, text)] in exact.lines("H").items():
        [(own_score, own_text)] = quantized.lines("H")[index]
        assert own_text == text and float(own_score) == pytest.approx(float(score), abs=0.1)


def test_int8_is_refused_beside_half_precision():
    assert "choose one of --quantize" in refusal(f"{GENERATE} --quantize int8 --bf16")


@pytest.mark.parametrize(
    "flags", ["", "--quantize int8", "--sampling --beam 2 --nbest 2", "--print-alignment"]
)
def test_threads_change_no_hypothesis(flags):
    command = f"{GENERATE} {flags} --batch-size 2"
    assert_same_translations(ckpt(f"{command} --threads 3"), ckpt(f"{command} --threads 1"))


def test_a_fault_in_one_of_several_searches_is_reported():
    assert "--min-len 30 exceeds" in refusal(f"{GENERATE} --threads 3 --batch-size 1 --min-len 30")
