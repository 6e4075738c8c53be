"""Several processes train as one would."""

import contextlib
import json
import os
import shlex
import shutil
import signal
import subprocess
import time
from pathlib import Path

import psutil
import pytest
import torch
from train_tools import (
    ADAM,
    DATA,
    DE_EN,
    FIXTURES,
    ONE_THREAD,
    PROGRAM,
    SMALL_MODEL,
    ckpt,
    fairseq,
    load,
    refusal,
    start,
)

# NCCL needs a GPU for each rank.
GPU_COUNT = len(list(Path("/dev").glob("nvidia[0-9]*")))
COMMON = f"""--dropout 0 --log-interval 1 --log-format json --no-epoch-checkpoints
    {"" if GPU_COUNT >= 3 else "--cpu"}"""
# Adam's usual epsilon would blow up the rounding errors in the keys' biases, whose true gradient is zero.
RULE = f"{ADAM} --adam-eps 1e-4 --weight-decay 0.1 --clip-norm 1"
# An epoch has 9 batches, so in its last update only the first rank has one.
TRANSLATION = f"train {DATA} {DE_EN} {SMALL_MODEL} {RULE} {COMMON} --batch-size 48 --share-all-embeddings"
TWO = "--distributed-world-size 2"
ONE = "--distributed-world-size 1"
LAST = "checkpoint_last.pt"


@pytest.fixture(autouse=True)
def see_all_gpus(monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


def assert_same_log(found, expected, tolerance=1e-5):
    assert [record["event"] for record in found] == [record["event"] for record in expected]
    for ours, theirs in zip(found, expected, strict=True):
        keys = {"epoch", "num_updates", "loss", "nll_loss", "accuracy", "bleu", "gnorm", "lr", "loss_scale"}
        if theirs["event"] != "valid":
            keys |= {"wpb", "bsz"}
        for key in keys & theirs.keys():
            assert ours[key] == pytest.approx(theirs[key], rel=tolerance), (key, theirs)


def assert_same_state(found, expected, tolerance=1e-5):
    def state_in(folder):
        saved = load(f"{folder}/{LAST}")
        optimizer = saved["last_optimizer_state"]
        masters = optimizer["ckpt"].get("master_weights")
        return [saved["model"], optimizer["state"], masters, saved["extra_state"].get("ema")]

    torch.testing.assert_close(state_in(found), state_in(expected), atol=tolerance, rtol=0)


@pytest.mark.parametrize("sharding", ["none", "os"])
def test_two_ranks_make_the_updates_of_one_through_uneven_ends_of_epochs(sharding):
    train = f"""{TRANSLATION} --max-epoch 3 --store-ema --ema-decay 0.5 --eval-bleu --batch-size-valid 16
        --eval-bleu-args '{{"beam": 1, "max_len_b": 8}}' --criterion label_smoothed_cross_entropy
        --report-accuracy"""
    one = ckpt(f"{train} {ONE} --update-freq 4 --save-dir one")
    two = ckpt(f"{train} {TWO} --update-freq 2 --save-dir two --zero-sharding {sharding} --log-file log")
    assert [event["bsz"] <= 48 for event in two.events("update")] == [False, False, True] * 3
    assert_same_log(two.records, one.records)
    assert_same_state("two", "one")
    assert two.messages.count("x 2 ranks") == two.messages.count("stopped after") == 1
    assert [json.loads(line) for line in Path("log").read_text().splitlines()] == two.records


WIDE = "--encoder-layers 3 --encoder-embed-dim 32 --encoder-ffn-embed-dim 4096 --encoder-attention-heads 2"
RANKING = f"""{FIXTURES}/roberta_race/data-bin --task sentence_ranking --init-token 0 --separator-token 2
    --shorten-method truncate --arch roberta_base {WIDE} --max-positions 40 --batch-size 2
    --attention-dropout 0"""
# Small batches leave some bands of the vocabulary, and so some parameters, to one rank only.
ADAPTIVE = f"""{FIXTURES}/lm_adaptive/data-bin --task language_modeling --arch transformer_lm_wiki103
    {WIDE.replace("encoder", "decoder")} --adaptive-input-cutoff 20,60 --adaptive-softmax-cutoff 20,60
    --tokens-per-sample 3 --batch-size 1 --attention-dropout 0 --activation-dropout 0
    --adaptive-softmax-dropout 0"""


@pytest.mark.parametrize(
    "run",
    [
        f"{DATA} {DE_EN} {SMALL_MODEL} {WIDE} --batch-size 4 --share-all-embeddings",
        f"{RANKING} --checkpoint-activations",
        f"{RANKING} --recompute-choices",
        ADAPTIVE,
    ],
    ids=["translation", "ranking_layers", "ranking_choices", "adaptive"],
)
def test_buckets_that_leave_during_the_backward_pass_are_complete(run):
    train = f"train {run} {RULE} {COMMON} --max-update 5 --disable-validation"
    one = ckpt(f"{train} {ONE} --update-freq 2 --save-dir one")
    two = ckpt(f"{train} {TWO} --bucket-cap-mb 1 --zero-sharding os --save-dir two")
    # The gradients of an untrained ranking's choices nearly cancel, which leaves their norm fewer digits.
    assert_same_log(two.records, one.records, tolerance=1e-4)
    assert_same_state("two", "one")


@pytest.mark.parametrize("precision", ["--fp16 --fp16-init-scale 4096", "--memory-efficient-bf16"])
def test_half_precision_is_summed_and_sharding_changes_no_bit(precision):
    train = f"{TRANSLATION} {precision} --disable-validation"
    # The mean of two ranks overflows later than the sum of one, so they are compared where neither does.
    calm = f"{train} --fp16-init-scale 8 --max-update 6 --no-save"
    assert_same_log(ckpt(f"{calm} {TWO}").records, ckpt(f"{calm} {ONE} --update-freq 2").records, 2e-2)
    two = ckpt(f"{train} {TWO} --max-update 6 --save-dir whole")
    assert ("overflowed" in two.messages) == ("--fp16" in precision)
    for updates in (3, 6):
        ckpt(f"{train} {TWO} --max-update {updates} --save-dir sharded --zero-sharding os")
    assert_same_state("sharded", "whole", tolerance=0)


@pytest.mark.parametrize("data", ["", "--streaming"])
def test_a_run_resumes_on_another_number_of_ranks(data):
    train = f"{TRANSLATION} {data} --batch-size 8 --disable-validation --zero-sharding os"
    # Each pair is the ranks, and the batches that they take for an update. Three are left over for two ranks.
    for update, (ranks, batches) in enumerate([(3, 3), (2, 2), (1, 2)], start=1):
        limit = f"--max-update {update}"
        ckpt(f"{train} {limit} {ONE} --update-freq {batches} --save-dir one")
        ckpt(f"{train} {limit} --distributed-world-size {ranks} --update-freq {batches // ranks}")
    assert_same_state("checkpoints", "one")
    assert load(f"checkpoints/{LAST}")["extra_state"]["train_iterator"]["iterations_in_epoch"] == 7


@pytest.mark.fairseq
def test_fairseq_resumes_a_sharded_run_as_we_do(tmp_path):
    ckpt(f"{TRANSLATION} {TWO} --zero-sharding os --max-epoch 1")
    resume = f"{TRANSLATION} {ONE} --restore-file checkpoints/{LAST} --max-update 8 --disable-validation"
    ours, theirs = ckpt(f"{resume} --no-save"), fairseq(f"{resume} --no-save", tmp_path)
    assert len(ours.events("update")) == 3
    for key in ("loss", "gnorm"):
        expected = [event[key] for event in theirs.events("update")]
        assert [event[key] for event in ours.events("update")] == pytest.approx(expected, rel=1e-3)


def ranks_of(process):
    """In the order of their numbers."""
    descendants = psutil.Process(process.pid).children(recursive=True)
    ranks = [each for each in descendants if PROGRAM.samefile(each.exe())]
    return sorted(ranks, key=lambda rank: int(rank.environ()["PMI_RANK"]))


def is_running(rank):
    try:
        return rank.is_running() and rank.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def assert_all_end(ranks):
    deadline = time.monotonic() + 30
    while any(map(is_running, ranks)):
        assert time.monotonic() < deadline
        time.sleep(0.05)


@contextlib.contextmanager
def under_way(process):
    """Gives the ranks of a run once it has made some updates."""
    with process:
        try:
            while json.loads(process.stdout.readline()).get("num_updates", 0) < 4:
                pass
            ranks = ranks_of(process)
            assert len(ranks) == 2
            yield ranks
        finally:
            process.kill()


ENDLESS = f"{TRANSLATION} --disable-validation --save-interval-updates 1 --keep-interval-updates 2"
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}


