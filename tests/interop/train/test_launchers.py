"""Ranks start once and fail aloud under every launcher. They meet on loopback only."""

import contextlib
import json
import os
import resource
import shlex
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
import torch
from test_ranks import LAST, ONE, PIPES, TRANSLATION, TWO, assert_all_end, assert_same_log, assert_same_state
from train_tools import BIN, DATA, DE_EN, ONE_THREAD, PROGRAM, TRAINED, ckpt, load, refusal, start

TRAIN = f"{TRANSLATION} --cpu"
SHORT = f"{TRAIN} --max-update 4"
LOOPBACK = "127.0.0.1"


def free_port():
    with socket.create_server((LOOPBACK, 0)) as server:
        return server.getsockname()[1]


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.fixture
def spawn():
    """Starts a command line with more variables, and kills it at the end of the test."""
    with contextlib.ExitStack() as stack:

        def spawn(command, **variables):
            environment = os.environ | ONE_THREAD | {name: str(value) for name, value in variables.items()}
            process = subprocess.Popen(shlex.split(command), env=environment, text=True, **PIPES)
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        yield spawn


def records_of(*processes):
    """What the first has logged, once all have succeeded. The others must have logged nothing."""
    outputs = [process.communicate(timeout=240) for process in processes]
    assert [process.returncode for process in processes] == [0] * len(processes), outputs
    assert not any(text for text, _ in outputs[1:])
    return [json.loads(line) for text, _ in outputs for line in text.splitlines()]


def assert_as_one_process(records, ranks):
    assert_same_log(records, ckpt(f"{SHORT} {ONE} --update-freq {ranks} --save-dir one").records)
    assert_same_state("checkpoints", "one")


@pytest.fixture
def starts_of_mpiexec(monkeypatch):
    """A stand-in that counts its starts, and runs one process without a number. It gives up after three."""
    Path("starts").touch()
    Path("mpiexec").write_text(
        '#!/bin/sh\necho >>starts\n[ $(wc -l <starts) -lt 3 ] && shift 6 && exec "$@"\n'
    )
    Path("mpiexec").chmod(0o755)
    monkeypatch.setenv("CKPT_MPIEXEC", str(Path("mpiexec").resolve()))
    return lambda: len(Path("starts").read_text())


def test_the_one_process_of_torchrun_starts_no_others(starts_of_mpiexec, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "1")
    monkeypatch.setenv("TORCHELASTIC_RUN_ID", "none")
    assert "the launcher started 1 rank" in refusal(f"{SHORT} {TWO}")
    assert len(ckpt(SHORT).events("update")) == 4
    assert starts_of_mpiexec() == 0


def test_a_rank_that_we_started_starts_no_others(starts_of_mpiexec, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "1")
    assert "has not numbered them" in refusal(f"{SHORT} {TWO}")
    assert starts_of_mpiexec() == 1


def launcher(module):
    meeting = f"--master-addr {LOOPBACK} --local-addr {LOOPBACK} --master-port {free_port()}"
    return f"{sys.executable} -m torch.distributed.{module} {meeting} --nproc-per-node 2"


@pytest.mark.parametrize(
    ("module", "program"),
    [("run", f"--no-python {PROGRAM} train"), ("launch", BIN.parent / "libexec/ckpt/fairseq/fairseq-train")],
    ids=["torchrun", "launch"],
)
def test_pytorchs_launchers_connect_the_ranks(module, program, spawn):
    flags = f"{SHORT.removeprefix('train')} --zero-sharding os"
    assert_as_one_process(records_of(spawn(f"{launcher(module)} {program} {flags}")), 2)


@pytest.fixture
def agent_store():
    """Served as torchrun's agent serves it."""
    return torch.distributed.TCPStore(LOOPBACK, 0, is_master=True, wait_for_workers=False)


def worker(store, rank, **more):
    return {
        "WORLD_SIZE": 2,
        "RANK": rank,
        "LOCAL_RANK": rank,
        "MASTER_ADDR": LOOPBACK,
        "MASTER_PORT": store.port,
        "TORCHELASTIC_USE_AGENT_STORE": True,
    } | more


def test_restarted_ranks_meet_in_a_used_store_whatever_their_count_of_restarts(agent_store, spawn):
    lonely = spawn(f"{PROGRAM} {SHORT} --rendezvous-timeout 1", **worker(agent_store, 0))
    assert "only 1 of 2 ranks have joined" in lonely.communicate(timeout=120)[1]
    assert lonely.returncode == 2

    records = []
    for attempt, updates in ((1, 2), (2, 4)):
        command = f"{PROGRAM} {SHORT} --max-update {updates} --disable-validation"
        second = spawn(command, **worker(agent_store, 1, TORCHELASTIC_RESTART_COUNT=0))
        wait_until(lambda attempt=attempt: agent_store.add(f"ckpt/{attempt}/arrived", 0) == attempt + 1)
        records += records_of(spawn(command, **worker(agent_store, 0, TORCHELASTIC_RESTART_COUNT=3)), second)
    assert [record["num_updates"] for record in records if record["event"] == "update"] == [1, 2, 3, 4]


