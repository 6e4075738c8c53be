"""safetensors, HDF5, NumPy and GGUF, judged by their own libraries."""

import json
import random
import struct
import zipfile

import h5py
import numpy as np
import pytest
import safetensors.torch
import torch
from toolkit import (
    assert_same,
    described,
    diff,
    listing,
    load,
    refusal,
    report,
    rewritten,
    run,
    save,
    shares_storage,
)


def weights():
    embedding = torch.randn(6, 4)
    return {
        "flag": torch.tensor([True, False, True]),
        "embed.weight": embedding,
        "a/b": torch.randn(3, 5).half().t(),
        "brain": torch.randn(7).bfloat16(),
        "steps": torch.tensor(3),
        "empty": torch.zeros(0, 2),
        "wave": torch.randn(2, dtype=torch.complex64),
        "head.weight": embedding,
    }


def as_listing(tensors):
    return {name.replace("/", "~1"): described(tensor) for name, tensor in tensors.items()}


def test_safetensors_holds_the_weights_and_says_what_it_left_out(tmp_path):
    model = weights()
    path = save(
        {
            "model": model,
            "epoch": 3,
            "optimizer": {"state": {0: {"exp_avg": torch.ones(9)}}, "param_groups": []},
        },
        tmp_path / "a.pt",
    )
    warnings = " ".join(report("convert", path, "-o", tmp_path / "a.safetensors")["warnings"])
    assert "left out: epoch, optimizer" in warnings and "head.weight" in warnings
    with safetensors.safe_open(tmp_path / "a.safetensors", "pt") as file:
        assert file.metadata()["head.weight"] == "embed.weight" and file.metadata()["format"] == "pt"
    assert as_listing(safetensors.torch.load_file(tmp_path / "a.safetensors")) | as_listing(
        {"head.weight": model["head.weight"]}
    ) == as_listing(model)

    back, _ = rewritten("convert", tmp_path / "a.safetensors")
    assert_same(dict(back), model)
    assert shares_storage(back["embed.weight"], back["head.weight"])
    run("diff", save(model, tmp_path / "bare.pt"), tmp_path / "a.safetensors", status=0)


@pytest.mark.parametrize(
    ("flags", "names"),
    [(["--prefer-name", "head.*"], {"head.weight"}), (["--copy-tied"], {"embed.weight", "head.weight"})],
)
def test_the_user_chooses_which_tied_names_are_stored(flags, names, tmp_path):
    report("convert", save(weights(), tmp_path / "a.pt"), "-o", tmp_path / "a.safetensors", *flags)
    assert {
        name for name in safetensors.torch.load_file(tmp_path / "a.safetensors") if name.endswith(".weight")
    } == names
    assert listing(tmp_path / "a.safetensors") == listing(tmp_path / "a.pt")


def test_the_aliases_of_the_safetensors_library_return(tmp_path):
    model = torch.nn.Sequential(torch.nn.Embedding(5, 3), torch.nn.Linear(3, 5))
    model[1].weight = model[0].weight
    safetensors.torch.save_model(model, tmp_path / "a.safetensors", {"note": "1.bias"})
    assert listing(tmp_path / "a.safetensors") == as_listing(model.state_dict())
    run("cast", tmp_path / "a.safetensors", "--dtype", "bf16", "--in-place")
    with safetensors.safe_open(tmp_path / "a.safetensors", "pt") as file:
        assert file.metadata()["note"] == "1.bias" and file.get_tensor("0.weight").dtype == torch.bfloat16


def test_what_a_flat_format_cannot_hold_is_refused(tmp_path):
    for name, tensor in (
        ("sparse", torch.eye(2).to_sparse()),
        ("qint8", torch.quantize_per_tensor(torch.ones(2), 1, 0, torch.qint8)),
    ):
        assert name in refusal(
            "convert", save({"w": tensor}, tmp_path / "a.pt"), "-o", tmp_path / "a.safetensors"
        )
    assert "--to" in refusal("convert", tmp_path / "a.pt", "-o", tmp_path / "a.gguf")