@pytest.mark.parametrize(
    ("victim", "blow", "cause"),
    [(0, signal.SIGKILL, "a rank died"), (1, signal.SIGKILL, "a rank died"), (1, signal.SIGSTOP, "silent")],
)
def test_a_dead_rank_stops_all_and_leaves_a_whole_checkpoint(victim, blow, cause):
    process = start(f"{ENDLESS} {TWO} --zero-sharding os --heartbeat-timeout 4", **PIPES)
    with under_way(process) as ranks:
        ranks[victim].send_signal(blow)
        _, messages = process.communicate(timeout=30)
    assert process.returncode == 2 and cause in messages
    assert_all_end(ranks)
    updates = load(f"checkpoints/{LAST}")["optimizer_history"][-1]["num_updates"]
    assert len(ckpt(f"{ENDLESS} {ONE} --max-update {updates + 1}").events("update")) == 1


@pytest.mark.parametrize(
    ("target", "stop"), [("parent", signal.SIGTERM), ("parent", signal.SIGINT), ("rank", signal.SIGUSR1)]
)
def test_a_signal_makes_all_ranks_save_and_stop(target, stop):
    process = start(f"{TRANSLATION} {TWO} --disable-validation --save-interval 1000", **PIPES)
    with under_way(process) as ranks:
        (process if target == "parent" else ranks[1]).send_signal(stop)
        _, messages = process.communicate(timeout=30)
    assert process.returncode == 128 + stop, messages
    updates = load(f"checkpoints/{LAST}")["optimizer_history"][-1]["num_updates"]
    assert f"stopped after {updates} updates" in messages


