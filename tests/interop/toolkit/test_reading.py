"""Whatever torch.save writes is read right, and PyTorch loads our copy as it loads the original."""

import argparse
import collections
import enum
import gzip
import io
import json
import pickle
import pickletools
import struct
import tarfile
import zipfile

import numpy as np
import pytest
import torch
from toolkit import (
    FAIRSEQ,
    assert_same,
    copy_of_fixture,
    described,
    diff,
    fixture,
    listing,
    load,
    refusal,
    report,
    rewritten,
    run,
    save,
    shares_storage,
)

DTYPES = [
    "float64", "float32", "float16", "bfloat16", "float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2",
    "float8_e5m2fnuz", "float8_e8m0fnu", "float4_e2m1fn_x2", "complex128", "complex64", "complex32",
    "int64", "int32", "int16", "int8", "uint64", "uint32", "uint16", "uint8", "bool",
]  # fmt: skip


class Unknown:
    class Nested:
        pass

    def __init__(self):
        self.me, self.weight = self, torch.ones(2)


class Colour(enum.Enum):
    RED = 1


class Tagged(torch.Tensor):
    pass


def every_dtype():
    noise = torch.randint(0, 256, (3, 32), dtype=torch.uint8)
    return {
        name: (noise % 2 if name == "bool" else noise.clone()).view(getattr(torch, name)) for name in DTYPES
    }


def views():
    base = torch.randn(6, 50)
    return {
        "channels_last": torch.randn(2, 3, 4, 5).contiguous(memory_format=torch.channels_last),
        "base": base,
        "from_3": base.view(-1)[3:],
        "columns": base[:, 5:40:7],
        "turned": base.t(),
        "expanded": torch.randn(3, 1).expand(3, 9),
        "windows": torch.randn(9).unfold(0, 4, 1),
        "large_turned": torch.randn(700, 900).t(),
        "scalar": torch.tensor(2.5),
        "empty": torch.zeros(0, 4),
        "conjugate": torch.randn(4, dtype=torch.complex64).conj(),
        "negated": torch.randn(4, dtype=torch.complex64).conj().imag,
    }


def arrays():
    grid = np.arange(12.0).reshape(3, 4) / 7
    return {
        "c": grid,
        "fortran": np.asfortranarray(grid),
        "flags": grid > 1,
        "half": grid.astype("f2"),
        "none": grid[:0],
    }


def oddities():
    shared = [1, 2]
    return {
        "args": argparse.Namespace(lr=[0.1], name="ü\n\\"),
        "scalar": np.float64(0.25),
        "words": np.array(["a", "bc"]),
        "unknown": Unknown(),
        "class": Unknown.Nested,
        "enum": Colour.RED,
        "shared": (shared, shared),
        "numbers": [
            0,
            255,
            65536,
            -1,
            2**31,
            -(2**63),
            2**64,
            -(3**200),
            1e-300,
            float("inf"),
            float("nan"),
            1j,
            True,
        ],
        "bytes": [b"", b"\x00\x8c\xff", bytearray(b"\xc3")],
        "sets": [{1, 2}, frozenset({3}), set()],
        "keys": {1: "a", (1, "b"): None, None: 2, 2.5: ()},
        "counts": collections.Counter("aab"),
        "default": collections.defaultdict(list, a=[1]),
        "size": torch.Size([2, 3]),
        "dtype": torch.half,
    }


def special_tensors():
    tagged = torch.ones(2).as_subclass(Tagged)
    noted = torch.nn.Parameter(torch.ones(2))
    tagged.note = noted.note = torch.zeros(1)
    values = torch.randn(4, 4)
    return {
        "parameter": torch.nn.Parameter(values),
        "frozen": torch.nn.Parameter(values, requires_grad=False),
        "tagged": tagged,
        "noted": noted,
        "grad": torch.ones(2, requires_grad=True),
        "per_tensor": torch.quantize_per_tensor(values, 0.1, 3, torch.quint8),
        "per_channel": torch.quantize_per_channel(
            values, torch.rand(4) + 0.1, torch.arange(4), 0, torch.qint8
        ),
        "coo": values.relu().to_sparse(),
        "csr": values.relu().to_sparse_csr(),
    }


