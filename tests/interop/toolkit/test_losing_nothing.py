"""Whatever PyTorch, Keras, DeepSpeed and safetensors can write is read right, or refused by name."""

import collections
import fcntl
import os
import signal
import struct
import zipfile

import h5py
import numpy as np
import pytest
import safetensors
import safetensors.torch
import torch
from toolkit import assert_same, described, listing, load, refusal, report, rewritten, run, save


def flattened(path, *flags):
    out = path.parent / "flat.safetensors"
    run("convert", path, "-o", out, "--force", *flags)
    return safetensors.torch.load_file(out)


def assert_same_weights(found, expected):
    assert_same(dict(sorted(found.items())), dict(sorted(expected.items())))


class OnDevice:
    """Pickles as a tensor does on a device without storages, such as a TPU."""

    def __init__(self, values, through_numpy):
        self.values, self.through_numpy = values, through_numpy

    def __reduce_ex__(self, protocol):
        rest = (self.values.dtype, "xla:0", False)
        if self.through_numpy:
            return torch._utils._rebuild_device_tensor_from_numpy, (self.values.float().numpy(), *rest)
        return torch._utils._rebuild_device_tensor_from_cpu_tensor, (self.values, *rest)


@pytest.mark.parametrize("through_numpy", [False, True])
def test_tensors_of_a_device_without_storages(through_numpy, tmp_path):
    weights = {"fc.weight": torch.randn(64, 64), "out.weight": torch.randn(8, 64).bfloat16()}
    path = save({name: OnDevice(value, through_numpy) for name, value in weights.items()}, tmp_path / "a.pt")
    assert_same_weights(flattened(path), weights)
    run("convert", path, "-o", tmp_path / "b.pt")
    assert b"xla:0" in (tmp_path / "b.pt").read_bytes()
    assert_same(load(tmp_path / "b.pt", map_location="cpu"), weights)
    assert rewritten("shrink", path)[0]["fc.weight"].dtype == torch.float16


def test_meta_tensors_have_shapes_and_no_values(tmp_path):
    model = torch.nn.Sequential(torch.nn.Linear(900, 700), torch.nn.Linear(900, 700)).to("meta")
    path = save(model.state_dict() | {"turned": torch.empty(3, 5, device="meta").t()}, tmp_path / "meta.pt")
    copy, _ = rewritten("convert", path)
    assert copy["turned"].is_meta and (copy["turned"].shape, copy["turned"].stride()) == ((5, 3), (1, 5))
    for name in ("out.safetensors", "out.npz", "out.h5"):
        assert "meta device" in refusal("convert", path, "-o", tmp_path / name)


def test_a_scripted_modules_plain_attributes_are_set_apart(tmp_path):
    class Stream(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.norm, self.carry, self.past = torch.nn.BatchNorm1d(2), torch.zeros(2), [torch.ones(1)]

        def forward(self, x):
            return self.norm(x) + self.carry + self.past[0]

    module = torch.jit.script(Stream())
    module.save(tmp_path / "a.pt")
    names = {name.replace(".", "/") for name in module.state_dict()}
    assert set(listing(tmp_path / "a.pt")) == names | {"@attributes/carry", "@attributes/past/@args/0/0"}


def test_a_pickles_numpy_arrays_are_read_only_when_they_are_needed(tmp_path):
    path = save({"stats": np.full(100_000, 1.5)}, tmp_path / "a.pt", _use_new_zipfile_serialization=False)
    data = path.read_bytes()
    path.write_bytes(data[:400_000] + "€".encode() + data[400_003:])  # no byte, which only reading would show
    assert report("inspect", path, "--quick", "--tensors")["tensors"][0]["shape"] == [100_000]
    assert "no byte" in refusal("inspect", path, "--hash")


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float16, torch.float32, torch.complex128])
def test_large_turned_views(dtype, tmp_path):
    side = int((18e6 / dtype.itemsize) ** 0.5)  # more than one band
    values = torch.randint(0, 250, (side + 1, side), dtype=torch.uint8).to(dtype)
    views = {
        "transposed": values.t(),
        "batched": values[: side // 3 * 3].view(3, -1, side).transpose(1, 2)[:, 1::2],
        "tall": values.view(-1)[:600_000].view(3, -1).t(),
        "wide": values.view(-1)[:600_000].view(-1, 3).t(),
        "repeated": values[:300, :400].t().expand(2, -1, -1),
    }
    assert listing(save(views, tmp_path / "a.pt")) == {name: described(view) for name, view in views.items()}


@pytest.fixture(scope="module")
def keras():
    os.environ["KERAS_BACKEND"] = "torch"
    return pytest.importorskip("keras")


def keras_model(keras, dtype="bfloat16"):
    layers = [keras.layers.Dense(16, dtype=dtype), keras.layers.LayerNormalization(), keras.layers.Dense(16)]
    return keras.Sequential([keras.Input((8,)), *layers])


def variables_of(model):
    return [variable.value.detach() for variable in model.weights]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["a.weights.h5", "a.weights.json", "a.keras", "folder"])
