"""A GPU trains and searches as the CPU does. Skipped where there is none, or the build has no CUDA."""

import shutil

import pytest
from test_launchers import LOOPBACK, free_port, records_of, spawn  # noqa: F401
from test_ranks import ONE, TRANSLATION, assert_same_log, assert_same_state
from train_tools import DATA, DE_EN, PROGRAM, TRAINED, assert_same_translations, ckpt

TRAIN = f"{TRANSLATION.replace('--cpu', '')} --max-update 10"


@pytest.fixture(scope="module", autouse=True)
def need_a_gpu():
    if not shutil.which("nvidia-smi") or "device_bytes" not in ckpt(f"{TRAIN} {ONE} --no-save").text:
        pytest.skip("there is no GPU, or this build has no CUDA")


@pytest.mark.parametrize("kernels", ["cuda", "plain"])
@pytest.mark.parametrize(("precision", "tolerance"), [("", 1e-4), ("--fp16", 1e-2), ("--bf16", 5e-2)])
def test_training_follows_the_cpus(kernels, precision, tolerance, monkeypatch):
    flags = f"{TRAIN} {ONE} {precision} {'--fp16-init-scale 4' if precision == '--fp16' else ''} --no-save"
    expected = ckpt(f"{flags} --cpu").records
    monkeypatch.setenv("CKPT_KERNELS", kernels)
    found = ckpt(flags)
    assert found.events("update")[0]["device_bytes"] > 0
    assert_same_log(found.records, expected, tolerance)


def test_search_finds_the_cpus_hypotheses():
    search = f"generate {DATA} {DE_EN} --path {TRAINED} --gen-subset valid --beam 4 --nbest 2 --max-len-b 20"
    assert_same_translations(ckpt(search), ckpt(f"{search} --cpu"))


@pytest.mark.parametrize("flags", ["", "--zero-sharding os", "--fp16 --fp16-init-scale 4"])
def test_two_ranks_train_through_nccl_as_one_process_does(flags, spawn):  # noqa: F811
    # NCCL lets two ranks share a GPU if it takes them for two machines.
    job = {"WORLD_SIZE": 2, "LOCAL_RANK": 0, "MASTER_ADDR": LOOPBACK, "MASTER_PORT": free_port()}
    job |= {"NCCL_SOCKET_IFNAME": "lo", "NCCL_IB_DISABLE": 1}
    ranks = [spawn(f"{PROGRAM} {TRAIN} {flags}", RANK=rank, NCCL_HOSTID=rank, **job) for rank in (0, 1)]
    expected = ckpt(f"{TRAIN} {flags} {ONE} --update-freq 2 --save-dir one").records
    tolerance = 1e-2 if "fp16" in flags else 1e-4
    assert_same_log(records_of(*ranks), expected, tolerance)
    assert_same_state("checkpoints", "one", tolerance)