def test_a_late_rank_is_not_taken_for_dead(agent_store, spawn):
    command = f"{PROGRAM} {SHORT} --heartbeat-timeout 4"
    first = spawn(command, **worker(agent_store, 0))
    wait_until(lambda: agent_store.add("ckpt/attempts", 0) == 1)
    time.sleep(5)
    assert records_of(first, spawn(command, **worker(agent_store, 1)))


def test_an_error_on_one_rank_ends_the_others_aloud(agent_store, spawn):
    command = f"{PROGRAM} {SHORT} --heartbeat-timeout 4"
    first = spawn(command, **worker(agent_store, 0))
    second = spawn(f"{command} --fp16 --bf16", **worker(agent_store, 1))  # it fails where a GPU is claimed
    assert "rank 1: choose one of fp16 and bf16" in second.communicate(timeout=120)[1]
    assert "silent" in first.communicate(timeout=120)[1]
    assert first.returncode == second.returncode == 2


def tasks_of_srun(spawn, command, nodes):
    step = {
        "SLURM_STEP_NUM_TASKS": 2,
        "SLURM_STEP_NUM_NODES": nodes,
        "SLURM_STEP_NODELIST": "127.0.0.[1-2],127.0.0.9",
    }
    command = f"{PROGRAM} {command} --distributed-port {free_port()}"
    return [spawn(command, **step, SLURM_PROCID=task, SLURM_LOCALID=task // nodes) for task in (0, 1)]


def test_the_tasks_of_srun_are_ranks(spawn):
    assert_as_one_process(records_of(*tasks_of_srun(spawn, SHORT, nodes=1)), 2)


def test_a_task_with_a_machine_of_its_own_starts_that_machines_ranks(spawn):
    tasks = tasks_of_srun(spawn, f"{SHORT} --distributed-world-size 4", nodes=2)
    assert_as_one_process(records_of(*tasks), 4)


def test_ranks_that_are_started_by_hand_meet_at_the_init_method(spawn):
    command = f"{PROGRAM} {SHORT} {TWO} --distributed-init-method tcp://{LOOPBACK}:{free_port()}"
    ranks = [spawn(f"{command} --distributed-rank {rank}") for rank in (0, 1)]
    assert_as_one_process(records_of(*ranks), 2)


def await_updates(process):
    while json.loads(process.stdout.readline()).get("num_updates", 0) < 2:
        pass


def test_a_save_outlasts_the_kill_that_follows_torchruns_stop_signal(spawn):
    process = spawn(
        f"{PROGRAM} {TRAIN} --save-interval 1000 --disable-validation", TORCHELASTIC_RUN_ID="none"
    )
    await_updates(process)
    (trainer,) = psutil.Process(process.pid).children()
    trainer.suspend()
    try:
        wait_until(lambda: trainer.status() == psutil.STATUS_STOPPED)
        process.terminate()
        wait_until(lambda: "ShdPnd:\t0000000000004000" in Path(f"/proc/{trainer.pid}/status").read_text())
        process.kill()
        process.wait()
        assert not Path("checkpoints", LAST).exists()
    finally:
        trainer.resume()
    assert "signal 15" in process.stderr.read()
    assert load(f"checkpoints/{LAST}")["model"]


def test_a_rank_that_torchrun_kills_outright_ends(spawn):
    process = spawn(f"{PROGRAM} {TRAIN} --no-save", TORCHELASTIC_RUN_ID="none")
    await_updates(process)
    trainers = psutil.Process(process.pid).children()
    process.kill()
    assert_all_end(trainers)


def test_the_loss_scale_does_not_fall_with_the_number_of_ranks():
    def scale(ranks):
        flags = "--fp16 --fp16-init-scale 16384 --batch-size 16 --max-update 3 --no-save --disable-validation"
        return ckpt(f"{TRAIN} {flags} --distributed-world-size {ranks}").events("update")[-1]["loss_scale"]

    assert 16384 > scale(4) >= scale(1)


@pytest.mark.parametrize(("stop", "status"), [(signal.SIGINT, 130), (None, 141)])
def test_a_run_whose_reader_has_gone_still_saves(stop, status):
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with start(f"{TRAIN} {ONE} --save-interval 1000 --disable-validation", **streams) as process:
        next(line for line in process.stdout if '"update"' in line)
        if stop:
            process.send_signal(stop)
        process.stdout.close()
        assert process.wait(120) == status
    assert load(f"checkpoints/{LAST}")["model"]


@pytest.mark.parametrize(
    "command", [f"{SHORT} {ONE}", "train absent", "--help"], ids=["log", "error", "help"]
)
def test_a_full_disk_under_both_streams_is_an_error_like_any_other(command):
    with Path("/dev/full").open("w") as full:
        assert start(command, stdout=full, stderr=full).wait(120) == 2


def test_the_file_size_limit_is_an_error_with_its_cause():
    command = f"generate {DATA} {DE_EN} --path {TRAINED} --gen-subset valid --results-path out"
    # Below this, OpenMP leaves an empty file in /dev/shm, which kills the next process that gets this pid.
    limit = (1024, 1024)
    process = start(command, **PIPES, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, limit))
    assert "too large" in process.communicate(timeout=120)[1]
    assert process.returncode == 2


def test_an_error_goes_on_after_a_newline_in_a_path():
    assert "no such data folder" in refusal("train 'one\ntwo' --arch transformer --max-tokens 99")
