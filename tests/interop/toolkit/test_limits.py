"""Each limit of docs/guarantees.md, at it and past it, in 2 GiB of address space and a minute of work."""

import json
import os
import resource
import struct
import zipfile

import numpy as np
import pytest
import toolkit
from crafted import (
    batched,
    deflate_bomb,
    get,
    gguf_file,
    mapping,
    npy_file,
    put,
    raw_zip,
    safetensors_file,
    tensor,
    text,
    torch_file,
)


def confine():
    resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
    resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
    # Each thread reserves address space that it never uses.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])


def accepted(*arguments, status=0):
    return json.loads(toolkit.run(*arguments, "--json", status=status, preexec_fn=confine).stdout)


def refused(command, path, *flags):
    message = toolkit.refusal(command, path, *flags, preexec_fn=confine)
    assert message.startswith(f"ckpt: {path.parent}")
    return message


def every_command(path):
    out = path.with_name("out")
    yield from (["inspect", path, "--hash", "--stats"], ["config", path, "--all"], ["verify", path])
    yield from (["diff", path, path], ["average", path, path, "--dry-run"], ["recover", path, "--dry-run"])
    yield from (
        ["edit", path, "--dry-run", *flags] for flags in (["--drop", "nothing"], ["--set", "nothing=1"])
    )
    yield ["shrink", path, "--weights-only", "--dry-run"]
    for extension in (".pt", ".safetensors", ".npz", ".h5"):
        yield ["convert", path, "-o", out.with_suffix(extension), "--force"]
    yield ["convert", path, "-o", out.with_suffix(".h5"), "--force", "--compress", "1"]


def survives_every_command(path):
    for arguments in every_command(path):
        result = toolkit.run(*arguments, status=(0, 1, 2), preexec_fn=confine)
        assert "out of memory" not in result.stderr, arguments


@pytest.fixture
def path(tmp_path):
    yield tmp_path / "a.pt"
    (tmp_path / "a.pt").unlink(missing_ok=True)


def test_values_in_a_pickle(path):
    assert accepted("inspect", torch_file(path, batched(b"N", 20_000_000 - 1)))["parameters"] == 0
    assert "limit of 20 million" in refused("inspect", torch_file(path, batched(b"N", 20_000_000)))


def with_extra_field(path, value):
    return safetensors_file(path, b'{"w":{"dtype":"U8","shape":[0],"data_offsets":[0,0],"x":%s}}' % value)


def test_values_in_json_and_in_gguf(path):
    def json_of(count):
        return with_extra_field(path, b"[" + b"0," * (count - 10) + b"0]")

    def gguf_of(count):
        return gguf_file(path, value=struct.pack("<IIQ", 9, 0, count - 1) + bytes(count - 1))

    for make in (json_of, gguf_of):
        accepted("verify", make(20_000_000))
        assert "limit of 20 million" in refused("verify", make(20_000_001))


def test_tensor_names_that_shared_references_multiply(path):
    names = tensor() + put(0) + b"0" + batched(get(0), 1000) + put(1) + b"0" + batched(get(1), 2000)
    assert accepted("inspect", torch_file(path, names))["parameters"] == 1
    assert "limit of 2 million" in refused("inspect", torch_file(path, names + get(0) + b"a"))
    doubling = b"".join(put(level) + b"0" + batched(get(level), 2) for level in range(40))
    assert "limit of 2 million" in refused("inspect", torch_file(path, tensor() + doubling))
    assert "limit of 2 million" in refused("inspect", gguf_file(path, tensors=2_000_001))


def test_such_names_are_counted_before_any_is_listed(path):
    doubling = b"".join(put(level) + b"0" + batched(get(level), 2) for level in range(60))
    little_memory = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_AS, (200 << 20, 200 << 20))}
    assert "limit of 2 million" in toolkit.refusal(
        "inspect", torch_file(path, tensor() + doubling), **little_memory
    )


def test_the_bytes_of_all_names(path):
    def names(count):
        return torch_file(path, tensor() + put(0) + b"0" + mapping(**{"k" * 999_990: batched(get(0), count)}))

    assert accepted("verify", names(499))["tensors"] == 499
    assert "limit of 500 MB" in refused("verify", names(501))


def test_strings_that_references_repeat(path):
    def repeats(count):
        return torch_file(path, text("x" * 1_000_000) + put(0) + b"0" + batched(get(0), count))

    accepted("inspect", repeats(500))
    assert "limit of 500 MB" in refused("inspect", repeats(503))


def test_nesting(path):
    def pickle_of(depth):
        return torch_file(path, b"]" * depth + tensor() + b"a" * depth)

    def json_of(depth):
        return with_extra_field(path, b"[" * (depth - 2) + b"]" * (depth - 2))

    def gguf_of(depth):
        return gguf_file(
            path, value=struct.pack("<I", 9) + struct.pack("<IQ", 9, 1) * (depth - 2) + bytes(12)
        )

    for make in (pickle_of, json_of, gguf_of):
        accepted("inspect", make(1000))
        for depth in (1001, 1_000_000):
            assert "limit of 1,000" in refused("inspect", make(depth))
    survives_every_command(pickle_of(1000))


def test_nesting_that_only_references_reveal(path):
    """Each tuple holds the one before. A reader that meets them in order never goes deep."""
    links = tensor() + put(0) + b"".join(get(slot) + b"\x85" + put(slot + 1) for slot in range(100_000))
    shallow = b"cmodule\nClass\n(" + links + b"tR"
    survives_every_command(torch_file(path, mapping(first=shallow, args=mapping(last=get(100_000)))))


