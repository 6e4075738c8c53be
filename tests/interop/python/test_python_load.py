"""`ckpt.load` gives what PyTorch, NumPy, h5py and safetensors give, and runs nothing."""

import argparse
import collections
import copy
import gc
import multiprocessing
import os
import pickle
import shutil
import signal
import subprocess
import sys
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ckpt
import h5py
import numpy as np
import psutil
import pytest
import safetensors.torch
import torch
from toolkit import ROOT, assert_same, fixture, load, raw, save, shares_storage
from web_server import WebServer

DTYPES = """float64 float32 float16 bfloat16 float8_e4m3fn float8_e4m3fnuz float8_e5m2 float8_e5m2fnuz
    float8_e8m0fnu float4_e2m1fn_x2 complex128 complex64 complex32 int64 int32 int16 int8 uint64 uint32 uint16
    uint8"""


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)


def reloaded(value, **options):
    return ckpt.load(save(value, "saved.pt"), **options)


def with_pickle(body):
    with zipfile.ZipFile("made.pt", "w") as archive:
        archive.writestr("made/data.pkl", b"\x80\x02" + body + b".")
        archive.writestr("made/version", "3\n")
    return "made.pt"


def test_every_dtype_reaches_pytorch_bit_for_bit():
    bits = torch.randint(0, 256, (3, 32), dtype=torch.uint8)
    tensors = {name: bits.clone().view(getattr(torch, name)) for name in DTYPES.split()} | {"bool": bits > 99}
    for name, lazy in reloaded(tensors).items():
        ours, theirs = torch.from_dlpack(lazy), tensors[name]
        assert (lazy.dtype, lazy.shape, lazy.nbytes) == (name, theirs.shape, theirs.nbytes)
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        assert torch.equal(ours.view(torch.uint8), theirs.view(torch.uint8)), name
        assert lazy.tobytes() == theirs.view(torch.uint8).numpy().tobytes()


@pytest.mark.parametrize("is_zip", [True, False])
def test_views_keep_their_strides_and_their_memory(is_zip):
    base = torch.randn(1200, 1000)
    views = [base, base.T, base[7:90:3, 5::2], base[1100], base[3, 4], base[:1].expand(9, 1000), base[:0]]
    lazy = ckpt.load(save(views, "views.pt", _use_new_zipfile_serialization=is_zip))
    for one, view in zip(lazy, views, strict=True):  # each alone, with only its part read
        assert torch.equal(torch.from_dlpack(one), view) and np.array_equal(np.from_dlpack(one), view.numpy())
    ours = [torch.from_dlpack(one) for one in reversed(lazy)][::-1]
    assert [each.stride() for each in ours[:-1]] == [view.stride() for view in views[:-1]]
    ours[2][0, 0] = 42
    assert ours[0][7, 5] == ours[1][5, 7] == torch.from_dlpack(lazy[0])[7, 5] == 42
    assert not shares_storage(torch.from_dlpack(lazy[0], copy=True), ours[0])
    del ours
    assert torch.equal(torch.from_dlpack(lazy[0]), base)


def test_lazy_signs_are_applied():
    values = torch.randn(4, 3, dtype=torch.complex64)
    tensors = [values.conj(), values.clone().conj().imag]
    assert_same(reloaded(tensors, tensors=torch.from_dlpack), tensors)


def test_numpy_takes_them_too():
    import ml_dtypes

    arrays = [np.arange(12, dtype=">i4").reshape(3, 4), np.asfortranarray(np.eye(3, 5)), np.array(True)]
    assert_same([np.asarray(each) for each in reloaded(arrays)], arrays)
    weights = torch.randn(5, 3).bfloat16().T
    lazy = reloaded(weights)
    assert np.array_equal(lazy.astype("float32").numpy(), weights.float().numpy())
    assert lazy.numpy().dtype == ml_dtypes.bfloat16 and raw(lazy.numpy()) == raw(weights)
    with pytest.raises(ckpt.Error, match="cannot cast"):
        lazy.astype("int8")


def test_pythons_values_come_back_as_they_were():
    values = [None, True, -(2**63), 2**200, -(2**70), float("inf"), "é\0\ud800", b"\xff\0", bytearray(b"a")]
    values += [(), (1, (2, [3])), {1, "a"}, frozenset({(1, 2)}), {(1, 2): 3, None: 4, 2.5: 5}]
    values += [collections.OrderedDict(b=1, a=2), collections.Counter("aab"), 1 + 2j, range(1, 9, 2)]
    values += [collections.deque([1]), collections.deque([1, 2], 2), collections.defaultdict(int, a=1)]
    for protocol in (2, 5):
        assert_same(ckpt.load(save(values, "values.pt", pickle_protocol=protocol)), values)
    assert reloaded([np.float64(0.5), np.uint64(2**64 - 1), np.bool_(True), torch.Size([2, 3])]) == [
        0.5,
        2**64 - 1,
        True,
        (2, 3),
    ]
    assert ckpt.load(with_pickle(b"U\x02\xc3\xa9U\x01\x8c\x86")) == ("é", b"\x8c")  # Python 2's str


