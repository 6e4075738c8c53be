import json
import signal
import subprocess

import pytest
import torch
from train_tools import (
    ADAM,
    DATA,
    FIXTURES,
    MULTILINGUAL,
    SMALL_MODEL,
    SMALL_RUN,
    TRAINED,
    assert_identical,
    ckpt,
    edited,
    load,
    refusal,
    start,
)

NOISE = """--dropout 0.2 --attention-dropout 0.1 --activation-dropout 0.1 --encoder-layerdrop 0.3
    --decoder-layerdrop 0.3 --no-epoch-checkpoints"""
SHARDS = f"{FIXTURES}/multi_shards/data-bin:{FIXTURES}/multi_shards/data-bin1"
LAST = "checkpoints/checkpoint_last.pt"

RUNS = {
    "fp32": f"{SMALL_RUN} --update-freq 2 --store-ema --ema-decay 0.9",
    "fp16_with_overflows": f"{SMALL_RUN} --fp16 --fp16-init-scale 4096 --fp16-scale-window 3 --store-ema",
    "memory_efficient_fp16": f"{SMALL_RUN} --memory-efficient-fp16 --store-ema --ema-fp32",
    "bf16": f"{SMALL_RUN} --bf16 --share-all-embeddings",
    "memory_efficient_bf16": f"{SMALL_RUN} --memory-efficient-bf16",
    "nag_plateau": f"""train {DATA} -s de -t en {SMALL_MODEL} --max-tokens 800 --lr 0.05
        --lr-scheduler reduce_lr_on_plateau --lr-patience 1 --lr-threshold 0.5""",
    "sampled_shards": f"""train {SHARDS} {MULTILINGUAL} --sampling-method temperature {SMALL_MODEL} {ADAM}
        --max-tokens 1000""",
    "streamed_shards": f"""train {SHARDS} {MULTILINGUAL} --sampling-method temperature {SMALL_MODEL} {ADAM}
        --max-tokens 2000 --streaming""",
}


def assert_same_run(left, right):
    left, right = load(f"{left}/checkpoint_last.pt"), load(f"{right}/checkpoint_last.pt")
    for key in ("model", "last_optimizer_state", "optimizer_history"):
        assert_identical(left[key], right[key], key)
    for key in ("train_iterator", "ema", "ema_fp32_params"):
        assert_identical(left["extra_state"].get(key), right["extra_state"].get(key), key)


@pytest.mark.parametrize("name", RUNS)
def test_stopping_and_resuming_ends_in_the_same_bits(name):
    train = f"{RUNS[name]} {NOISE}"
    unbroken = ckpt(f"{train} --max-update 35 --save-dir unbroken")
    for limit in ("--max-update 3", "--max-epoch 2", "--max-update 27", "--max-update 35"):
        ckpt(f"{train} {limit} --save-dir broken")
    assert_same_run("unbroken", "broken")
    assert ("overflowed" in unbroken.messages) or "overflows" not in name
    assert unbroken.events("epoch")[-1]["lr"] < 0.05


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT, signal.SIGUSR1])
def test_a_signal_saves_a_checkpoint_from_which_the_run_goes_on_exactly(stop):
    train = f"{SMALL_RUN} {NOISE} --log-interval 1"
    with start(f"{train} --save-interval 1000 --save-dir broken", stdout=subprocess.PIPE) as process:
        assert json.loads(process.stdout.readline())["event"] == "update"
        process.send_signal(stop)
        process.communicate(timeout=60)
    assert process.returncode == 128 + stop

    updates = load("broken/checkpoint_last.pt")["optimizer_history"][-1]["num_updates"]
    for folder in ("broken", "unbroken"):
        ckpt(f"{train} --max-update {updates + 5} --save-dir {folder}")
    assert_same_run("unbroken", "broken")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("", "--fp16"),
        ("--fp16", ""),
        ("--fp16", "--memory-efficient-fp16"),
        ("--memory-efficient-fp16", "--fp16"),
        ("--bf16", "--fp16 --fp16-no-flatten-grads"),
    ],
)
def test_optimizer_state_converts_between_precisions(before, after):
    def second_moments(path):
        state = load(path)["last_optimizer_state"]["state"].values()
        return {entry["step"] for entry in state}, torch.cat(
            [entry["exp_avg_sq"].flatten() for entry in state]
        )

    ckpt(f"{SMALL_RUN} {before} --max-update 6 --save-dir first")
    scale = "--fp16-init-scale 4"
    ckpt(f"{SMALL_RUN} {after} {scale} --max-update 7 --restore-file first/checkpoint_last.pt")
    (_, old), (steps, new) = second_moments("first/checkpoint_last.pt"), second_moments(LAST)
    assert steps == {7}
    # One more update keeps 99.9% of each element, and adds to it.
    assert (new >= 0.9989 * old).all()
    assert new.sum() < 2 * old.sum()