def test_all_that_keras_saves_returns_to_keras(name, keras, tmp_path):
    model, path, out = keras_model(keras), tmp_path / name, tmp_path / "out.weights.h5"
    if "weights" in name:
        model.save_weights(path, max_shard_size=1100 / 2**30 if name.endswith("json") else None)
    else:
        keras.saving.save_model(model, path, zipped=name != "folder")
    assert sorted(listing(path).values()) == sorted(map(described, variables_of(model)))
    assert report("convert", path, "-o", out)["warnings"] == []
    fresh = keras_model(keras)
    fresh.load_weights(out)
    assert_same(variables_of(fresh), variables_of(model))
    if name.endswith("json"):
        (tmp_path / "a_00001.weights.h5").unlink()
        assert "a_00001.weights.h5" in refusal("inspect", path)


def test_what_keras_saves_beyond_that_is_named(tmp_path):
    with h5py.File(tmp_path / "a.weights.h5", "w") as file:
        file["layers/dense/vars/0"] = np.zeros(4, "V1")
    assert "/layers/dense/vars/0" in refusal("inspect", tmp_path / "a.weights.h5")
    with h5py.File(tmp_path / "a.weights.h5", "w") as file:
        file["layers/dense/vars/0"] = np.zeros(4)
    with zipfile.ZipFile(tmp_path / "a.keras", "w") as archive:
        archive.write(tmp_path / "a.weights.h5", "model.weights.h5")
        archive.writestr("assets/layers/lookup/vocabulary.txt", "word")
    assert "assets" in report("convert", tmp_path / "a.keras", "-o", tmp_path / "b.h5")["warnings"][0]


def deepspeed_save(folder, module, stage, ranks=(), **states):
    folder.mkdir()
    states |= {"module": module, "ds_config": {"zero_optimization": {"stage": stage}}, "ds_version": "0.20.4"}
    save({"optimizer": None, "buffer_names": []} | states, folder / "mp_rank_00_model_states.pt")
    for rank, state in enumerate(ranks):
        save({"optimizer_state_dict": state}, folder / f"bf16_zero_pp_rank_{rank}_mp_rank_00_optim_states.pt")
    return folder


def test_deepspeeds_paddings_and_experts(tmp_path):
    dense = collections.OrderedDict(scale=torch.randn(()), weight=torch.randn(4, 4))
    flat = torch.cat([dense["scale"][None], torch.zeros(7), dense["weight"].flatten()])
    experts = {f"moe.deepspeed_experts.{n}.weight": torch.randn(2, 2).bfloat16() for n in range(2)}
    ranks = [
        {
            "partition_count": [2, 1],
            "param_alignment_paddings": [[7, 0], [0]],
            "single_partition_of_fp32_groups": [share.clone(), expert.float().flatten()],
        }
        for share, expert in zip(flat.chunk(2), experts.values(), strict=True)
    ]
    shapes = [{name: value.shape for name, value in dense.items()}, {next(iter(experts)): (2, 2)}]
    module = collections.OrderedDict((name, value.bfloat16()) for name, value in dense.items())
    folder = deepspeed_save(tmp_path / "step", module, 2, ranks, param_shapes=shapes, num_experts=[2])
    for number, (name, value) in enumerate(experts.items()):
        last = save({name: value}, folder / f"layer_0_expert_{number}_mp_rank_00_model_states.pt")
    assert_same_weights(flattened(folder), dense | experts)
    assert report("inspect", folder)["file_bytes"] == sum(path.stat().st_size for path in folder.iterdir())
    os.truncate(last, 100)
    run("verify", folder, status=1)
    last.unlink()
    assert last.name in refusal("inspect", folder)
    assert "AutoEP" in refusal(
        "inspect", deepspeed_save(tmp_path / "ep", module, 0, ds_autoep_layers=[{"a": 1}])
    )