def test_sharded_pytorch_bins_and_shard_names_that_leave_the_folder(tmp_path):
    model, folder = weights(), tmp_path / "model"
    folder.mkdir()
    names = {name: f"pytorch_model-{index % 2}.bin" for index, name in enumerate(model)}
    for shard in set(names.values()):
        save({name: model[name] for name in model if names[name] == shard}, folder / shard)
    index = folder / "pytorch_model.bin.index.json"
    index.write_text(json.dumps({"weight_map": names}))
    assert listing(folder) == listing(index) == as_listing(model)

    outside = save({"w": torch.ones(1)}, tmp_path / "outside.bin")
    for name in ("../outside.bin", str(outside)):
        index.write_text(json.dumps({"weight_map": {"w": name}}))
        assert "not inside its folder" in refusal("inspect", folder)
    index.write_text(json.dumps({"weight_map": {"w": "pytorch_model-0.bin"}}))
    assert "lacks it" in refusal("inspect", folder)


@pytest.fixture
def model_folder(tmp_path):
    folder = tmp_path / "model"
    folder.mkdir()
    safetensors.torch.save_file({"fc.weight": torch.ones(2, 2)}, folder / "model.safetensors")
    (folder / "config.json").write_text('{"model_type": "toy"}')
    return folder


def test_replacing_the_model_in_a_folder_keeps_its_other_weights_and_its_privacy(model_folder, tmp_path):
    old = ["pytorch_model-00001-of-00002.bin", "pytorch_model.bin", "model-00002-of-00002.safetensors"]
    old += ["model.safetensors.index.json", "pytorch_model.bin.index.json"]
    others = ["model.gguf", "model.onnx", "model_best.pt", "model.fp16.safetensors", "model-v2.safetensors"]
    output = tmp_path / "output"
    output.mkdir(mode=0o700)
    for name in old + others:
        (output / name).write_text(name)
    run("cast", model_folder, "-o", output, "--dtype", "fp16", "--force")
    assert {path.name for path in output.iterdir()} == {*others, "config.json", "model.safetensors"}
    assert [(output / name).read_text() for name in others] == others
    assert output.stat().st_mode & 0o777 == 0o700


def test_a_model_written_into_its_inputs_folder_never_removes_the_input(tmp_path):
    flags = ["-o", tmp_path, "--max-shard-size", "1MB", "--force"]
    source = save(weights(), tmp_path / "pytorch_model.bin")
    assert "pytorch_model.bin: it is the input" in refusal("convert", source, *flags)
    run("convert", source.rename(tmp_path / "model.pt"), *flags)
    assert {path.name for path in tmp_path.iterdir()} == {"model.pt", "model.safetensors"}


@pytest.mark.parametrize("flags", [[], ["--compress", "4"]])
def test_h5py_reads_groups_hard_links_and_exact_bfloat16(flags, tmp_path):
    model = weights() | {"large": torch.randn(1200, 301).round()}
    report("convert", save({"model": model, "lr": 0.5}, tmp_path / "a.pt"), "-o", tmp_path / "a.h5", *flags)
    with h5py.File(tmp_path / "a.h5") as file:
        group = file["model"]
        assert list(file) == ["model"] and group["head.weight"] == group["embed.weight"]
        assert (group["large"].compression == "gzip") == bool(flags)
        assert np.array_equal(group["brain"].astype("f4")[()], model.pop("brain").float().numpy())
        assert all(
            described(np.asarray(group[name.replace("/", "~1")][()])) == described(tensor)
            for name, tensor in model.items()
        )
    run("diff", tmp_path / "a.pt", tmp_path / "a.h5", status=0)
    run("convert", tmp_path / "a.pt", "-o", tmp_path / "b.h5", *flags)
    assert (tmp_path / "a.h5").read_bytes() == (tmp_path / "b.h5").read_bytes()


def test_later_changes_by_h5py_are_seen(tmp_path):
    run(
        "convert",
        save({"model": {"w": torch.zeros(2)}, "lr": 0.5}, tmp_path / "a.pt"),
        "-o",
        tmp_path / "a.h5",
    )
    with h5py.File(tmp_path / "a.h5", "r+") as file:
        file["model/w"][1] = 4
    assert_same(
        rewritten("convert", tmp_path / "a.h5")[0], {"model": {"w": torch.tensor([0.0, 4])}, "lr": 0.5}
    )
    with h5py.File(tmp_path / "a.h5", "r+") as file:
        file["model/extra"] = [1]
    back, found = rewritten("convert", tmp_path / "a.h5")
    assert list(back["model"]) == ["w", "extra"] and "without its settings" in found["warnings"][0]


