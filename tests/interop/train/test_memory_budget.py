import json
import re
import resource
import subprocess
from pathlib import Path

import pytest
import torch
from train_tools import DATA, DE_EN, SMALL_MODEL, SMALL_RUN, ckpt, load, refusal, start

MIB = 1 << 20
# With SGD, the change of the weights is the gradient.
WIDE_RUN = f"""train {DATA} {DE_EN} {SMALL_MODEL} --encoder-ffn-embed-dim 8192 --dropout 0 --optimizer sgd
    --lr 0.1 --max-tokens 1600 --max-update 2 --log-interval 1 --log-format json
    --no-epoch-checkpoints --criterion label_smoothed_cross_entropy --report-accuracy --cpu"""


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    """The log and the weights of a run whose batches are not cut."""
    folder = tmp_path_factory.mktemp("whole")
    records = ckpt(f"{WIDE_RUN} --save-dir {folder}").records
    assert [each["event"] for each in records] == ["update", "update", "epoch", "valid"]
    return records, load(folder / "checkpoint_last.pt")["model"]


def assert_same_log(records, whole):
    for found, expected in zip(records, whole[0], strict=True):
        for key in expected.keys() & {"loss", "nll_loss", "accuracy", "gnorm", "wpb", "bsz"}:
            assert found[key] == pytest.approx(expected[key], rel=1e-5), key


def test_a_budget_is_kept_and_changes_neither_the_updates_nor_validation(whole):
    (smallest,) = ckpt(f"{WIDE_RUN} --batch-size 1 --dry-run").events("plan")
    budget = smallest["memory_bytes"] + 72 * MIB
    (plan,) = ckpt(f"{WIDE_RUN} --memory-budget {budget} --dry-run").events("plan")
    assert plan["batch_parts"] > 2 and plan["memory_bytes"] <= budget

    cut = ckpt(f"{WIDE_RUN} --memory-budget {budget}").records
    assert max(each["resident_bytes"] for each in cut) < budget < whole[0][1]["resident_bytes"]
    assert_same_log(cut, whole)
    torch.testing.assert_close(load("checkpoints/checkpoint_last.pt")["model"], whole[1], atol=1e-5, rtol=0)


def writable_bytes(command):
    """What the limit on a process's data counts, once it has made an update."""
    with start(command, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        status = Path(f"/proc/{process.pid}/status").read_text()
        process.kill()
    return int(re.search(r"VmData:\s*(\d+) kB", status)[1]) * 1024


def test_a_batch_that_runs_out_of_memory_is_retried_in_smaller_parts(whole):
    limit = writable_bytes(f"{WIDE_RUN} --batch-size 1 --max-update 999 --no-save") + 64 * MIB
    with start(
        WIDE_RUN,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (limit, limit)),
    ) as process:
        text, messages = process.communicate(timeout=300)
    assert process.returncode == 0 and "warning: out of memory on" in messages, messages
    assert_same_log([json.loads(line) for line in text.splitlines()], whole)
    torch.testing.assert_close(load("checkpoints/checkpoint_last.pt")["model"], whole[1], atol=1e-5, rtol=0)


def test_a_budget_too_small_for_one_sample_names_the_flags_that_help():
    error = refusal(f"{SMALL_RUN} --memory-budget 10MB")
    assert "9.5 MiB is too small" in error and "for one sample of 10 tokens" in error
    assert "--max-sample-tokens" in error and "--memory-efficient-bf16" in error
    assert "--recompute-choices" not in error
    assert "bf16" not in refusal(f"{SMALL_RUN} --memory-budget 10MB --memory-efficient-bf16")
    assert "--memory-budget lots is no size" in refusal(f"{SMALL_RUN} --memory-budget lots")


def test_the_plan_shows_the_shape_of_a_batch_and_the_tokens_of_an_update():
    train = f"{SMALL_RUN} --batch-size 8 --update-freq 5 --dry-run"
    assert "the largest is 8 samples x " in ckpt(train).text
    (plan,) = ckpt(f"{train} --log-format json").events("plan")
    assert plan["tokens_per_update"] // 5 == plan["tokens_per_batch"] < 8 * plan["batch_length"]


def test_the_estimate_does_not_count_padding(tmp_path):
    def estimate(long_rows):
        lengths = [500] * long_rows + [5] * (16 - long_rows)
        rows = [f"{'word ' * length},{row % 2}\n" for row, length in enumerate(lengths)]
        (tmp_path / "table.csv").write_text("".join(rows))
        ckpt("preprocess --trainpref table.csv --text-column 1 --label-column 2")
        (plan,) = ckpt(
            """train data-bin --task sentence_prediction --criterion sentence_prediction --arch roberta_base
            --optimizer adam --batch-size 16 --disable-validation --dry-run --log-format json"""
        ).events("plan")
        return plan["memory_bytes"]

    none, one, all_long = map(estimate, (0, 1, 16))
    assert (one - none) / (all_long - none) == pytest.approx(1 / 16, rel=0.1)
