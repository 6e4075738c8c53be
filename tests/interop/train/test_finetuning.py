"""--freeze and --reinit, and what the trainer says of values that are not finite."""

from pathlib import Path

import pytest
import torch
from train_tools import (
    ADAM,
    DATA,
    DE_EN,
    SMALL_RUN,
    TRAINED,
    assert_identical,
    ckpt,
    edited,
    fairseq,
    load,
    refusal,
)

FINETUNE = f"train {DATA} {DE_EN} {ADAM} --max-tokens 400 --disable-validation --finetune-from-model"
LAST = "checkpoints/checkpoint_last.pt"


def changed(before, after):
    before, after = load(before)["model"], load(after)["model"]
    return {
        name for name in after if "_float_tensor" not in name and not torch.equal(before[name], after[name])
    }


@pytest.mark.parametrize("flags", ["", "--checkpoint-activations", "--bf16"])
def test_frozen_parameters_keep_their_values_and_have_no_optimizer_state(flags):
    def round_to_bf16(checkpoint):
        checkpoint["model"] = {name: value.bfloat16().float() for name, value in checkpoint["model"].items()}

    edited(TRAINED, "start.pt", round_to_bf16)
    run = f"{FINETUNE} start.pt --max-update 3 {flags}"
    ckpt(f"{run} --save-dir whole")
    ckpt(f"{run} --freeze '*embed_tokens*' --freeze 'encoder.layers.0.*,*.fc2.bias'")

    def is_frozen(name):
        return name.startswith("encoder.layers.0.") or name.endswith("fc2.bias") or "embed_tokens" in name

    moved = changed("start.pt", LAST)
    assert not any(map(is_frozen, moved))
    assert {"encoder.layers.1.fc1.weight", "decoder.layers.0.fc1.weight"} <= moved
    whole, part = (load(path)["last_optimizer_state"]["state"] for path in ("whole/checkpoint_last.pt", LAST))
    assert len(whole) - len(part) == len(load(LAST)["last_optimizer_state"]["ckpt"]["frozen"]) > 16
    assert Path(LAST).stat().st_size < 0.9 * Path("whole/checkpoint_last.pt").stat().st_size


def test_a_frozen_run_resumes_exactly_and_fairseq_loads_it():
    ckpt(f"{SMALL_RUN} --max-update 1 --disable-validation --save-dir start")
    run = f"{FINETUNE} start/checkpoint_last.pt"
    flags = "--freeze 'encoder.layers.*' --reinit 'decoder.layers.1.*'"
    ckpt(f"{run} {flags} --max-update 4 --save-dir unbroken")
    ckpt(f"{run} {flags} --max-update 2")
    assert "--reset-optimizer" in refusal(f"{run} --freeze 'decoder.layers.*' --max-update 3")
    assert "--reinit has no effect" in ckpt(f"{run} {flags} --max-update 3").messages
    assert "stay frozen" in ckpt(f"{run} --max-update 4").messages
    assert_identical(load(LAST)["model"], load("unbroken/checkpoint_last.pt")["model"])
    validate = f"validate {DATA} --path {LAST} --max-tokens 400 --task translation"
    ours = ckpt(f"{validate} --log-format json").events("valid")[0]["loss"]
    assert fairseq(validate, Path.cwd()).events("valid")[0]["loss"] == pytest.approx(ours, abs=1e-4)


def test_reinit_ignores_what_the_starting_weights_hold_or_lack():
    def spoil(checkpoint):
        checkpoint["model"]["decoder.layers.1.fc1.weight"] = torch.full([3], torch.nan)
        del checkpoint["model"]["decoder.layers.1.fc2.weight"]

    edited(TRAINED, "start.pt", spoil)
    ckpt(
        f"{FINETUNE} start.pt --reinit 'decoder.layers.1.fc?.weight' --lr 0 --warmup-init-lr 0 --max-update 1"
    )
    assert changed(TRAINED, LAST) == {"decoder.layers.1.fc1.weight", "decoder.layers.1.fc2.weight"}
    assert 0.05 < load(LAST)["model"]["decoder.layers.1.fc1.weight"].std() < 1


def test_a_glob_that_cannot_be_honoured_is_refused():
    run = f"{FINETUNE} {TRAINED} --max-update 1"
    assert "matches no parameter" in refusal(f"{run} --freeze encoder")
    assert "matches no parameter" in refusal(f"{run} --reinit 'head.*'")
    assert "no parameter to train" in refusal(f"{run} --freeze '*'")


@pytest.mark.parametrize(("value", "blame"), [(torch.nan, "NaN"), (3e30, "starting weights")])
def test_bad_starting_weights_are_blamed_by_name(value, blame):
    edited(TRAINED, "start.pt", lambda c: c["model"]["decoder.layers.0.fc1.weight"][3].fill_(value))
    message = refusal(f"{FINETUNE} start.pt --max-update 2")
    assert "start.pt" in message and "decoder.layers.0.fc1.weight" in message and blame in message


def test_a_nan_in_a_moment_is_traced_to_its_parameter():
    ckpt(f"{SMALL_RUN} --max-update 1")
    edited(LAST, LAST, lambda c: c["last_optimizer_state"]["state"][1]["exp_avg_sq"][0].fill_(torch.nan))
    assert "exp_avg_sq of encoder.layers.0.self_attn.k_proj.weight" in refusal(f"{SMALL_RUN} --max-update 2")


def test_divergence_names_the_update_and_the_batch():
    message = refusal(f"{SMALL_RUN} --lr 1e30 --warmup-init-lr 1e30 --max-update 50")
    assert "diverged at update 2, on batch 2 of epoch 1 (samples " in message and "has a value of" in message