def test_hdf5_that_h5py_wrote(tmp_path):
    grid = np.random.default_rng(0).integers(0, 9, (300, 70, 31)).astype("f4")
    with h5py.File(tmp_path / "a.mat", "w", userblock_size=512) as file:
        file.create_dataset(
            "a/gzip", data=grid, chunks=(64, 9, 5), compression="gzip", shuffle=True, fletcher32=True
        )
        file.create_dataset("a/lzf", data=grid[:20], compression="lzf")
        file.create_dataset("unwritten", (3, 2), "i2", fillvalue=7)
        file["big_endian"], file["scalar"], file["text"] = grid[0].astype(">f8"), np.uint16(9), "words"
        file["hard"], file["soft"], file["a/loop"] = file["scalar"], h5py.SoftLink("/a/lzf"), file["a"]
        file.attrs["lr"] = 0.5
        expected = {
            name: described(np.asarray(file[name][()]))
            for name in ("a/gzip", "a/lzf", "unwritten", "big_endian", "scalar", "hard", "soft")
        }
    assert listing(tmp_path / "a.mat") == expected
    assert report("config", tmp_path / "a.mat")["settings"] == {"@metadata/lr": 0.5}
    assert "/text" in run("inspect", tmp_path / "a.mat").stderr
    assert "would lose" in refusal("shrink", tmp_path / "a.mat", "--in-place")