def test_the_paths_of_hdf5_groups(path):
    torch_file(path, (b"}" + text("k" * 300)) * 900 + tensor() + b"s" * 900)
    assert "limit of 100 MB" in refused("convert", path, "--to", "hdf5", "--dry-run")


def test_settings_that_shared_references_multiply(path):
    large_integer = b"\x8b" + struct.pack("<I", 2000) + b"\x7f" * 2000
    wide = batched(b"K\1", 100_000) + large_integer + b"a" + b"2\x86" * 50
    survives_every_command(torch_file(path, mapping(model=mapping(w=tensor()), args=mapping(wide=wide))))
    assert not accepted("diff", path, path)["differs"]


def test_dimensions(path):
    def safetensors_of(shape):
        return safetensors_file(
            path, {"w": {"dtype": "F32", "shape": shape, "data_offsets": [0, 4]}}, bytes(4)
        )

    for make in (
        lambda shape: torch_file(path, tensor(shape)),
        lambda shape: npy_file(path, shape, bytes(4)),
        lambda shape: gguf_file(path, shape),
        safetensors_of,
    ):
        assert accepted("inspect", make([1] * 64), "--hash")["tensors"][0]["shape"] == [1] * 64
        assert "limit of 64" in refused("inspect", make([1] * 65))


def test_a_json_header(path):
    accepted("inspect", safetensors_file(path, b"{}".ljust(100_000_000)))
    assert "limit of 100 MB" in refused("inspect", safetensors_file(path, b"{}".ljust(100_000_001)))
    path.write_bytes(b'{"weight_map": {}}'.ljust(100_000_001))
    assert "limit of 100 MB" in refused("inspect", path)


@pytest.mark.parametrize("huge", [2**32 - 1, 2**39, 2**62, 2**64 - 1])
def test_huge_declared_lengths(path, huge):
    length = struct.pack("<Q", huge)
    entry = {"dtype": "F32", "shape": [huge, huge], "data_offsets": [0, huge]}
    for make in (
        lambda: torch_file(path, b"\x8d" + length),
        lambda: torch_file(path, b"\x96" + length),
        lambda: torch_file(path, tensor(stored=huge)),
        lambda: torch_file(path, tensor([huge], [huge])),
        lambda: safetensors_file(path, {"w": entry}),
        lambda: safetensors_file(path, {}, length=huge),
        lambda: npy_file(path, [huge]),
        lambda: gguf_file(path, [huge]),
        lambda: gguf_file(path, value=struct.pack("<I", 8) + length),
        lambda: gguf_file(path, value=struct.pack("<II", 9, 12) + length),
        lambda: raw_zip(path, {"a/data.pkl": (deflate_bomb(b"N.", 0)[0], min(huge, 2**32 - 2))}),
    ):
        assert "memory" not in refused("inspect", make())


def test_a_view_that_repeats_one_value(path):
    def repeating(count):
        return torch_file(path, mapping(w=tensor([2, count // 2])))

    out = path.with_name("a.safetensors")
    assert accepted("convert", repeating(2**32), "-o", out, "--dry-run")["output_bytes"] > 16 << 30
    assert "limit of 16 GiB" in refused("convert", repeating(2**32 + 2), "-o", out, "--dry-run")
    survives_every_command(repeating(2**60))
    assert accepted("shrink", path, "--in-place")["output_bytes"] < 2000


def test_a_pickle_that_is_a_deflate_bomb(path):
    def string_of(size):
        return torch_file(path, text(bytes(size - 8)), zipfile.ZIP_DEFLATED)

    accepted("inspect", string_of(200_000_000))
    assert "limit of 200 MB" in refused("inspect", string_of(200_000_001))
    bomb = deflate_bomb(b"\x80\2V", 4000)
    assert "limit of 200 MB" in refused("inspect", raw_zip(path, {"a/data.pkl": bomb}))


def test_a_tensor_that_is_a_deflate_bomb_is_streamed(path):
    count = 2100 << 18
    pickle = deflate_bomb(b"\x80\2" + tensor([count], [1], stored=count) + b".", 0)
    raw_zip(path, {"a/data.pkl": pickle, "a/data/0": deflate_bomb(b"", 2100)})
    assert accepted("verify", path)["faults"] == []


@pytest.mark.parametrize("protocol", [2, 5])
def test_a_numpy_array_in_a_pickle_is_streamed(path, protocol):
    def cramp():
        confine()
        resource.setrlimit(resource.RLIMIT_DATA, (48 << 20, 48 << 20))

    values = np.random.default_rng(0).random((4000, 2000))  # 61 MiB
    toolkit.save({"model": {"w": values}}, path, pickle_protocol=protocol)
    toolkit.run("convert", path, "--in-place", preexec_fn=cramp)
    assert np.array_equal(toolkit.load(path)["model"]["w"], values)


def test_running_out_of_memory_is_an_error_like_any_other(path):
    def cramp():
        confine()
        resource.setrlimit(resource.RLIMIT_AS, (500 << 20, 500 << 20))

    torch_file(path, batched(b"]", 10_000_000))
    assert "a.pt: out of memory" in toolkit.refusal("inspect", path, preexec_fn=cramp)
