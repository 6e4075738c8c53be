import filecmp
import json
import resource
import signal
import subprocess
from pathlib import Path

import pytest
import torch
from train_tools import ADAM, DATA, FIXTURES, ROOT, SMALL_RUN, assert_identical, ckpt, load, refusal, start


def saved_names():
    return {path.name for path in Path("checkpoints").iterdir()}


def model_bytes(path):
    storages = {tensor.untyped_storage() for tensor in load(path)["model"].values()}
    return sum({storage.data_ptr(): storage.nbytes() for storage in storages}.values())


@pytest.mark.parametrize("precision", ["--fp16", "--memory-efficient-fp16"])
def test_a_model_finetuned_in_fp16_is_the_size_of_the_pretrained_one(precision):
    pretrained = FIXTURES / "mt_pretrained_half/checkpoint_last.pt"
    ckpt(
        f"train {DATA} --finetune-from-model {pretrained} {ADAM} --max-tokens 400 --max-update 3 {precision}"
    )
    finetuned = load("checkpoints/checkpoint_last.pt")["model"]
    assert {tensor.dtype for tensor in finetuned.values()} == {torch.float16}
    assert finetuned.keys() == load(pretrained)["model"].keys()
    assert model_bytes("checkpoints/checkpoint_last.pt") == model_bytes(pretrained)


def test_epochs_and_intervals_are_saved_and_pruned_under_fairseqs_names():
    # An epoch has 8 updates.
    ckpt(
        f"""{SMALL_RUN} --batch-size 56 --max-tokens 9999 --max-epoch 4 --keep-last-epochs 2
        --save-interval-updates 3 --keep-interval-updates 2 --keep-interval-updates-pattern 9"""
    )
    intervals = {"checkpoint_2_9.pt", "checkpoint_3_18.pt", "checkpoint_4_27.pt"}
    intervals |= {"checkpoint_3_24.pt", "checkpoint_4_30.pt"}
    assert (
        saved_names()
        == {"checkpoint3.pt", "checkpoint4.pt", "checkpoint_best.pt", "checkpoint_last.pt"} | intervals
    )


@pytest.mark.parametrize("maximize", [False, True])
def test_the_best_checkpoints_are_those_with_the_best_scores(maximize):
    flag = "--maximize-best-checkpoint-metric" if maximize else ""
    output = ckpt(f"{SMALL_RUN} --max-epoch 5 --no-epoch-checkpoints --keep-best-checkpoints 2 {flag}")
    best = sorted((round(event["loss"], 3) for event in output.events("valid")), reverse=maximize)[:2]
    ranked = {f"checkpoint.best_loss_{score:.3f}0.pt" for score in best}
    assert saved_names() == ranked | {"checkpoint_best.pt", "checkpoint_last.pt"}
    assert load("checkpoints/checkpoint_best.pt")["extra_state"]["val_loss"] == best[0]


def test_patience_counts_validations_across_a_resume():
    train = f"{SMALL_RUN} --lr 0 --patience 3 --no-epoch-checkpoints"
    ckpt(f"{train} --max-epoch 2")
    output = ckpt(f"{train} --max-epoch 20")
    assert [event["epoch"] for event in output.events("valid")] == [3, 4]
    assert "no gain in 3 validations" in output.messages


def test_a_run_that_is_killed_while_saving_leaves_only_whole_files():
    command = f"{SMALL_RUN} --save-interval-updates 1 --disable-validation --log-interval 1"
    with start(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        while json.loads(process.stdout.readline())["num_updates"] < 7:
            pass
        process.kill()
    files = list(Path("checkpoints").glob("checkpoint*.pt"))
    assert len(files) >= 5
    assert all(load(path)["model"] for path in files)


def test_a_checkpoint_holds_the_state_of_its_update_though_training_goes_on():
    train = f"{SMALL_RUN} --encoder-ffn-embed-dim 16384 --batch-size 1 --disable-validation --store-ema"
    ckpt(f"{train} --max-update 6 --save-interval-updates 2")
    ckpt(f"{train} --max-update 4 --save-dir stopped")
    early, stopped = load("checkpoints/checkpoint_1_4.pt"), load("stopped/checkpoint_last.pt")
    for key in ("model", "last_optimizer_state"):
        assert_identical(early[key], stopped[key])
    assert_identical(early["extra_state"]["ema"], stopped["extra_state"]["ema"])
    assert filecmp.cmp("checkpoints/checkpoint_1_6.pt", "checkpoints/checkpoint_last.pt", shallow=False)


@pytest.mark.parametrize("when", ["--max-update 2", "--save-interval-updates 2 --save-interval 1000"])
def test_a_write_that_fails_stops_the_run_and_keeps_the_last_checkpoint(when):
    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))

    ckpt(f"{SMALL_RUN} --max-update 1 --disable-validation")
    with start(f"{SMALL_RUN} {when}", stderr=subprocess.PIPE, preexec_fn=limit_file_size) as process:
        messages = process.communicate(timeout=120)[1]
    assert process.returncode == 2 and "File too large" in messages.splitlines()[-1]
    assert saved_names() == {"checkpoint_last.pt"}
    assert load("checkpoints/checkpoint_last.pt")["optimizer_history"][-1]["num_updates"] == 1


def test_a_save_folder_that_cannot_be_made_is_found_before_training():
    Path("taken").touch()
    assert "taken" in refusal(f"{SMALL_RUN} --save-dir taken/run")


def test_divergence_is_an_error_that_saves_no_broken_weights():
    assert "diverged" in refusal(f"{SMALL_RUN} --lr 1e30 --max-update 50")
    assert saved_names() == set()


def test_the_first_version_of_our_formats_still_opens_and_resumes():
    folder = ROOT / "tests/fixtures/train/v1"
    recorded = json.loads((folder / "expected.json").read_text())
    output = ckpt(recorded["command"], cwd=folder)
    assert output.events("valid")[0]["loss"] == pytest.approx(recorded["valid_loss"], abs=5e-3)
    assert "with its optimizer state" in output.messages and "warning" not in output.messages
