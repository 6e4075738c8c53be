"""The batches of our tasks, through batch_probe, and those of real fairseq's."""

import json
import shlex
import subprocess
from typing import NamedTuple

from train_tools import BIN, FIXTURES, mend_numpy

TEXT = FIXTURES / "datasets/mmap"
PAIRS = FIXTURES / "roberta_cls/data-bin"
RACE = FIXTURES / "roberta_race/data-bin"
ROBERTA_MARKS = "--init-token 0 --separator-token 2"
PAD, EOS = 1, 2


class Row(NamedTuple):
    """One sample, with the padding of its batch."""

    id: int
    inputs: tuple[list[int], ...]
    target: list[int]
    label: list[float]


def probe(flags, status=0):
    done = subprocess.run([BIN / "batch_probe", *shlex.split(flags)], capture_output=True, encoding="utf-8")
    assert done.returncode == status, done.stderr
    return done


def probe_error(flags):
    return probe(f"{flags} --batch-size 8", status=2).stderr.splitlines()[-1]


def _rows(ids, inputs, target, labels):
    return sorted(map(Row, ids, zip(*inputs, strict=True), target, labels))


def our_batches(flags):
    """Each is a list of rows, by id: their order in a batch changes no result."""
    batches = [_rows(**json.loads(line)) for line in probe(flags).stdout.splitlines()]
    assert batches
    return batches


def unpadded(tokens):
    return [token for token in tokens if token != PAD]


def our_samples(flags):
    """By id, and without padding."""
    return sorted(
        Row(row.id, tuple(map(unpadded, row.inputs)), unpadded(row.target), row.label)
        for batch in our_batches(f"{flags} --batch-size 16")
        for row in batch
    )


def _fairseq_rows(batch, has_labels):
    count = len(batch["id"])
    inputs = [value["src_tokens"].tolist() for key, value in batch.items() if key.startswith("net_input")]
    target, nothing = batch["target"].view(count, -1).tolist(), [[]] * count
    return _rows(batch["id"].tolist(), inputs, *((nothing, target) if has_labels else (target, nothing)))


def fairseq_batches(flags, subset, epoch):
    from fairseq import options, tasks
    from fairseq.dataclass.utils import convert_namespace_to_omegaconf

    mend_numpy()
    task_name = flags.split("--task ")[1].split()[0]
    has_labels = task_name.startswith("sentence_")
    # The tasks take some of their settings from the model and the criterion.
    model = "--arch transformer_lm" if task_name == "language_modeling" else "--arch roberta_base"
    criterion = f"--criterion {task_name}" if has_labels else ""
    arguments = shlex.split(f"{flags} {model} {criterion}")
    settings = convert_namespace_to_omegaconf(
        options.parse_args_and_arch(options.get_training_parser(), arguments)
    )
    task = tasks.setup_task(settings.task)
    task.load_dataset(subset, epoch=epoch)
    batches = task.get_batch_iterator(
        task.dataset(subset),
        max_tokens=settings.dataset.max_tokens,
        max_sentences=settings.dataset.batch_size,
        required_batch_size_multiple=settings.dataset.required_batch_size_multiple,
        seed=settings.common.seed,
        epoch=epoch,
    )
    return [_fairseq_rows(batch, has_labels) for batch in batches.next_epoch_itr(shuffle=subset == "train")]
