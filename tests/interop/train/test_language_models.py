"""transformer_lm and eval-lm, beside real fairseq with its adaptive loss corrected."""

import json
import re

import pytest
from train_tools import ADAM, FIXTURES, assert_same_updates, ckpt, fairseq, load, refusal

FOLDER = FIXTURES / "lm_adaptive"
TEXT = FOLDER / "data-bin"
TRAINED = FOLDER / "checkpoint_last.pt"
SMALL = f"""train {TEXT} --task language_modeling --tokens-per-sample 64 --max-tokens 256 --log-interval 1
    --decoder-layers 2 --decoder-embed-dim 32 --decoder-ffn-embed-dim 48 --decoder-attention-heads 2
    --dropout 0 --attention-dropout 0 --activation-dropout 0 --required-batch-size-multiple 1 {ADAM}"""
ADAPTIVE = "--criterion adaptive_loss --ddp-backend legacy_ddp --adaptive-softmax-cutoff 20,60"
RUNS = {
    "post_norm_projected": """--arch transformer_lm --decoder-input-dim 16 --decoder-output-dim 16
        --share-decoder-input-output-embed --sample-break-mode complete --add-bos-token
        --max-target-positions 80""",
    "gpt_learned_positions": "--arch transformer_lm_gpt --decoder-learned-pos --sample-break-mode eos",
    "big_adaptive_softmax": f"--arch transformer_lm_big {ADAPTIVE} --adaptive-softmax-factor 2",
    "gbw_tied_tables": f"""--arch transformer_lm_gbw {ADAPTIVE} --adaptive-input --adaptive-input-cutoff 20,60
        --tie-adaptive-weights""",
    "wiki103_tied_projections": f"""--arch transformer_lm_wiki103 {ADAPTIVE} --adaptive-input-cutoff 20,60
        --adaptive-softmax-dropout 0""",
}


def eval_lm(flags="", path=TRAINED):
    return f"eval-lm {TEXT} --path {path} --gen-subset valid --max-tokens 256 {flags}"


def printed_loss(output):
    return float(re.search(r"Loss \(base 2\): ([\d.]+)", output.messages + output.text)[1])


@pytest.mark.parametrize("name", RUNS)
def test_fairseq_scores_and_resumes_our_checkpoint(name, tmp_path):
    train = f"{SMALL} {RUNS[name]}"
    ckpt(f"{train} --max-update 6 --save-dir first")
    saved = tmp_path / "first/checkpoint_last.pt"

    validate = f"validate {TEXT} --path {saved} --max-tokens 256 --task language_modeling"
    (ours,), (theirs,) = ckpt(validate).events("valid"), fairseq(validate, tmp_path).events("valid")
    assert ours["loss"] == pytest.approx(theirs["loss"], abs=1e-4)

    resume = f"{train} --restore-file {saved} --max-update 11 --no-save --disable-validation"
    assert_same_updates(ckpt(resume), fairseq(resume, tmp_path), 5)


def test_resuming_fairseqs_adaptive_model_gives_its_next_updates():
    resume = json.loads((FOLDER / "expected.json").read_text())["resume"]["command"].removeprefix("fairseq-")
    assert_same_updates(ckpt(resume, FOLDER), fairseq(resume, FOLDER), 5)


@pytest.mark.parametrize("preset", ["", "_big", "_gbw", "_wiki103", "_gpt"])
def test_presets_have_fairseqs_settings(preset, tmp_path):
    train = f"""train {TEXT} --task language_modeling --arch transformer_lm{preset} --optimizer sgd --lr 0.1
        --decoder-layers 0 --tokens-per-sample 16 --max-tokens 16 --max-update 1 --disable-validation"""
    if preset == "_wiki103":
        train += f" {ADAPTIVE} --adaptive-input-cutoff 20,60"
    ckpt(f"{train} --save-dir ours")
    fairseq(f"{train} --save-dir theirs", tmp_path)
    ours, theirs = (load(tmp_path / side / "checkpoint_last.pt") for side in ("ours", "theirs"))
    assert {name: value.shape for name, value in ours["model"].items()} == {
        name: value.shape for name, value in theirs["model"].items()
    }
    found, wanted = (
        model if isinstance(model, dict) else vars(model)
        for model in (ours["cfg"]["model"], theirs["cfg"]["model"])
    )
    for key in wanted:
        if re.fullmatch(
            "decoder_.*(dim|heads|before)|(attention_|adaptive_softmax_|)dropout|activation_fn", key
        ):
            assert found[key] == wanted[key], key


def test_eval_lm_prints_fairseqs_word_scores(tmp_path):
    command = eval_lm("--tokens-per-sample 64 --output-word-probs")
    ours, theirs = ckpt(command), fairseq(command, tmp_path)
    assert printed_loss(ours) == pytest.approx(printed_loss(theirs), abs=2e-4)
    found, wanted = (
        sorted(
            re.findall(r"(\S+) \[(-[\d.]+)\]", side.text + side.messages),
            key=lambda pair: (pair[0], float(pair[1])),
        )
        for side in (ours, theirs)
    )
    assert len(found) == 357
    assert [word for word, _ in found] == [word for word, _ in wanted]
    assert [float(score) for _, score in found] == pytest.approx(
        [float(score) for _, score in wanted], abs=1e-4
    )


def test_eval_lm_takes_the_sample_length_from_the_checkpoint():
    assert printed_loss(ckpt(eval_lm())) == printed_loss(ckpt(eval_lm("--tokens-per-sample 64")))
    assert printed_loss(ckpt(eval_lm())) != printed_loss(ckpt(eval_lm("--tokens-per-sample 16")))


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (eval_lm("--max-tokens 8"), "--max-tokens"),
        (eval_lm("--context-window 64"), "leaves nothing to score"),
        (f"generate {TEXT} --path {TRAINED} --gen-subset valid", "eval-lm"),
        (f"{SMALL} --arch transformer", "transformer_lm"),
        (f"{SMALL} --arch transformer_lm --criterion adaptive_loss", "--adaptive-softmax-cutoff"),
        (f"{SMALL} --arch transformer_lm_wiki103", "beyond the dictionary"),
        (f"{SMALL} --arch transformer_lm --adaptive-softmax-cutoff 60,20", "must rise"),
        (f"{SMALL} --arch transformer_lm_big {ADAPTIVE} --tie-adaptive-weights", "--adaptive-input"),
        (f"{SMALL} --arch transformer_lm --criterion masked_lm", "--criterion cross_entropy"),
    ],
)
def test_mistakes_are_refused_with_their_cause(command, cause):
    assert cause in refusal(command)