def test_adam_state_is_refused_as_nag_whatever_its_precision():
    for name in ("mt_fp32", "mt_fp16"):
        error = refusal(f"train {DATA} --restore-file {FIXTURES}/{name}/checkpoint_last.pt --max-tokens 400")
        assert "state of adam" in error and "uses nag" in error and "--reset-optimizer" in error


def test_weights_edited_after_saving_win_over_their_master_copies():
    ckpt(f"{SMALL_RUN} --fp16 --max-update 3")
    edited(LAST, LAST, lambda saved: saved["model"]["encoder.layers.0.fc1.bias"].fill_(2))
    assert "1 weight tensor changed" in ckpt(f"{SMALL_RUN} --fp16 --max-update 4").messages
    assert load(LAST)["model"]["encoder.layers.0.fc1.bias"].mean() == pytest.approx(2, abs=0.02)


@pytest.mark.parametrize(
    ("flags", "epoch", "update"),
    [
        ("--restore-file {}", 17, 321),
        ("--continue-once {}", 17, 321),
        ("--restore-file {} --reset-dataloader", 1, 321),
        ("--restore-file {} --reset-optimizer", 17, 1),
        ("--finetune-from-model {}", 1, 1),
    ],
)
def test_each_way_of_restoring_takes_its_part_of_the_checkpoint(flags, epoch, update):
    train = f"train {DATA} {ADAM} --max-tokens 400 --log-interval 1 --no-save --max-update {update}"
    (first,) = ckpt(f"{train} {flags.format(TRAINED)}").events("update")
    assert (first["epoch"], first["num_updates"]) == (epoch, update)
    assert first["loss"] < 3.5


def test_a_relaunched_finetune_resumes_its_own_checkpoint():
    finetune = f"train {DATA} {ADAM} --max-tokens 400 --log-interval 1 --finetune-from-model {TRAINED}"
    ckpt(f"{finetune} --max-update 2")
    assert [each["num_updates"] for each in ckpt(f"{finetune} --max-update 3").events("update")] == [3]
    assert "nothing was trained" in ckpt(f"{finetune} --max-update 3").messages


def test_a_checkpoint_without_optimizer_state_says_that_the_warm_up_restarts():
    ckpt(f"{SMALL_RUN} --max-update 3 --no-save-optimizer-state")
    assert "last_optimizer_state" not in load(LAST)
    assert "warm-up start afresh" in ckpt(f"{SMALL_RUN} --max-update 3").messages


def test_an_average_is_complete_even_if_it_starts_from_a_checkpoint_without_one():
    ckpt(f"train {DATA} {ADAM} --max-tokens 400 --restore-file {TRAINED} --max-update 322 --store-ema")
    average, started = load(LAST)["extra_state"]["ema"], load(TRAINED)["model"]
    assert average.keys() == started.keys()
    assert average["decoder.version"] == 3
    torch.testing.assert_close(
        average["decoder.layer_norm.weight"], started["decoder.layer_norm.weight"], atol=1e-4, rtol=0
    )


def test_a_model_from_before_final_norms_is_run_and_saved_without_them():
    def make_old(saved):
        for side in ("encoder", "decoder"):
            for name in ("version", "layer_norm.weight", "layer_norm.bias"):
                del saved["model"][f"{side}.{name}"]

    old = edited(TRAINED, "old.pt", make_old)
    ckpt(f"train {DATA} {ADAM} --max-tokens 400 --finetune-from-model {old} --max-update 1")
    assert load(LAST)["model"]["decoder.version"] == 1
    assert "decoder.layer_norm.weight" not in load(LAST)["model"]