@pytest.mark.parametrize("make", [every_dtype, views, arrays])
def test_values_hash_as_they_do_in_pytorch(make, tmp_path):
    values = make()
    assert listing(save(values, tmp_path / "a.pt")) == {
        name: described(value) for name, value in values.items()
    }


@pytest.mark.parametrize("middle", ["b.pt", "b.h5"])
@pytest.mark.parametrize("make", [every_dtype, views, arrays, oddities, special_tensors])
def test_a_rewrite_loads_as_the_original(make, middle, tmp_path):
    path = save(make(), tmp_path / "a.pt")
    report("convert", path, "-o", tmp_path / middle)
    copy, _ = rewritten("convert", tmp_path / middle)
    assert_same(copy, load(path))
    assert_same(load(tmp_path / "rewritten.pt", mmap=True), copy)
    if make is views:
        assert shares_storage(copy["base"], copy["from_3"], copy["columns"], copy["turned"])
        del copy["negated"]  # HDF5 closes the gaps between its elements
        assert all(value.stride() == views()[name].stride() for name, value in copy.items())
    if make is oddities:
        assert copy["unknown"].me is copy["unknown"] and copy["shared"][0] is copy["shared"][1]


@pytest.mark.parametrize("zipped", [True, False])
@pytest.mark.parametrize("protocol", [1, 2, 3, 4, 5])
def test_every_protocol_and_container(protocol, zipped, tmp_path):
    value = {"views": views(), "arrays": arrays(), "rest": oddities(), "module": torch.nn.BatchNorm1d(2)}
    path = save(value, tmp_path / "a.pt", pickle_protocol=protocol, _use_new_zipfile_serialization=zipped)
    assert report("inspect", path)["format"] == ("torch-zip" if zipped else "torch-legacy")
    assert_same(rewritten("convert", path)[0], load(path))


def test_protocol_0(tmp_path):
    # PyTorch cannot spell its storages in it, so NumPy supplies the tensors.
    path = save({**arrays(), **oddities(), "unknown": None}, tmp_path / "a.pt", pickle_protocol=0)
    assert listing(path)["fortran"] == described(arrays()["fortran"])
    assert_same(rewritten("convert", path)[0], load(path))


def test_weights_only_accepts_the_copy_of_whatever_it_accepted(tmp_path):
    special = {name: value for name, value in special_tensors().items() if name != "tagged"}
    plain = [2**70, b"\xff", bytearray(b"a"), {1}, 1j, torch.Size([1]), torch.nn.LSTM(2, 2).state_dict()]
    path = save([every_dtype(), views(), special, plain], tmp_path / "a.pt")
    rewritten("convert", path)
    assert_same(load(tmp_path / "rewritten.pt", weights_only=True), load(path, weights_only=True))


@pytest.mark.fairseq
@pytest.mark.parametrize("name", sorted(path.parent.name for path in FAIRSEQ.glob("*/*.pt")))
def test_fairseq_checkpoints_return_whole_from_hdf5(name, tmp_path):
    report("convert", fixture(name), "-o", tmp_path / "a.h5")
    copy, _ = rewritten("convert", tmp_path / "a.h5")
    assert_same(copy, load(fixture(name)))
    assert not diff(fixture(name), tmp_path / "rewritten.pt")["differs"]


def test_four_bit_tensors_keep_their_shape(tmp_path):
    packed = torch.quantize_per_tensor(torch.rand(3, 6), 0.1, 0, torch.quint4x2)
    path = save({"w": packed}, tmp_path / "a.pt")
    assert listing(path)["w"][:2] == ("quint4x2", [3, 6])
    assert torch.equal(rewritten("shrink", path)[0]["w"].dequantize(), packed.dequantize())


def test_a_quantized_model_still_loads_after_shrink(tmp_path):
    def build():
        layers = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.LayerNorm(4))
        return torch.ao.quantization.quantize_dynamic(layers, {torch.nn.Linear})

    original, fresh, sample = build(), build(), torch.randn(2, 4)
    fresh.load_state_dict(rewritten("shrink", save(original.state_dict(), tmp_path / "a.pt"))[0])
    assert torch.equal(fresh(sample), original(sample))


