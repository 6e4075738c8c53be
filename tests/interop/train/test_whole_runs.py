"""`du` and `clean` on the runs that real fairseq and ckpt write, which both then resume."""

import json
import shutil
from pathlib import Path

import pytest
from disk import assert_accounts_for, du
from train_tools import SMALL_RUN, assert_identical, ckpt, fairseq, load, toolkit


def model_in(path):
    """Without the buffers that fairseq leaves uninitialised."""
    return {name: value for name, value in load(path)["model"].items() if "_float_tensor" not in name}


@pytest.mark.parametrize("train", [fairseq, ckpt])
def test_a_cleaned_run_resumes_as_if_nothing_had_gone(train, tmp_path):
    # By the highest loss, so that the best is not the last.
    command = f"{SMALL_RUN} --maximize-best-checkpoint-metric --save-interval-updates 2 --log-format json"
    train(f"{command} --save-dir run --max-update 8", tmp_path)
    folder = tmp_path / "run"
    shutil.copytree(folder, tmp_path / "untouched")

    found = json.loads(toolkit("du", folder, "--json"))
    assert_accounts_for(found, folder)
    (run,) = found["runs"]
    assert (Path(run["best"]).name, Path(run["last"]).name) == ("checkpoint_best.pt", "checkpoint_last.pt")
    best = load(folder / "checkpoint_last.pt")["extra_state"]["best"]
    for each in found["checkpoints"]:
        saved = load(each["path"])
        assert each["step"] == saved["optimizer_history"][-1]["num_updates"]
        assert each["metric"] == {"name": "loss", "value": saved["extra_state"]["val_loss"]}
        assert each["best"] == (each["metric"]["value"] == best) == (each["step"] == 2)
    files = [path.read_bytes() for path in folder.iterdir()]
    assert found["reclaimable_by"]["linking"] == sum(map(len, files)) - sum(map(len, set(files))) > 0

    for flags, removed, stripped in [(["--strip"], 0, 4), ([], 2, 0)]:
        before = du(folder)
        done = json.loads(toolkit("clean", folder, *flags, "--yes", "--json"))
        assert (len(done["removed"]), len(done["stripped"])) == (removed, stripped)
        assert before - du(folder) == done["freed_bytes"]
    assert_identical(model_in(folder / "checkpoint_best.pt"), model_in("untouched/checkpoint_best.pt"))
    for name in ("run", "untouched"):
        train(f"{command} --save-dir {name} --max-update 10", tmp_path)
    resumed = load(folder / "checkpoint_last.pt")
    assert resumed["optimizer_history"][-1]["num_updates"] == 10
    assert_identical(model_in(folder / "checkpoint_last.pt"), model_in("untouched/checkpoint_last.pt"))