W = '"w":{"dtype":"F32","shape":[1],"data_offsets":[0,4]}'
HEADERS = [
    *[(f"{before}{{{W}}}{after}", 4) for before, after in (("", ""), (" \n", "\t "), ("", "\0"), ("", "x"))],
    *[(f"{{{W}}}", size) for size in (0, 12)],
    *[
        (f'{{"__metadata__":{metadata},{W}}}', 4)
        for metadata in ('{"a":1}', '{"a":null}', "null", "[]", "{}")
    ],
    *[
        (f"{{{W.replace(old, new)}}}", size)
        for old, new, size in (
            ("[0,4]", "[4,8]", 8),
            ("[0,4]", "[0,4,4]", 4),
            ("[0,4]", "[0,4.0]", 4),
            ("[1]", "[-1]", 4),
            ("[1]", "[]", 4),
            ("[1]", '[1],"mine":[1]', 4),
            ("[1]", '[1],"mine":NaN', 4),
            ("F32", "F6_E2M3", 4),
            ("F32", "F6_X", 4),
            ('F32","shape":[1]', 'F4","shape":[8]', 4),
            ('F32","shape":[1]', 'F4","shape":[7]', 4),
        )
    ],
    (f"{{{W},{W}}}", 4),
    (f"{{{W},{W.replace('[0,4]', '[4,8]')}}}", 8),
    (f"{{{W},{W.replace('w', 'v')}}}", 4),
    ("{}", 0),
]


def test_verify_passes_exactly_what_safetensors_opens(tmp_path):
    path = tmp_path / "a.safetensors"
    for header, size in HEADERS:
        path.write_bytes(struct.pack("<Q", len(header)) + header.encode() + bytes(size))
        try:
            safetensors.safe_open(path, "pt")
            statuses = (0,)
        except safetensors.SafetensorError:
            statuses = (1, 2)
        assert run("verify", path, status=(0, 1, 2)).returncode in statuses, header


def test_recover_rescues_a_safetensors_file(tmp_path):
    weights, path = {name: torch.randn(64, 64) for name in "abc"}, tmp_path / "a.safetensors"
    safetensors.torch.save_file(weights, path, {"note": "mine"})
    whole = path.read_bytes()
    for data, lost in ((whole[:-1], ["c"]), (whole + b"more", [])):
        path.write_bytes(data)
        assert "ckpt recover" in refusal("inspect", path)
        assert report("recover", path, "-o", tmp_path / "b.safetensors", "--force")["lost"] == lost
        with safetensors.safe_open(tmp_path / "b.safetensors", "pt") as rescued:
            assert rescued.metadata()["note"] == "mine"
        kept = {name: value for name, value in weights.items() if name not in lost}
        assert_same_weights(safetensors.torch.load_file(tmp_path / "b.safetensors"), kept)


def test_npz_refuses_a_name_that_numpy_could_not_open(tmp_path):
    for name, shown in (("a\0b", r"a\x00b"), ("a\udcffb", r"a\xed")):
        assert shown in refusal(
            "convert", save({name: torch.ones(1)}, tmp_path / "a.pt"), "-o", tmp_path / "a.npz"
        )


def test_a_file_under_a_lease_is_waited_for(tmp_path):
    path = save({"w": torch.ones(1)}, tmp_path / "a.pt")
    with open(path, "r+b") as held:
        previous = signal.signal(signal.SIGIO, lambda *_: fcntl.fcntl(held, fcntl.F_SETLEASE, fcntl.F_UNLCK))
        try:
            fcntl.fcntl(held, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        except OSError:
            pytest.skip("this file system has no leases")
        else:
            run("verify", path)
        finally:
            held.close()
            signal.signal(signal.SIGIO, previous)