def test_a_schedule_resumes():
    def scheduler(milestones):
        return torch.optim.lr_scheduler.MultiStepLR(torch.optim.SGD([torch.zeros(1)], 1), milestones)

    saved = {"schedule": scheduler([1]).state_dict(), "last": collections.deque([1, 2], 2)}
    ours = reloaded(saved | {"losses": collections.defaultdict(list)})
    resumed = scheduler([])
    resumed.load_state_dict(ours["schedule"])
    resumed.step()
    assert resumed.get_last_lr() == [0.1]
    assert (ours["last"].maxlen, ours["losses"]["new"]) == (2, [])


Point = collections.namedtuple("Point", "x y")


def test_what_stands_for_a_value_answers_as_it_would_or_raises():
    table = collections.defaultdict(os.getcwd, lr=0.1)
    scalars = [torch.tensor(False), torch.tensor([1.5]).bfloat16(), torch.tensor(2**60 + 1)]
    ours, point, wide, flag, loss, step = reloaded([table, Point(1, 2), torch.ones(2), *scalars])
    assert isinstance(ours, ckpt.Object) and dict(ours) == dict(ours.items()) == {"lr": 0.1}
    assert (bool(flag), loss == 1.5, float(loss), int(step)) == (False, True, 1.5, 2**60 + 1)
    with pytest.raises(TypeError, match="_args"):
        list(point)
    with pytest.raises(ValueError, match="not one number"):
        bool(wide)
    for inert in (point, point._type):
        with pytest.raises(TypeError, match="cannot be pickled"):
            torch.save(inert, "again.pt")


def test_identities_and_cycles_are_kept():
    tensor, ring, settings = torch.ones(2), [], argparse.Namespace()
    ring.append((ring, tensor))
    settings.itself = settings
    ours = reloaded({"ring": ring[0], "tensor": tensor, "settings": settings})
    assert ours["ring"][0][0] is ours["ring"] and ours["ring"][1] is ours["tensor"]
    assert ours["settings"].itself is ours["settings"]
    assert repr(ours["settings"]) == "<ckpt.Object argparse.Namespace: itself>"
    twin = copy.deepcopy(ours)
    assert twin["settings"].itself is twin["settings"] and twin["tensor"].numpy().tolist() == [1, 1]


class Trap:
    def __reduce__(self):
        return os.mkdir, ("ran",), {"__array_interface__": {}, "type": "stored"}


def test_nothing_from_the_file_runs():
    trap = reloaded({"trap": Trap()})["trap"]
    assert (trap._type, trap._args) == (ckpt.Global("posix", "mkdir"), ("ran",))
    assert trap.type == trap["type"] == "stored"
    assert not hasattr(trap, "__array_interface__") and not hasattr(trap, "absent")
    assert str(ckpt.load(with_pickle(b"cthis\ns\n"))) == "this.s"
    assert not os.path.exists("ran") and "this" not in sys.modules


def test_a_file_that_weights_only_refuses_loads_into_its_model():
    def make():
        return torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.BatchNorm1d(4))

    model, fresh = make(), make()
    counts = collections.defaultdict(int, seen=3)
    save({"model": model.state_dict(), "args": argparse.Namespace(out=Path("a/b")), "counts": counts}, "m.pt")
    with pytest.raises(pickle.UnpicklingError):
        torch.load("m.pt", weights_only=True)
    ours = ckpt.load("m.pt", tensors=torch.from_dlpack)
    fresh.load_state_dict(ours["model"])
    assert_same(ours["model"], model.state_dict())
    assert_same(fresh.state_dict(), model.state_dict())
    assert ours["counts"]["seen"] == 3
    assert ckpt.load("m.pt", plain=True)["args"] == {"out": "a/b"}
    assert torch.equal(
        torch.from_dlpack(reloaded(model)._modules["0"]._parameters["weight"]), model[0].weight
    )


def test_fairseqs_checkpoint():
    ours, theirs = (
        ckpt.load(fixture("mt_fp32"), plain=True, tensors=torch.from_dlpack),
        load(fixture("mt_fp32")),
    )
    assert_same(ours["model"], theirs["model"])
    assert_same(ours["last_optimizer_state"]["state"], theirs["last_optimizer_state"]["state"])
    assert ours["cfg"]["model"]["arch"] == theirs["cfg"]["model"].arch