def test_ranks_do_not_outlive_their_parent():
    process = start(f"{TRANSLATION} {TWO} --no-save --log-interval 4", **PIPES)
    with under_way(process) as ranks:
        process.kill()
        assert_all_end(ranks)


def test_an_error_in_the_ranks_is_reported():
    assert "no 'dev' data" in refusal(f"{TRANSLATION} {TWO} --valid-subset dev")


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ("PMI_SIZE=4 PMI_RANK=0", "the launcher started 4 ranks"),
        ("SLURM_STEP_NUM_TASKS=2", "SLURM_STEP_NODELIST is not"),
        ("OMPI_COMM_WORLD_SIZE=2", "Open MPI"),
        ("WORLD_SIZE=2 RANK=2 MASTER_ADDR=localhost", "RANK must be a number below 2"),
    ],
)
def test_a_launch_that_cannot_work_is_refused(variables, cause, monkeypatch):
    for variable in variables.split():
        monkeypatch.setenv(*variable.split("="))
    assert cause in refusal(f"{TRANSLATION} {TWO} --cpu")


def mpiexec():
    """The one that the program was built with."""
    cache = (PROGRAM.parents[1] / "CMakeCache.txt").read_text()
    return cache.partition("MPIEXEC_EXECUTABLE:FILEPATH=")[2].splitlines()[0]


def launch(arguments, namespace=None):
    command = [*(["ip", "netns", "exec", namespace] if namespace else []), mpiexec(), *shlex.split(arguments)]
    return subprocess.Popen(
        command, env=os.environ | ONE_THREAD, text=True, stdin=subprocess.DEVNULL, **PIPES
    )


def test_ranks_that_would_resume_from_different_places_are_refused():
    ckpt(f"{TRANSLATION} {ONE} --max-update 1")
    rank = f"-n 1 {PROGRAM} {TRANSLATION} --max-update 2"
    process = launch(f"{rank} : {rank} --save-dir elsewhere")
    messages = process.communicate(timeout=120)[1]
    assert "rank 1: its model, data or checkpoint differs" in messages
    assert "the model differs" not in messages
    assert process.returncode == 2


@pytest.fixture
def two_hosts():
    """Two network namespaces with a cable between them: the first one's name, and mpiexec's flags."""
    if not shutil.which("ip"):
        pytest.skip("network namespaces need iproute2")
    names = [f"ckpt-{os.getpid()}-{number}" for number in (1, 2)]

    def ip(arguments):
        return subprocess.run(["ip", *arguments.split()], check=True, capture_output=True, text=True).stdout

    with contextlib.ExitStack() as cleanup:
        try:
            for name in names:
                ip(f"netns add {name}")
                cleanup.callback(ip, f"netns delete {name}")
            ip(f"-n {names[0]} link add cable type veth peer name cable netns {names[1]}")
        except subprocess.CalledProcessError as error:
            pytest.skip(f"network namespaces cannot be made here: {error.stderr.strip()}")
        for number, name in enumerate(names, start=1):
            ip(f"-n {name} address add 192.0.2.{number}/24 dev cable")
            ip(f"-n {name} link set cable up")
            ip(f"-n {name} link set lo up")
        # The kernel takes up to a second to report a link as running, and until then MPI passes over it.
        deadline = time.monotonic() + 30
        while not all("state UP" in ip(f"-n {name} link show cable") for name in names):
            assert time.monotonic() < deadline, "the cable did not come up"
            time.sleep(0.05)
        login = Path("login").resolve()
        login.write_text(
            f'#!/bin/sh\nname=ckpt-{os.getpid()}-${{1##*.}}\nshift\nexec ip netns exec "$name" sh -c "$*"\n'
        )
        login.chmod(0o755)
        yield names[0], f"-launcher rsh -launcher-exec {login} -hosts 192.0.2.1,192.0.2.2 -iface cable -n 2"


def test_two_ranks_train_across_two_network_namespaces(two_hosts):
    first, hosts = two_hosts
    train = f"{TRANSLATION} --cpu --max-epoch 2"
    process = launch(f"{hosts} {PROGRAM} {train} --update-freq 2 --zero-sharding os --save-dir two", first)
    text, messages = process.communicate(timeout=120)
    assert process.returncode == 0, messages
    one = ckpt(f"{train} --update-freq 4 --save-dir one")
    assert_same_log([json.loads(line) for line in text.splitlines()], one.records)
    assert_same_state("two", "one")


def test_both_sides_of_a_cut_cable_stop(two_hosts):
    first, hosts = two_hosts
    process = launch(f"{hosts} {PROGRAM} {ENDLESS} --cpu --heartbeat-timeout 4", first)
    with under_way(process) as ranks:
        subprocess.run(["ip", "-n", first, "link", "set", "cable", "down"], check=True)
        assert_all_end(ranks)
    assert load(f"checkpoints/{LAST}")["model"]
