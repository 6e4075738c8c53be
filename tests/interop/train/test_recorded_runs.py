"""Checkpoints that fairseq wrote, against what fairseq then computed from them."""

import json

import pytest
from train_tools import FIXTURES, ckpt, refusal

TRANSLATION = sorted(path.name for pattern in ("mt_*", "multi_*") for path in FIXTURES.glob(pattern))
ROBERTA = ["roberta_mlm", "roberta_cls", "roberta_race"]
ADAPTIVE = ["lm_adaptive", "lm_old_gbw"]


def expected(name):
    return json.loads((FIXTURES / name / "expected.json").read_text())


def replay(name, recorded, flags=""):
    return ckpt(f"{recorded['command'].removeprefix('fairseq-')} {flags}", cwd=FIXTURES / name)


def test_all_nine_translation_fixtures_are_found():
    assert len(TRANSLATION) == 9


@pytest.mark.parametrize("name", [*TRANSLATION, *ROBERTA, "fconv_wp"])
def test_validate_gives_fairseqs_loss(name):
    recorded = expected(name)["valid"]
    (found,) = replay(name, recorded).events("valid")
    for key in recorded.keys() - {"command"}:
        assert found[key] == pytest.approx(recorded[key], abs=1e-4), key


@pytest.mark.parametrize("name", ADAPTIVE)
def test_eval_lm_gives_fairseqs_loss_with_and_without_context(name):
    for recorded in expected(name)["eval_lm"]:
        (found,) = replay(name, recorded, "--log-format json").events("valid")
        for key in ("loss", "ppl", "tokens"):
            assert found[key] == pytest.approx(recorded[key], abs=1e-4), key


@pytest.mark.parametrize("name", ADAPTIVE)
def test_validate_counts_the_words_that_fairseqs_adaptive_loss_skips(name):
    (found,) = replay(name, expected(name)["valid"]).events("valid")
    assert found["loss"] == pytest.approx(expected(name)["eval_lm"][0]["loss"], abs=1e-4)


@pytest.mark.parametrize("name", TRANSLATION)
def test_generate_gives_fairseqs_hypotheses_and_bleu(name):
    for recorded in expected(name)["generate"]:
        output = replay(name, recorded)
        assert output.text.splitlines()[-1].endswith(recorded["bleu"])
        for sentence in recorded["sentences"]:
            hypotheses = output.lines("H")[sentence["id"]]
            assert output.lines("S")[sentence["id"]] == [[sentence["source"]]]
            assert [text for _, text in hypotheses] == [each["text"] for each in sentence["hypos"]]
            assert [float(score) for score, _ in hypotheses] == pytest.approx(
                [each["score"] for each in sentence["hypos"]], abs=1e-4
            )


@pytest.mark.parametrize(
    ("name", "tolerance"),
    [
        ("mt_fp32", 1e-3),
        ("fconv_wp", 1e-3),
        ("mt_ema", 1e-3),
        ("multi_shards", 1e-3),
        ("mt_fp16", 1e-2),
        ("mt_mefp16", 1e-2),
    ]
    + [(name, 1e-3) for name in ROBERTA],
)
def test_resuming_gives_the_five_recorded_updates(name, tolerance):
    recorded = expected(name)["resume"]
    updates = replay(name, recorded).events("update")
    assert len(updates) == 5
    for found, wanted in zip(updates, recorded["updates"], strict=True):
        for key in wanted.keys() - {"lr_used", "batch_ids"}:
            assert found[key] == pytest.approx(wanted[key], abs=tolerance), key
    next_rates = [update["lr_used"] for update in recorded["updates"][1:]]
    assert [update["lr"] for update in updates[:-1]] == pytest.approx(next_rates)


@pytest.mark.parametrize("kernels", ["plain", "cuda"])
def test_the_path_of_a_gpu_gives_the_recorded_updates_and_hypotheses(kernels, monkeypatch):
    monkeypatch.setenv("CKPT_KERNELS", kernels)
    test_resuming_gives_the_five_recorded_updates("mt_fp32", 1e-3)
    test_resuming_gives_the_five_recorded_updates("mt_fp16", 1e-2)
    test_generate_gives_fairseqs_hypotheses_and_bleu("mt_fp32")


def test_unknown_kernels_are_refused(monkeypatch):
    monkeypatch.setenv("CKPT_KERNELS", "fast")
    command = expected("mt_fp32")["valid"]["command"].removeprefix("fairseq-")
    assert "CKPT_KERNELS must be" in refusal(command, cwd=FIXTURES / "mt_fp32")