def test_other_formats():
    weights = {"a": torch.randn(3, 4), "b": torch.arange(5)}
    safetensors.torch.save_file(weights, "w.safetensors")
    np.savez_compressed("w.npz", **{name: value.numpy() for name, value in weights.items()})
    with h5py.File("w.h5", "w") as file:
        for name, value in weights.items():
            file.create_dataset(name, data=value.numpy(), compression="gzip")
    ckpt.pack("w.safetensors", "w.ckpack")
    for name in ("w.safetensors", "w.npz", "w.h5", "w.ckpack"):
        assert_same(dict(sorted(ckpt.load(name, tensors=torch.from_dlpack).items())), weights)


def test_a_folder_gives_its_main_weights_and_names_the_others():
    os.makedirs("model/2_Dense")
    Path("model/config.json").write_text("{}")
    safetensors.torch.save_file({"weight": torch.ones(2, 2)}, "model/model.safetensors")
    safetensors.torch.save_file({"linear.weight": torch.ones(3, 2)}, "model/2_Dense/model.safetensors")
    with pytest.warns(ckpt.CheckpointWarning, match="2_Dense/model.safetensors"):
        assert list(ckpt.load("model")) == ["weight"]
    os.remove("model/model.safetensors")
    shutil.copytree("model/2_Dense", "model/3_Dense")
    with pytest.raises(ckpt.Error, match=r"no main weights.*3_Dense"):
        ckpt.load("model")


@pytest.mark.filterwarnings("error::ckpt.CheckpointWarning")
def test_shards_come_as_one():
    import torch.distributed.checkpoint

    weights = {name: torch.randn(300, 300) for name in "abc"}
    torch.distributed.checkpoint.save(weights, checkpoint_id="dcp", no_dist=True)
    ckpt.convert("dcp", "shards", to="safetensors", max_shard_size=400_000)
    for folder in ("dcp", "shards"):
        assert_same(dict(ckpt.load(folder, tensors=torch.from_dlpack)), weights)


def test_ggufs_blocks_keep_their_true_shape():
    import gguf

    blocks = gguf.quantize(torch.randn(4, 64).numpy(), gguf.GGMLQuantizationType.Q8_0)
    writer = gguf.GGUFWriter("w.gguf", "llama")
    writer.add_tensor("w", blocks, raw_dtype=gguf.GGMLQuantizationType.Q8_0)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    ours = ckpt.load("w.gguf")["w"]
    assert (ours.dtype, ours.shape, ours.bits().numpy().tobytes()) == ("Q8_0", (4, 64), blocks.tobytes())
    with pytest.raises(ckpt.Error, match="holds codes"):
        ours.numpy()


def test_what_is_no_plain_number_is_never_passed_off_as_one():
    quantized = torch.quantize_per_tensor(torch.randn(4, 4), 0.1, 3, torch.qint8)
    codes, meta = reloaded([quantized, torch.empty(3, device="meta")])
    with pytest.raises(ckpt.Error, match="holds codes"):
        torch.from_dlpack(codes)
    assert torch.equal(torch.from_dlpack(codes.bits()), quantized.int_repr()) and codes.quantizer[1:] == (
        0.1,
        3,
    )
    with pytest.raises(ckpt.Error, match="meta"):
        meta.numpy()


@pytest.mark.parametrize("count", [100, 3_000_000])
def test_damage_is_an_error_each_time_and_only_for_its_storage(count):
    path = Path(save({"part": torch.full((count,), 1.5)[:2], "sound": torch.ones(2)}, "damaged.pt"))
    before, _, after = path.read_bytes().rpartition(np.float32(1.5).tobytes())
    path.write_bytes(before + bytes(4) + after)
    ours = ckpt.load(path)
    for _ in range(2):
        with pytest.raises(ckpt.Error, match="checksum") as caught:
            ours["part"].numpy()
        assert caught.value.path == "damaged.pt" and caught.value.hint
    assert ours["sound"].numpy().tolist() == [1, 1]


def test_values_are_read_late_and_never_from_a_changed_file():
    ours = reloaded({"early": torch.ones(100_000), "late": torch.ones(100_000)})
    early = ours["early"].numpy()
    os.truncate("saved.pt", 100)
    with pytest.raises(ckpt.Error, match="changed while"):
        ours["late"].numpy()
    del ours
    gc.collect()
    assert early.sum() == 100_000
    assert not any(
        file.path.endswith(f"{Path.cwd().name}/saved.pt") for file in psutil.Process().open_files()
    )


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (b"}]Ns", "cannot hash"),
        (b"}N" + b"2\x86" * 200 + b"Ns", "limit of 1,000"),
        (b"N" + b"\x85" * 5000, "nested deeper"),
    ],
    ids=["a list as a key", "a key that doubles", "deep"],
)
def test_hostile_pickles_are_refused(body, message):
    with pytest.raises(ckpt.Error, match=message) as caught:
        ckpt.load(with_pickle(body))
    assert caught.value.path == "made.pt"


