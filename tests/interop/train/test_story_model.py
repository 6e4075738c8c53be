"""fconv_self_att, against fairseq itself. test_recorded_runs.py replays its fixture."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import torch
from train_tools import (
    BIN,
    FIXTURES,
    ONE_THREAD,
    ROOT,
    TRAINED,
    assert_identical,
    assert_same_translations,
    ckpt,
    edited,
    fairseq,
    load,
    refusal,
)

RECORDED = FIXTURES / "fconv_wp"
DATA = RECORDED / "data-bin"
PRETRAINED = RECORDED / "checkpoint_last.pt"
EXPECTED = json.loads((RECORDED / "expected.json").read_text())
LAST = "checkpoints/checkpoint_last.pt"

TRAIN = f"""train {DATA} -s wp_source -t wp_target --arch fconv_self_att --encoder-embed-dim 12
    --decoder-embed-dim 12 --decoder-out-embed-dim 16 --encoder-layers '[(8, 3)]'
    --decoder-layers '[(8, 4)] * 2' --dropout 0 --optimizer nag --lr 0.25 --clip-norm 0.1 --weight-decay 0.001
    --max-tokens 400 --log-interval 1 --lr-scheduler reduce_lr_on_plateau --no-epoch-checkpoints"""
VALIDATE = f"validate {DATA} --task translation --max-tokens 200"
GENERATE = f"generate {DATA} --gen-subset valid --beam 3 --max-len-b 12"
FUSE = f"--pretrained True --pretrained-checkpoint {PRETRAINED}"
GATED = "--self-attention True --project-input True --gated-attention True"
# Its activations outweigh the program.
DEEP = f"""{TRAIN} {GATED} --downsample True --multihead-self-attention-nheads 4 --encoder-embed-dim 64
    --decoder-embed-dim 64 --decoder-layers '[(64, 4)] * 6' --max-tokens 4000 --max-update 2 --no-save
    --disable-validation --log-format json"""

VARIANTS = {
    # Wide and long enough for convolutions in tiles.
    "downsampled": f"""{GATED} --downsample True --multihead-self-attention-nheads 3
        --decoder-layers '[(64, 4), (16, 3)]' --multihead-attention-nheads 2 --max-tokens 500""",
    "unprojected_heads_and_encoder_attention": """--self-attention '[False, True]' --encoder-attention True
        --multihead-self-attention-nheads 4 --encoder-attention-nheads 2 --multihead-attention-nheads 3
        --decoder-attention '[True] + [False] * 1' --encoder-layers '[(8, 4), (12, 1)]'""",
    "ungated_with_stories_padded_on_the_left": """--self-attention True --project-input True --downsample True
        --multihead-self-attention-nheads 2 --left-pad-target""",
    "too_few_positions_for_some_samples": f"""{GATED} --multihead-self-attention-nheads 2
        --max-target-positions 11 --skip-invalid-size-inputs-valid-test""",
    "fused": FUSE,
    "fused_fp16": f"{FUSE} --fp16 --fp16-init-scale 4",
}


def loss_of(path, flags=""):
    return ckpt(f"{VALIDATE} --path {path} {flags}").events("valid")[0]["loss"]


@pytest.mark.parametrize("name", VARIANTS)
def test_fairseq_computes_the_same_from_our_checkpoint(name, tmp_path):
    train = f"{TRAIN} {VARIANTS[name]}"
    ckpt(f"{train} --max-update 9")

    task = " ".join(re.findall(r"--left-pad-\w+|--skip-invalid\S+", train))
    theirs = fairseq(f"{VALIDATE} --path {LAST} {task}", tmp_path).events("valid")
    assert loss_of(LAST, task) == pytest.approx(theirs[0]["loss"], abs=1e-4)
    generate = f"{GENERATE} --path {LAST} {task}"
    alone = ckpt(f"{generate} --batch-size 1")
    assert_same_translations(alone, fairseq(f"{generate} --batch-size 1", tmp_path))
    batched = ckpt(generate).lines("H")  # in fairseq, a batch's padding would change the stories
    for index, ((score, story),) in alone.lines("H").items():
        assert batched[index][0][1] == story
        assert float(batched[index][0][0]) == pytest.approx(float(score), abs=1e-4)

    resume = f"{train} --restore-file {LAST} --max-update 15"
    our_updates = ckpt(f"{resume} --save-dir ours").events("update")
    their_updates = fairseq(f"{resume} --save-dir theirs", tmp_path).events("update")
    assert len(our_updates) == 6
    tolerance = 5e-2 if "fp16" in name else 1e-3
    for ours, theirs in zip(our_updates, their_updates, strict=True):
        for key in ("num_updates", "wpb", "bsz", "loss", "gnorm"):
            assert ours[key] == pytest.approx(theirs[key], abs=tolerance), key

    ours, theirs = (load(f"{side}/checkpoint_last.pt") for side in ("ours", "theirs"))
    close = {"atol": tolerance / 10, "rtol": 0, "check_dtype": False}
    torch.testing.assert_close(dict(ours["model"]), dict(theirs["model"]), **close)
    torch.testing.assert_close(*(side["last_optimizer_state"]["state"] for side in (ours, theirs)), **close)

    # The other direction.
    again = f"{train} --max-update 16 --no-save --restore-file"
    ours, theirs = (
        ckpt(f"{again} {side}/checkpoint_last.pt").events("update") for side in ("ours", "theirs")
    )
    assert ours[0]["loss"] == pytest.approx(theirs[0]["loss"], abs=tolerance)


@pytest.mark.parametrize("name", ["downsampled", "unprojected_heads_and_encoder_attention", "fused"])
def test_recomputing_layers_changes_no_gradient(name):
    train = f"{TRAIN} {VARIANTS[name]} --dropout 0.3 --max-update 3 --disable-validation"
    ckpt(f"{train} --save-dir kept")
    ckpt(f"{train} --save-dir recomputed --checkpoint-activations")
    kept, recomputed = (load(f"{side}/checkpoint_last.pt") for side in ("kept", "recomputed"))
    # NAG's buffers are sums of the gradients.
    momenta = (side["last_optimizer_state"]["state"] for side in (kept, recomputed))
    torch.testing.assert_close(*momenta, atol=1e-7, rtol=1e-5)


@pytest.mark.parametrize("flags", ["", "--checkpoint-activations"])
def test_the_plan_foresees_the_memory(flags):
    train = f"{DEEP} {flags}"
    (plan,) = ckpt(f"{train} --dry-run").events("plan")
    assert plan["memory_bytes"] == pytest.approx(ckpt(train).records[-1]["resident_bytes"], rel=0.2)


def test_the_parts_of_a_batch_keep_the_padding_that_attention_reads():
    train = f"{DEEP} --left-pad-target --max-update 1"
    (smallest,) = ckpt(f"{train} --batch-size 1 --dry-run").events("plan")
    cut = f"{train} --memory-budget {smallest['memory_bytes'] + (64 << 20)}"
    assert ckpt(f"{cut} --dry-run").events("plan")[0]["batch_parts"] > 2
    (found,), (expected,) = (ckpt(command).events("update") for command in (cut, train))
    for key in ("loss", "gnorm"):
        assert found[key] == pytest.approx(expected[key], rel=1e-5), key


def test_first_weights_have_fairseqs_distributions(tmp_path):
    train = f"""{TRAIN} {VARIANTS["downsampled"]} {FUSE} --encoder-embed-dim 48 --decoder-embed-dim 48
        --encoder-layers '[(32, 3), (48, 2)]' --dropout 0.5 --lr 1e-12 --max-update 1 --disable-validation"""
    ckpt(f"{train} --save-dir ours")
    fairseq(f"{train} --save-dir theirs", tmp_path)
    ours, theirs = (load(f"{side}/checkpoint_last.pt")["model"] for side in ("ours", "theirs"))
    assert ours.keys() == theirs.keys()
    for name, expected in theirs.items():
        if "pretrained" in name:
            assert torch.equal(ours[name], expected), name
        elif name.endswith("weight_g"):
            torch.testing.assert_close(ours[name], ours[name[:-1] + "v"].norm(dim=1, keepdim=True))
        else:
            sizes = [float(side[name].square().mean().sqrt()) for side in (ours, theirs)]
            assert sizes[0] == pytest.approx(sizes[1], rel=4 / expected.numel() ** 0.5, abs=1e-6), name


def test_a_fused_model_keeps_the_pretrained_weights_and_outlives_their_file():
    shutil.copy(PRETRAINED, "first.pt")
    train = f"{TRAIN} --pretrained True --pretrained-checkpoint first.pt --dropout 0.2"
    ckpt(f"{train} --max-update 6 --save-dir unbroken")
    ckpt(f"{train} --max-update 3")
    before = loss_of(LAST), ckpt(f"{GENERATE} --path {LAST}").text
    Path("first.pt").unlink()
    assert (loss_of(LAST), ckpt(f"{GENERATE} --path {LAST}").text) == before

    ckpt(f"{train} --max-update 6")
    fused = load(LAST)["model"]
    assert_identical(fused, load("unbroken/checkpoint_last.pt")["model"])
    for name, values in load(PRETRAINED)["model"].items():
        side, rest = name.split(".", 1)
        place = "encoder.pretrained" if side == "encoder" else "decoder.pretrained_decoder"
        assert torch.equal(fused[f"{place}.{rest}"], values), name


def test_fairseqs_fused_model_needs_the_pretrained_settings():
    def as_fairseq_writes_it(checkpoint):
        for settings in (vars(checkpoint["cfg"][group]) for group in ("model", "task")):
            for key in [key for key in settings if key.startswith("fused_with_")]:
                del settings[key]
            settings["pretrained_checkpoint"] = "first.pt"

    ckpt(f"{TRAIN} {FUSE} --max-update 1")
    Path("released").mkdir()
    path = edited(LAST, "released/fused.pt", as_fairseq_writes_it)
    assert "released/fused.pt: it was fused with 'first.pt'" in refusal(f"{VALIDATE} --path {path}")
    assert loss_of(path, f"""--model-overrides "{{'pretrained_checkpoint': '{PRETRAINED}'}}" """) == loss_of(
        LAST
    )
    shutil.copy(PRETRAINED, "released/first.pt")
    assert loss_of(path) == loss_of(LAST)
    assert "it is a fused model itself" in refusal(
        f"{TRAIN} {FUSE} --pretrained-checkpoint {LAST} --save-dir new"
    )


@pytest.mark.parametrize("precision", ["--fp16", "--bf16"])
def test_half_precision_stays_near_fp32(precision):
    assert loss_of(PRETRAINED, precision) == pytest.approx(EXPECTED["valid"]["loss"], abs=0.02)
    assert ckpt(f"{GENERATE} --path {PRETRAINED} {precision}").lines("H")
    train = f"{TRAIN} {VARIANTS['downsampled']} --max-update 3 --no-save --fp16-init-scale 4"
    for half, full in zip(
        *(ckpt(f"{train} {flag}").events("update") for flag in (precision, "")), strict=True
    ):
        for key in ("loss", "gnorm"):
            assert half[key] == pytest.approx(full[key], rel=0.05)


def test_lengths_stop_two_short_of_the_tables_of_positions():
    generate = f"generate {DATA} --path {PRETRAINED} --input - --beam 1 --max-len-b 500 --min-len 61"
    ((_, story),) = ckpt(generate, stdin="p1 " * 61).lines("H")[0]
    assert len(story.split()) == 61
    assert "has 63 tokens" in ckpt(generate, stdin="p1 " * 62, status=2).messages
    assert ckpt(f"{generate} --truncate-source", stdin="p1 " * 99).lines("H")[0][0][1] == story


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--decoder-layers 6", "--decoder-layers: expected a list of layers"),
        ("--encoder-layers '[(8, 3, 1)]'", "--encoder-layers: a layer is (channels, kernel width)"),
        ("--encoder-layers '[(0, 3)]'", "a layer has 1 to"),
        ("--self-attention yes", "--self-attention: expected a count, True, False, [ or ( at character 1"),
        ("--self-attention '[True]'", "--self-attention: it has 1 value for 2 layers"),
        ("--decoder-attention '[True] * 3'", "--decoder-attention: it has 3 values for 2 layers"),
        ("--decoder-attention False", "the prompt is never read"),
        ("--encoder-embed-dim 8", "must be equal"),
        ("--multihead-attention-nheads 5", "5 does not divide --decoder-embed-dim 12"),
        (
            "--self-attention True --downsample True --multihead-self-attention-nheads 2",
            "needs --project-input",
        ),
        ("--max-target-positions 2", "at least 3"),
        ("--encoder-ffn-embed-dim 8", "does not apply here"),
        ("--pretrained True", "needs --pretrained-checkpoint"),
        (f"{FUSE} --pretrained-checkpoint gone.pt", "gone.pt: there is no such file"),
        (f"{FUSE} --pretrained-checkpoint {TRAINED}", f"{TRAINED}: only an fconv_self_att model"),
        (f"{FUSE} --decoder-out-embed-dim 8", "has --decoder-out-embed-dim 16"),
    ],
)
def test_a_model_that_cannot_run_is_refused_with_the_cause(flags, cause):
    assert cause in refusal(f"{TRAIN} --dry-run {flags}")


def test_fusion_refuses_another_dictionary():
    shutil.copytree(DATA, "data", copy_function=shutil.copyfile)
    with Path("data/dict.wp_target.txt").open("a") as dictionary:
        dictionary.write("extra 1\n")
    assert "Fusion needs the dictionaries" in refusal(f"{TRAIN.replace(str(DATA), 'data')} {FUSE} --dry-run")


def test_flags_without_effect_are_reported():
    flags = "--gated-attention True --pretrained-checkpoint first.pt --project-input '[False, False]'"
    messages = ckpt(f"{TRAIN} --dry-run {flags}").messages
    assert "--gated-attention has no effect without --self-attention" in messages
    assert "--pretrained-checkpoint has no effect without --pretrained True" in messages
    assert "a list means True" in messages


def test_the_recipe_learns_to_follow_a_prompt(tmp_path):
    recipe = [ROOT / "samples/stories/run.sh", BIN / "ckpt", tmp_path]
    result = subprocess.run(recipe, env=os.environ | ONE_THREAD, capture_output=True, encoding="utf-8")
    assert result.returncode == 0, result.stderr
    prompts, stories = (re.findall(rf"^{letter}-\d+\t(.*)", result.stdout, re.MULTILINE) for letter in "SD")
    kept = [set(prompt.split()) <= set(story.split()) for prompt, story in zip(prompts, stories, strict=True)]
    assert len(kept) == 20 and sum(kept) >= 16
