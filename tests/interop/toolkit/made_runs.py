"""Runs in each framework's layout, made in milliseconds. test_runs.py has those that the frameworks write."""

import argparse
import json
from pathlib import Path

import torch
from disk import assert_accounts_for
from safetensors.torch import save_file
from toolkit import report


def weights(step):
    return {
        "fc.weight": torch.full((32, 16), 1 + step / 1024),
        "out.weight": torch.full((8, 32), 2 + step / 1024),
    }


def adam():
    state = {0: {"step": 1, "exp_avg": torch.ones(32, 16), "exp_avg_sq": torch.ones(32, 16)}}
    return {"state": state, "param_groups": [{"lr": 0.1, "params": [0]}]}


def save_fairseq(path, step, score, maximize=False, model=None):
    checkpoint = {
        "cfg": {
            "checkpoint": {
                "best_checkpoint_metric": "bleu" if maximize else "loss",
                "maximize_best_checkpoint_metric": maximize,
            }
        },
        "model": model or weights(step),
        "optimizer_history": [{"num_updates": step}],
        "extra_state": {"val_loss": score},
        "last_optimizer_state": adam(),
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    torch.save(checkpoint, path)
    return path


def save_trainer(path, step, score, maximize=False, best=None, log=({"step": 0, "loss": 9.0},)):
    path.mkdir(parents=True)
    save_file(weights(step), path / "model.safetensors")
    torch.save(adam(), path / "optimizer.pt")
    torch.save({"last_epoch": step}, path / "scheduler.pt")
    torch.save(
        argparse.Namespace(metric_for_best_model="f1", greater_is_better=maximize), path / "training_args.bin"
    )
    (path / "config.json").write_text('{"model_type": "bert"}')
    history = [*log, *([] if score is None else [{"step": step, "eval_f1": score}])]
    state = {"global_step": step, "log_history": history, "best_model_checkpoint": best and f"/moved/{best}"}
    (path / "trainer_state.json").write_text(json.dumps(state))
    return path


def save_by_hand(path, step, **values):
    path.parent.mkdir(parents=True, exist_ok=True)
    torch.save({"model": weights(step), "optimizer": adam(), "step": step, **values}, path)
    return path


def fairseq_run(folder, scores):
    return [
        save_fairseq(folder / f"checkpoint{epoch}.pt", 10 * epoch, score)
        for epoch, score in enumerate(scores, 1)
    ]


def usage_of(*paths, flags=()):
    found = report("du", *paths, *flags)
    assert_accounts_for(found, *paths)
    return found


def names(paths):
    return sorted(Path(path).name for path in paths)


def by_name(found):
    return {Path(each["path"]).name: each for each in found["checkpoints"]}


def flip_a_weight(path, step):
    """Damage that only a checksum shows."""
    data = bytearray(path.read_bytes())
    data[data.index(weights(step)["fc.weight"].numpy().tobytes())] ^= 1
    path.write_bytes(data)