def test_what_is_no_checkpoint_is_our_error():
    for path in ("absent.pt", ROOT / "LICENSE"):
        with pytest.raises(ckpt.Error) as caught:
            ckpt.load(path)
        assert caught.value.path == str(path)


def test_threads_share_a_storage():
    base = torch.randn(16, 200_000)
    with ThreadPoolExecutor(4) as pool:
        rows = list(pool.map(torch.from_dlpack, reloaded(list(base))))
    assert torch.equal(torch.stack(rows), base)


@pytest.fixture
def ctrl_c():
    """A test that runs in the background inherits a SIGINT that is ignored."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


def test_a_long_read_lets_threads_run_and_answers_ctrl_c(ctrl_c):
    """Another thread sends the signal once it sees the memory grow, which it could not with the GIL held."""
    lazy = reloaded(torch.ones(1024, dtype=torch.float16).expand(2**20, 1024)).astype("float32")
    process = psutil.Process()
    start, is_over = process.memory_info().rss, threading.Event()

    def interrupt():
        while not is_over.wait(0.001):
            if process.memory_info().rss > start + 2**25:
                return signal.raise_signal(signal.SIGINT)

    try:
        with pytest.raises(KeyboardInterrupt):
            threading.Thread(target=interrupt).start()
            lazy.numpy()
    finally:
        is_over.set()
    assert process.memory_info().rss < start + lazy.nbytes / 2


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with WebServer(tmp_path) as started:
        yield started


def test_of_a_url_only_what_is_used_is_fetched_and_no_secret_is_shown(server):
    weights = {name: torch.randn(2**20) for name in "abcdefgh"}
    size = save(weights, Path("w.pt")).stat().st_size
    ours = ckpt.load(f"{server.url}/w.pt?Signature=s3cr3t")
    assert torch.equal(torch.from_dlpack(ours["c"]), weights["c"]) and server.bytes_sent() < size / 2
    assert "URL" in in_a_fork(ours["h"].numpy).message
    for function in (ckpt.load, ckpt.inspect):
        with pytest.raises(ckpt.Error, match="absent") as caught:
            function(f"{server.url}/absent.pt?Signature=s3cr3t")
        assert "s3cr3t" not in repr(caught.value)


def test_ctrl_c_ends_a_wait_for_a_server_and_spoils_nothing(server, ctrl_c):
    weights = {name: torch.randn(2**18) for name in "abcdefgh"}
    save(weights, "w.pt")

    def interrupt(work):
        goes_on, is_first = threading.Event(), threading.Lock()

        def stall(request, reply):
            if is_first.acquire(blocking=False):
                signal.raise_signal(signal.SIGINT)
            goes_on.wait()

        server.tamper = stall
        with pytest.raises(KeyboardInterrupt):
            work()
        goes_on.set()

    interrupt(lambda: ckpt.load(f"{server.url}/w.pt"))
    ours = ckpt.load(f"{server.url}/w.pt")
    interrupt(ours["e"].numpy)
    assert torch.equal(torch.from_dlpack(ours["e"]), weights["e"])


def in_a_fork(work):
    context = multiprocessing.get_context("fork")
    results = context.SimpleQueue()

    def main():
        try:
            results.put(work())
        except ckpt.Error as error:
            results.put(error)

    child = context.Process(target=main)
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0
    return results.get()


def test_a_forked_worker_reads_or_is_told_why_not():
    lazy = reloaded(torch.ones(3_000_000))
    assert lazy.numpy().sum() == in_a_fork(lambda: lazy.numpy().sum()) == 3_000_000

    with h5py.File("w.h5", "w") as file:
        file.create_dataset("w", data=np.ones(9), compression="gzip")
    served = ckpt.load("w.h5")
    assert "another process" in in_a_fork(lambda: served["w"].numpy()).message
    assert in_a_fork(lambda: ckpt.load("w.h5")["w"].numpy().sum()) == 9
    assert in_a_fork(served.clear) is None and served["w"].numpy().sum() == 9


def test_an_open_hdf5_file_keeps_none_of_our_pipes_open():
    with h5py.File("w.h5", "w") as file:
        file.create_dataset("w", data=np.ones(9), compression="gzip")
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as cat:
        served = ckpt.load("w.h5")
        try:
            assert cat.communicate(b"all", timeout=60)[0] == b"all"
        finally:
            cat.kill()
    assert served["w"].numpy().sum() == 9
