"""Runs fairseq's own commands in this process, which saves importing it for each."""

import contextlib
import io
import json
import os
import shlex
import sys
from unittest import mock

import torch
from fairseq import checkpoint_utils
from fairseq.logging import meters, metrics, progress_bar
from fairseq_cli import generate, train, validate
from toolkit import FAIRSEQ


def expected(name):
    return json.loads((FAIRSEQ / name / "expected.json").read_text())


@contextlib.contextmanager
def trusting(weights_only=False):
    """fairseq calls torch.load with its default, which refuses a Namespace."""
    with mock.patch.dict(os.environ, {} if weights_only else {"TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD": "1"}):
        yield


def run_command(program, name, command, checkpoint, weights_only=False):
    """Returns the statistics that it logged, unrounded, and what it printed."""
    replacements = {"checkpoint_last.pt": str(checkpoint), "data-bin": str(FAIRSEQ / name / "data-bin")}
    arguments = [replacements.get(word, word) for word in shlex.split(command)]
    logged, printed = [], io.StringIO()
    metrics.reset()
    with (
        trusting(weights_only),
        mock.patch.object(sys, "argv", arguments),
        mock.patch.object(meters, "safe_round", lambda number, digits: number),
        mock.patch.object(
            progress_bar.JsonProgressBar, "print", lambda self, stats, **_: logged.append(dict(stats))
        ),
        contextlib.redirect_stdout(printed),
    ):
        program.cli_main()
    return logged, printed.getvalue()


def validation_loss(name, checkpoint, **options):
    logged, _ = run_command(validate, name, expected(name)["valid"]["command"], checkpoint, **options)
    return float(logged[-1]["loss"])


def best_translations(name, checkpoint, **options):
    _, printed = run_command(generate, name, expected(name)["generate"][0]["command"], checkpoint, **options)
    best = {}
    for line in printed.splitlines():
        if line.startswith("H-"):
            label, _, text = line.split("\t")
            best.setdefault(int(label[2:]), text)
    return [best[number] for number in sorted(best)]


def trained_loss(name, checkpoint, flags, save_folder):
    """The validation loss after training with the command that made a fixture."""
    command = (FAIRSEQ / name / "command.txt").read_text().splitlines()[-1]
    logged, _ = run_command(train, name, f"{command} --save-dir {save_folder} --no-save {flags}", checkpoint)
    return float(logged[0]["loss"])


def load_model(checkpoint, data, **overrides):
    with trusting():
        models, _, _ = checkpoint_utils.load_model_ensemble_and_task(
            [str(checkpoint)], {"data": str(data), **overrides}
        )
    torch.manual_seed(0)
    return models[0].eval()