def test_torchscript_is_read_but_not_written(tmp_path):
    module = torch.nn.Sequential(torch.nn.Linear(3, 2)).eval()
    torch.jit.script(module).save(tmp_path / "a.pt")
    assert listing(tmp_path / "a.pt")["0/weight"] == described(module[0].weight)
    assert "read only" in refusal("shrink", tmp_path / "a.pt", "-o", tmp_path / "b.pt")
    torch.jit.freeze(torch.jit.script(module)).save(tmp_path / "frozen.pt")
    assert report("inspect", tmp_path / "frozen.pt")["parameters"] == 8


def test_more_than_65535_entries(tmp_path):
    path = save([torch.tensor([index], dtype=torch.int32) for index in range(66_000)], tmp_path / "a.pt")
    run("convert", path, "-o", tmp_path / "b.pt")
    assert torch.equal(torch.cat(load(tmp_path / "b.pt")), torch.arange(66_000, dtype=torch.int32))


@pytest.mark.large
def test_entries_past_2_and_4_gib(tmp_path):
    large = torch.empty((1 << 32) + 64, dtype=torch.uint8)
    marks = [0, (1 << 31) + 5, (1 << 32) + 63]
    large[marks] = torch.tensor([1, 2, 3], dtype=torch.uint8)
    path = save({"large": large, "after": torch.arange(5), "last": torch.arange(7)}, tmp_path / "a.pt")
    del large
    run("convert", path, "-o", tmp_path / "b.pt")
    copy = load(tmp_path / "b.pt", mmap=True)
    assert copy["large"][marks].tolist() == [1, 2, 3] and copy["after"].tolist() == [0, 1, 2, 3, 4]
    with path.open("r+b") as file:
        file.truncate(path.stat().st_size - 30)
    assert "3 of its 3 storages" in refusal("inspect", path)
    path.unlink()
    (tmp_path / "b.pt").unlink()