def test_a_keras_file_keeps_the_attributes_and_groups_that_keras_loads_by(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.attrs["model_config"] = '{"class_name": "Sequential"}'
        file["model_weights/dense/dense/kernel:0"], file["optimizer_weights/m:0"] = (
            np.ones((2, 3), "f4"),
            np.ones(6, "f4"),
        )
        file["model_weights"].attrs["layer_names"] = np.array([b"dense", b"dropout"])
        file["model_weights/dense"].attrs["weight_names"] = ["dense/kernel:0"]
        file.create_group("model_weights/dropout").attrs["weight_names"] = []
    report("shrink", tmp_path / "a.h5", "-o", tmp_path / "b.h5")
    with h5py.File(tmp_path / "b.h5") as file:
        assert (
            list(file) == ["model_weights"] and file.attrs["model_config"] == '{"class_name": "Sequential"}'
        )
        assert file["model_weights"].attrs["layer_names"].tolist() == [b"dense", b"dropout"]
        assert file["model_weights/dense"].attrs["weight_names"].tolist() == ["dense/kernel:0"]
        assert len(file["model_weights/dropout"].attrs["weight_names"]) == 0
        assert file["model_weights/dense/dense/kernel:0"].dtype == "f2"


@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_keras_3_weights_and_archives(compression, tmp_path):
    with h5py.File(tmp_path / "a.weights.h5", "w") as file:
        file["layers/dense/vars/0"], file["optimizer/vars/0"] = np.eye(40, dtype="f4"), np.ones(6, "f4")
        file.create_group("vars")
    with zipfile.ZipFile(tmp_path / "a.keras", "w", compression) as archive:
        archive.writestr("metadata.json", '{"keras_version": "3.3.3"}')
        archive.writestr("config.json", '{"class_name": "Sequential"}')
        archive.write(tmp_path / "a.weights.h5", "model.weights.h5")
    for name in ("a.weights.h5", "a.keras"):
        found = report("inspect", tmp_path / name)
        assert (found["layout"], found["parameters"], [section["role"] for section in found["sections"]]) == (
            "keras",
            1600,
            ["weights", "optimizer"],
        )
        assert listing(tmp_path / name)["layers/dense/vars/0"] == described(np.eye(40, dtype="f4"))


@pytest.mark.parametrize("kind", ["external link", "external storage", "virtual dataset"])
def test_hdf5_that_reaches_into_other_files_is_refused(kind, tmp_path):
    other = str(tmp_path / "other.h5")
    with h5py.File(other, "w") as file:
        file["w"] = np.ones(2)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        if kind == "external link":
            file["w"] = h5py.ExternalLink(other, "/w")
        elif kind == "external storage":
            file.create_dataset("w", (2,), "f8", external=[(other, 0, 16)])
        else:
            layout = h5py.VirtualLayout((2,), "f8")
            layout[:] = h5py.VirtualSource(other, "w", (2,))
            file.create_virtual_dataset("w", layout)
    assert kind in refusal("inspect", tmp_path / "a.h5")


def test_damaged_hdf5_ends_in_our_error(tmp_path):
    # The oldest version of the format has no checksums, so damage reaches deep into libhdf5.
    with h5py.File(tmp_path / "a.h5", "w", libver="earliest") as file:
        file.create_dataset("g/w", data=np.arange(60.0).reshape(6, 10), chunks=(3, 5)).attrs["unit"] = [
            "m",
            "s",
        ]
    original, chance = (tmp_path / "a.h5").read_bytes(), random.Random(0)
    used = [at for at, byte in enumerate(original) if byte and at > 8]
    refused = 0
    for _ in range(150):
        damaged = bytearray(original)
        damaged[chance.choice(used) + chance.randrange(2) - 1] = chance.randrange(256)
        (tmp_path / "a.h5").write_bytes(damaged)
        result = run("inspect", tmp_path / "a.h5", "--hash", status=(0, 2))
        assert result.returncode == 0 or result.stderr.splitlines()[-1].startswith(f"ckpt: {tmp_path}/a.h5: ")
        refused += result.returncode == 2
    assert refused > 30
    (tmp_path / "a.h5").write_bytes(original[:-100])
    assert "truncated" in refusal("inspect", tmp_path / "a.h5")


@pytest.mark.parametrize("write", [np.savez, np.savez_compressed])
def test_numpy_archives_and_arrays(write, tmp_path):
    grid = np.arange(24.0).reshape(2, 3, 4)
    arrays = {
        "c": grid,
        "fortran": np.asfortranarray(grid),
        "big": grid.astype(">i4"),
        "scalar": np.array(True),
    }
    write(tmp_path / "a.npz", **arrays, words=np.array(["a"]), objects=np.array([{}]))
    assert listing(tmp_path / "a.npz") == as_listing(arrays)
    assert "words.npy" in run("inspect", tmp_path / "a.npz").stderr
    np.save(tmp_path / "a.npy", arrays["fortran"])
    assert torch.equal(rewritten("convert", tmp_path / "a.npy")[0], torch.from_numpy(grid))


def test_numpy_reads_our_archive(tmp_path):
    model = weights()
    found = report("convert", save(model, tmp_path / "a.pt"), "-o", tmp_path / "a.npz")
    assert as_listing(dict(np.load(tmp_path / "a.npz"))) == as_listing(
        model | {"brain": model["brain"].float()}
    )
    assert "widened exactly to float32: brain" in " ".join(found["warnings"])
    assert {tensor["status"] for tensor in diff(tmp_path / "a.pt", tmp_path / "a.npz")["tensors"]} == {"same"}


def test_quantized_gguf_has_sizes_and_metadata_but_no_values(tmp_path):
    def text(words):
        return struct.pack("<Q", len(words)) + words.encode()

    header = (
        b"GGUF"
        + struct.pack("<IQQ", 3, 3, 1)
        + text("general.architecture")
        + struct.pack("<I", 8)
        + text("llama")
    )
    for name, shape, kind, offset in (
        ("q", (512, 3), 12, 0),
        ("future", (64, 1), 250, 864),
        ("norm", (2, 1), 1, 896),
    ):
        header += text(name) + struct.pack("<I2QIQ", 2, *shape, kind, offset)
    (tmp_path / "a.gguf").write_bytes(
        header.ljust(-(-len(header) // 32) * 32, b"\0") + bytes(896) + np.array([1, 2], "f2").tobytes()
    )
    found = report("inspect", tmp_path / "a.gguf", "--stats")
    assert (
        found["by_dtype"] == {"Q4_K": 864, "GGML_TYPE_250": 32, "float16": 4}
        and found["parameters"] == 1536 + 64 + 2
    )
    assert [tensor["stats"] and tensor["stats"]["max"] for tensor in found["tensors"]] == [None, None, 2]
    assert report("config", tmp_path / "a.gguf")["settings"] == {"@metadata/general.architecture": "llama"}
    assert "Q4_K" in refusal("convert", tmp_path / "a.gguf", "-o", tmp_path / "a.pt")
    run("edit", tmp_path / "a.gguf", "--extract", "norm", "-o", tmp_path / "a.pt")
    assert load(tmp_path / "a.pt")["norm"].tolist() == [[1, 2]]
