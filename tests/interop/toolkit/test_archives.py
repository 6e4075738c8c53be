"""Archives as inputs. The judge is the library that wrote each, and the same command on what it holds."""

import bz2
import gzip
import io
import lzma
import os
import shutil
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
import zstandard
from safetensors.torch import save_file
from toolkit import FAIRSEQ, assert_same, described, fixture, listing, load, refusal, report, run, save

COMPRESSORS = {
    "gz": lambda data: gzip.compress(data, 1),
    "bz2": bz2.compress,
    "xz": lambda data: lzma.compress(data, preset=0),
    "zst": lambda data: zstandard.ZstdCompressor(write_checksum=True).compress(data),
}


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("CKPT_SCRATCH_LIMIT", raising=False)


def weights():
    return {"layer.weight": torch.randn(300, 300), "layer.bias": torch.randn(300)}


def write(name, data):
    Path(name).write_bytes(data)
    return Path(name)


def tar_of(name, members, **options):
    with tarfile.open(name, "w", **options) as archive:
        for member, data in members.items():
            info = tarfile.TarInfo(member)
            if isinstance(data, tuple):
                (info.type, info.linkname), data = data, b""
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return Path(name)


def zip_of(name, members, compression=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(name, "w", compression) as archive:
        for member, data in members.items():
            archive.writestr(member, data)
    return Path(name)


@pytest.mark.parametrize("ending", COMPRESSORS)
def test_a_compressed_checkpoint_is_what_it_holds(ending):
    state, compress = weights(), COMPRESSORS[ending]
    save(state, "a.pt")
    save_file(state, "a.safetensors")
    np.savez("a.npz", **{name: tensor.numpy() for name, tensor in state.items()})
    for name in ("a.npz", "a.safetensors", "a.pt"):
        data = Path(name).read_bytes()
        # As parallel compressors write it: in several streams.
        path = write(f"{name}.{ending}", compress(data[:1000]) + compress(data[1000:]))
        assert listing(path) == {name: described(tensor) for name, tensor in state.items()}
    assert report("shrink", path, "--dry-run")["output"] == "a.small.pt"
    run("convert", path, "-o", "out.pt")
    assert_same(load("out.pt"), state)
    assert "never changed in place" in refusal("shrink", path, "--in-place")
    assert "it is the input" in refusal("shrink", path, "-o", path, "--to", "torch", "--force")


@pytest.mark.parametrize("ending", COMPRESSORS)
def test_damage_to_a_compressed_file_is_found(ending):
    save_file(weights(), "a.safetensors")
    data = bytearray(COMPRESSORS[ending](Path("a.safetensors").read_bytes()))
    for length in (len(data) // 2, len(data) - 2):
        assert "truncated" in refusal("inspect", write("cut", data[:length]))
    assert report("verify", "cut", status=1)["faults"][0]["code"] == "truncated"
    data[len(data) // 2] ^= 1
    assert "damaged" in refusal("convert", write("flipped", data), "-o", "out.pt")
    assert report("verify", "flipped", status=1)["faults"][0]["code"] == "checksum"


def test_a_window_past_the_limit_is_not_called_damage():
    wide = zstandard.ZstdCompressor(compression_params=zstandard.ZstdCompressionParameters(window_log=28))
    with wide.stream_writer(Path("a.zst").open("wb")) as stream:
        stream.write(Path(save(weights(), "a.pt")).read_bytes())
    assert "limit of 128 MiB" in refusal("verify", "a.zst")


def test_what_expands_past_the_limit_is_refused_and_leaves_nothing(monkeypatch):
    Path("scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(Path("scratch").resolve()))
    assert "limit of 256.0 MiB" in refusal(
        "inspect", write("bomb", COMPRESSORS["zst"](bytes(1 << 20)) * 5000)
    )
    data = save(weights(), Path("a.pt")).read_bytes()
    monkeypatch.setenv("CKPT_SCRATCH_LIMIT", "300KB")
    assert "CKPT_SCRATCH_LIMIT" in refusal("inspect", write("a.pt.gz", gzip.compress(data)))
    assert "CKPT_SCRATCH_LIMIT" in refusal("inspect", zip_of("a.zip", {"a.pt": data}))
    assert not os.listdir("scratch")
    monkeypatch.setenv("TMPDIR", "absent")
    for stored in (zip_of("a.zip", {"a.pt": data}, zipfile.ZIP_STORED), tar_of("a.tar", {"a.pt": data})):
        assert listing(stored) == listing("a.pt")


@pytest.mark.parametrize("ending", ["gz", "bz2"])
def test_a_release_of_fairseq(ending):
    folder = Path(
        shutil.copytree(FAIRSEQ / "mt_fp32/data-bin", "wmt.de-en", ignore=shutil.ignore_patterns("valid.*"))
    )
    shutil.copy(fixture("mt_fp32"), folder / "model.pt")
    with tarfile.open(f"wmt.de-en.tar.{ending}", f"w:{ending}") as archive:
        archive.add(folder)
    path = Path(archive.name)
    found = report("inspect", path)
    assert found["layout"] == "fairseq" and found["files"] == report("inspect", folder)["files"]
    run("diff", path, folder)
    assert "never changed in place" in refusal("shrink", path, "--in-place")
    assert Path(report("shrink", path, "--dry-run")["output"]).name == "wmt.de-en-small"
    run("shrink", path, "-o", "small")
    run("shrink", folder / "model.pt", "-o", "small.pt")
    assert_same(load("small/model.pt")["model"], load("small.pt")["model"])
    assert sorted(os.listdir("small")) == sorted(os.listdir(folder))
    for inside in ("model.pt", "wmt.de-en/model.pt"):
        assert listing(path / inside) == listing(folder / "model.pt")
    assert "it is the input" in refusal("shrink", path / "model.pt", "-o", path, "--to", "torch", "--force")
    assert "it holds dict." in refusal("inspect", path / "model9.pt")


@pytest.mark.parametrize("mode", ["w:", "w:gz"], ids=["plain", "older"])
def test_nemo(mode):
    Path("model").mkdir()
    state = weights()
    save(state, "model/model_weights.ckpt")
    write("model/model_config.yaml", b"sample_rate: 16000\n")
    with tarfile.open("model.nemo", mode) as archive:
        archive.add("model", arcname=".")
    assert report("inspect", "model.nemo")["layout"] == "nemo"
    assert "no format that ckpt writes" in refusal("shrink", "model.nemo", "-o", "small.nemo")
    run("shrink", "model.nemo", "-o", "small")
    assert_same(load("small/model_weights.ckpt"), {name: tensor.half() for name, tensor in state.items()})
    assert Path("small/model_config.yaml").read_text() == "sample_rate: 16000\n"


def test_stable_baselines3():
    from stable_baselines3 import PPO

    model = PPO("MlpPolicy", "CartPole-v1", n_steps=8, batch_size=8, n_epochs=1, seed=0).learn(8)
    model.save("agent.zip")
    found = report("inspect", "agent.zip")
    assert found["layout"] == "stable-baselines3"
    assert found["parameters"] == sum(parameter.numel() for parameter in model.policy.parameters())
    assert {section["role"] for section in found["sections"]} == {"weights", "optimizer"}
    run("strip", "agent.zip", "-o", "small")
    fresh = PPO("MlpPolicy", "CartPole-v1", seed=1)
    fresh.set_parameters(shutil.make_archive("small", "zip", "small"), exact_match=False)
    assert_same(dict(fresh.policy.state_dict()), dict(model.policy.state_dict()))
    run("cast", "agent.zip", "-o", "half", "--dtype", "fp16")
    loaded = PPO.load(shutil.make_archive("half", "zip", "half")).policy.state_dict()
    assert all(
        torch.equal(loaded[name], value.half().float()) for name, value in model.policy.state_dict().items()
    )


def test_keras_however_it_was_zipped():
    os.environ["KERAS_BACKEND"] = "torch"
    import keras

    model = keras.Sequential([keras.Input((300,)), keras.layers.Dense(300)])
    model.save("a.keras")
    expected = sorted(described(array) for array in model.get_weights())
    with zipfile.ZipFile("a.keras") as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    for path in [
        "a.keras",
        zip_of("deflated.keras", members),
        zip_of("nested.zip", {f"model/{name}": data for name, data in members.items()}),
        write("a.keras.gz", gzip.compress(Path("a.keras").read_bytes())),
    ]:
        assert report("inspect", path)["format"] == "keras"
        assert sorted(listing(path).values()) == expected


def test_a_zip_of_a_models_folder_checks_its_members():
    save_file(weights(), "model.safetensors")
    data = Path("model.safetensors").read_bytes()
    members = {
        "config.json": '{"model_type": "toy"}',
        "model.safetensors": data,
        "__MACOSX/._config.json": "x",
    }
    path = zip_of("a.zip", members, zipfile.ZIP_STORED)
    assert report("inspect", path)["format"] == "huggingface" and listing(path) == listing(
        "model.safetensors"
    )
    write(path, path.read_bytes().replace(data[-8:], bytes(8)))
    assert "checksum" in refusal("convert", path, "-o", "out.pt")
    assert "the bytes that hold these" in run("verify", path, status=1).stdout


@pytest.mark.parametrize(
    "kind", [tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT], ids=["ustar", "gnu", "pax"]
)
def test_long_names_and_links_in_a_tar(kind):
    long = "a" * 80 + "/" + "b" * 80 + ".txt"
    members = {
        "blobs/1": save(weights(), Path("a.pt")).read_bytes(),
        "model.pt": (tarfile.SYMTYPE, "blobs/1"),
        long: b"text",
        "same.txt": b"same",
        "hard.txt": (tarfile.LNKTYPE, "same.txt"),
        "outside.txt": (tarfile.SYMTYPE, "../a.pt"),
    }
    result = run("shrink", tar_of("a.tar", members, format=kind), "-o", "out")
    assert Path("out", long).read_text() == "text" and Path("out/hard.txt").read_text() == "same"
    assert "outside.txt" in result.stderr and not os.path.lexists("out/outside.txt")
    assert list(load("out/model.pt")) == list(weights())
    with tarfile.open("a.tar") as archive:
        end_of_a_member = archive.getmember("same.txt").offset
    assert "truncated" in refusal("inspect", write("cut.tar", Path("a.tar").read_bytes()[:end_of_a_member]))


@pytest.mark.parametrize("make", [tar_of, zip_of], ids=["tar", "zip"])
def test_no_member_leaves_the_output(make, tmp_path):
    data = save(weights(), Path("a.pt")).read_bytes()
    for name in ("../escaped", "a/../../escaped", str(tmp_path / "escaped"), "model.pt/escaped"):
        assert "it lists the file" in refusal(
            "shrink", make("a", {"model.pt": data, name: b"x"}), "-o", "out"
        )
    assert sorted(os.listdir()) == ["a", "a.pt"]


def test_clean_takes_no_archive_for_a_save():
    Path("run").mkdir()
    for step in (1, 2, 3):
        tar_of(f"run/model_step{step}.tar", {"model.pt": save(weights(), Path("a.pt")).read_bytes()})
    run("clean", "run", "--keep-last", "1", "--yes", status=(0, 2))
    assert len(os.listdir("run")) == 3