def rezip(source, target, change=lambda name, data: data, compression=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w", compression) as new:
        new.writestr("other name/", "")
        for name in reversed(old.namelist()):
            new.writestr("other name/" + name.split("/", 1)[1], change(name, old.read(name)))
        new.comment = b"zipped again"
    return target


def test_a_checkpoint_that_was_zipped_again_is_the_same(tmp_path):
    embedding = torch.randn(3000, 800).round()
    path = save({"a": embedding, "b": embedding.clone(), "c": embedding[:100].clone().t()}, tmp_path / "a.pt")
    again = rezip(path, tmp_path / "again.pt")
    assert listing(again) == listing(path)
    assert report("diff", path, again)["size"]["causes"][0]["code"] == "compression"
    run("shrink", path, "-o", tmp_path / "1.pt")
    run("shrink", again, "-o", tmp_path / "2.pt")
    assert (tmp_path / "1.pt").read_bytes() == (tmp_path / "2.pt").read_bytes()
    path = save({}, path)
    assert "compression method 14" in refusal(
        "inspect", rezip(path, tmp_path / "x.pt", compression=zipfile.ZIP_LZMA)
    )


def test_a_big_endian_file(tmp_path):
    def swap(name, data):
        return (
            b"big"
            if name.endswith("byteorder")
            else np.frombuffer(data, "u4").byteswap().tobytes()
            if "/data/" in name
            else data
        )

    values = {"w": torch.randn(5), "z": torch.randn(2, dtype=torch.complex64)}
    path = rezip(save(values, tmp_path / "a.pt"), tmp_path / "big.pt", swap, zipfile.ZIP_STORED)
    assert listing(path) == {name: described(value) for name, value in values.items()}


def test_checksums_of_zero_mean_none(tmp_path):
    torch.serialization.set_crc32_options(False)
    try:
        path = save({"w": torch.ones(3)}, tmp_path / "a.pt")
    finally:
        torch.serialization.set_crc32_options(True)
    assert report("verify", path)["checksummed"] == 0
    assert rewritten("convert", path)[0]["w"].tolist() == [1, 1, 1]


def test_python_2_strings_stay_bytes_and_json_stays_valid(tmp_path):
    def to_python_2(name, data):
        return data.replace(b"X\x02\x00\x00\x00AA", b"U\x02\x8c\xc3") if name.endswith("data.pkl") else data

    path = rezip(
        save({"AA": torch.ones(1), "note": "AA"}, tmp_path / "a.pt"), tmp_path / "old.pt", to_python_2
    )
    assert list(listing(path)) == ["\\x8c\\xc3"]
    assert report("config", path, "--all")["all"] == {"note": "\\x8c\\xc3"}
    run("convert", path, "-o", tmp_path / "b.pt")
    assert load(tmp_path / "b.pt", encoding="bytes")["note"] == b"\x8c\xc3"


def first_release_members():
    def dumps(*values):
        return b"".join(pickle.dumps(value, 2) for value in values)

    class Pickler(pickle.Pickler):
        def persistent_id(self, value):
            return value if value in ("7", "8") else None

    def layout(shape, strides, offset):
        return struct.pack(f"<i4x{2 * len(shape) + 1}q", len(shape), *shape, *strides, offset)

    main = io.BytesIO()
    Pickler(main, 2).dump({"w": "7", "view": "8", "epoch": 3})
    return {
        "sys_info": dumps({"protocol_version": 1000}),
        "pickle": main.getvalue(),
        "tensors": dumps(2, (7, 1, torch.FloatTensor))
        + layout([3, 2], [1, 3], 1)
        + dumps((8, 2, torch.FloatTensor))
        + layout([2], [1], 1),
        "storages": dumps(1, (1, "cpu", torch.FloatStorage))
        + struct.pack("<q8f", 8, *range(8))
        + dumps([(2, 1, 4, 3)]),
    }


def test_the_tar_container_of_the_first_releases(tmp_path):
    with tarfile.open(tmp_path / "old.pth", "w", format=tarfile.PAX_FORMAT) as tar:
        for name, data in first_release_members().items():
            info = tarfile.TarInfo(name)
            info.size, info.mtime = len(data), 0.5
            tar.addfile(info, io.BytesIO(data))
    assert report("inspect", tmp_path / "old.pth")["format"] == "torch-tar"
    copy, _ = rewritten("convert", tmp_path / "old.pth")
    assert_same(copy, load(tmp_path / "old.pth"))
    assert copy["view"].tolist() == [5, 6]


@pytest.mark.parametrize("name", ["mt_fp32", "lm_old_gbw"])
def test_the_last_100_bytes_missing(name, tmp_path):
    path = copy_of_fixture(name, tmp_path)
    path.write_bytes(path.read_bytes()[:-100])
    message = refusal("inspect", path)
    assert str(path) in message and "truncated" in message and "are intact" in message


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b"", "truncated: the file is empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 5\n", "git lfs pull"),
        (b"\n<!DOCTYPE html><html>Sign in</html>", "web page"),
        (gzip.compress(b"x" * 100), "no checkpoint format"),
        (pickle.dumps(list(range(99))), "plain pickle"),
        (b"just some text", "no checkpoint format"),
        (b'{"model_type": "bert"}', "model's folder"),
    ],
    ids=["empty", "lfs", "html", "gzip", "pickle", "text", "json"],
)
def test_a_file_that_is_something_else_is_named(content, expected, tmp_path):
    (tmp_path / "model.pt").write_bytes(content)
    message = refusal("inspect", tmp_path / "model.pt")
    assert "model.pt" in message and expected in message


def test_a_huge_expanded_tensor_costs_nothing(tmp_path):
    path = save({"w": torch.ones(1).expand(1 << 25, 1 << 25)}, tmp_path / "a.pt")
    tensor = report("inspect", path, "--hash", "--stats")["tensors"][0]
    assert tensor["sha256"] is None and tensor["stats"]["mean"] == 1
    assert rewritten("shrink", path)[0]["w"].stride() == (0, 0)


def test_names_cannot_steer_the_terminal(tmp_path):
    path = save({"\x1b[2Jw": torch.ones(1)}, tmp_path / "a.pt")
    assert "\x1b" not in run("inspect", path, "--tensors").stdout
    assert json.loads(run("inspect", path, "--tensors", "--json").stdout)["tensors"][0]["path"] == "\x1b[2Jw"
    run("convert", path, "-o", tmp_path / "b.pt")
    with zipfile.ZipFile(tmp_path / "b.pt") as archive:
        assert archive.testzip() is None
        assert max(op.proto for op, _, _ in pickletools.genops(archive.read("archive/data.pkl"))) == 2
