"""Runs ckpt-train, and real fairseq, on the same arguments."""

import contextlib
import importlib
import io
import json
import logging
import multiprocessing
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import numpy
import pytest
import torch

ROOT = Path(__file__).resolve().parents[3]
BIN = Path(os.environ.get("CKPT_BIN", ROOT / "build/bin"))
PROGRAM = BIN / "ckpt-train"
FIXTURES = ROOT / "tests/fixtures/fairseq"
DATA = FIXTURES / "mt_fp32/data-bin"
TRAINED = FIXTURES / "mt_fp32/checkpoint_last.pt"
ONE_THREAD = {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}

SMALL_MODEL = """--arch transformer --encoder-layers 2 --decoder-layers 2 --encoder-embed-dim 16
    --encoder-ffn-embed-dim 32 --encoder-attention-heads 2 --decoder-attention-heads 2"""
ADAM = "--optimizer adam --lr 5e-3 --lr-scheduler inverse_sqrt --warmup-updates 4"
DE_EN = "-s de -t en"
MULTILINGUAL = """--task translation_multi_simple_epoch --langs en,de,fr --lang-pairs de-en,fr-en,en-de
    --encoder-langtok src --decoder-langtok"""
SMALL_RUN = f"train {DATA} {DE_EN} {SMALL_MODEL} {ADAM} --max-tokens 400"


@dataclass
class Output:
    text: str
    messages: str
    records: list[dict]

    def events(self, kind):
        return [record for record in self.records if record["event"] == kind]

    def lines(self, letter):
        """The fields after the id of each line such as H-3, by id."""
        found = {}
        for line in self.text.splitlines():
            if line.startswith(f"{letter}-"):
                name, *fields = line.split("\t")
                found.setdefault(int(name[2:]), []).append(fields)
        return found


def start(command, **options):
    return subprocess.Popen(
        [PROGRAM, *shlex.split(command)], env=os.environ | ONE_THREAD, encoding="utf-8", **options
    )


def ckpt(command, cwd=None, stdin="", status=0):
    pipe = subprocess.PIPE
    with start(command, cwd=cwd, stdin=pipe, stdout=pipe, stderr=pipe) as process:
        try:
            text, messages = process.communicate(stdin, timeout=600)
        finally:
            process.kill()
    assert process.returncode == status, messages
    return Output(text, messages, [json.loads(line) for line in text.splitlines() if line.startswith("{")])


def refusal(command, cwd=None):
    """The error with which a command fails."""
    return ckpt(command, cwd, status=2).messages.splitlines()[-1]


def toolkit(*arguments, status=0):
    """All that the program ckpt itself prints."""
    result = subprocess.run([BIN / "ckpt", *map(str, arguments)], capture_output=True, text=True, check=False)
    assert result.returncode == status, result.stderr
    return result.stdout + result.stderr


def _fairseq_record(message):
    fields = json.loads(message)
    prefix = next(iter(fields.keys() - {"epoch"} & {"train_loss", "valid_loss"}), "loss").removesuffix("loss")
    kind = {"": "update", "train_": "epoch", "valid_": "valid"}[prefix]
    return {"event": kind} | {key.removeprefix(prefix): float(value) for key, value in fields.items()}


def _count_every_word_in_adaptive_loss():
    """fairseq takes word 1 of each tail for padding. Two impossible words in front make that harmless."""
    from fairseq.modules import AdaptiveSoftmax

    forward = AdaptiveSoftmax.forward

    def shifted(self, features, target):
        logits, targets = forward(self, features, target)
        for tail in range(1, len(logits)):
            if targets[tail] is not None:
                logits[tail] = torch.nn.functional.pad(logits[tail], (2, 0), value=-torch.inf)
                targets[tail] = targets[tail] + 2
        return logits, targets

    AdaptiveSoftmax.forward = shifted


def _mend_mbart_task():
    """Its methods read `args`, which the task that it derives from calls `cfg` now."""
    from fairseq.tasks.translation_from_pretrained_bart import TranslationFromPretrainedBARTTask

    TranslationFromPretrainedBARTTask.args = property(lambda self: self.cfg)


def mend_numpy():
    numpy.compat = SimpleNamespace(long=int)  # --sample-break-mode eos asks for it, and NumPy 2 has none


def _run_fairseq(arguments, cwd):
    os.chdir(cwd)
    os.environ["TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD"] = "1"
    torch.set_num_threads(1)
    torch.cuda.current_device = lambda: None  # flat --fp16 asks for it even on a CPU
    mend_numpy()
    importlib.import_module("fairseq.logging.meters").safe_round = lambda number, digits: float(number)
    _count_every_word_in_adaptive_loss()
    _mend_mbart_task()
    sys.argv = arguments
    text, log = io.StringIO(), io.StringIO()
    program = importlib.import_module(f"fairseq_cli.{arguments[0].replace('-', '_')}")
    logging.basicConfig(stream=log, format="%(message)s", level=logging.INFO, force=True)
    with contextlib.redirect_stdout(text):
        program.cli_main()
    logged = re.findall(r'\{"[^{]*loss".*\}$', log.getvalue() + text.getvalue(), re.MULTILINE)
    records = [_fairseq_record(message) for message in logged]
    return Output(text.getvalue(), log.getvalue(), records)


def fairseq(command, cwd):
    """Each call gets a fresh fork of a process that has imported fairseq, which takes seconds."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["fairseq", "torch._dynamo", "pytest"])
    arguments = shlex.split(command)
    if arguments[0] not in ("preprocess", "score"):
        arguments += ["--num-workers", "0", "--log-format", "json"]
    with ProcessPoolExecutor(1, context) as pool:
        return pool.submit(_run_fairseq, arguments, cwd).result()


def load(path):
    return torch.load(path, weights_only=False)


def edited(source, target, change):
    """Saves a copy of a checkpoint after `change` has had its way with it."""
    checkpoint = load(source)
    change(checkpoint)
    torch.save(checkpoint, target)
    return target


def assert_identical(left, right, path=""):
    """Bit for bit, through dicts and lists."""
    if isinstance(left, dict):
        assert left.keys() == right.keys(), path
        for key in left:
            assert_identical(left[key], right[key], f"{path}/{key}")
    elif isinstance(left, torch.Tensor):
        assert left.dtype == right.dtype and torch.equal(left, right), path
    else:
        assert left == right, path


def assert_same_updates(ours, theirs, count, tolerance=1e-3):
    assert len(ours.events("update")) == count
    for found, wanted in zip(ours.events("update"), theirs.events("update"), strict=True):
        for key in ("num_updates", "wpb", "bsz", "lr"):
            assert found[key] == pytest.approx(wanted[key], rel=1e-5), key
        for key in ("loss", "gnorm"):
            assert found[key] == pytest.approx(wanted[key], abs=tolerance), key


def assert_same_translations(ours, theirs, tolerance=1e-4):
    assert ours.lines("H")
    for letter in "ST":
        assert list(ours.lines(letter).items()) == list(theirs.lines(letter).items())
    for letter in "HD":
        for index, expected in theirs.lines(letter).items():
            found = ours.lines(letter)[index]
            assert [text for _, text in found] == [text for _, text in expected]
            assert [float(score) for score, _ in found] == pytest.approx(
                [float(score) for score, _ in expected], abs=tolerance
            )
    for index, expected in theirs.lines("P").items():
        found = [float(score) for (line,) in ours.lines("P")[index] for score in line.split()]
        assert found == pytest.approx(
            [float(score) for (line,) in expected for score in line.split()], abs=1e-3
        )
    assert ours.text.splitlines()[-1] == theirs.text.splitlines()[-1]
