"""Files that other people's software wrote, with the hashes that their own readers give."""

import hashlib
import json
import struct

import pytest
import torch
from toolkit import CORPUS, assert_same, listing, load, needs_corpus, report, run

pytestmark = needs_corpus
EXPECTED = json.loads((CORPUS / "expected.json").read_text()) if CORPUS.is_dir() else {}
TORCH_FILES = [name for name, entry in EXPECTED.items() if entry["format"].startswith("torch-")]


def expected_listing(entry):
    tensors = [*entry.get("tensors", []), *entry.get("derived_tensors", [])]
    tensors += [array for array in entry.get("numpy_values", []) if array["shape"]]
    tensors += [{**tensor, "path": "@constants/" + tensor["path"]} for tensor in entry.get("constants", [])]
    return {
        tensor["path"].removesuffix("/@args/0"): (
            tensor["dtype"].replace("F32", "float32"),
            tensor["shape"],
            tensor["sha256"],
        )
        for tensor in tensors
    }


@pytest.mark.parametrize("name", EXPECTED)
def test_hashes(name):
    # The first part of a split GGUF file stands for the whole model.
    entry = EXPECTED[name.replace("dummy-00001", "dummy-00002")]
    found = {
        path.replace("~1", "/").replace("@attributes/", ""): tensor
        for path, tensor in listing(CORPUS / name).items()
    }
    for storage in entry.get("bare_storages", []):
        assert found.pop(storage["path"])[:2] == (storage["dtype"], [storage["numel"]])
    assert found == expected_listing(entry)
    assert report("inspect", CORPUS / name)["format"] == EXPECTED[name]["format"]
    for scalar in (array for array in entry.get("numpy_values", []) if not array["shape"]):
        value = report("config", CORPUS / name, "--all")["all"][scalar["path"]]
        assert hashlib.sha256(struct.pack("<d", value)).hexdigest() == scalar["sha256"]


@pytest.mark.parametrize("name", TORCH_FILES)
def test_survives_a_rewrite(name, tmp_path):
    run("convert", CORPUS / name, "-o", tmp_path / "a.pt")
    assert listing(tmp_path / "a.pt") == listing(CORPUS / name)
    if EXPECTED[name].get("weights_only") == "agrees" and "bare_storages" not in EXPECTED[name]:
        options = {"weights_only": True, "map_location": "cpu"}
        assert_same(load(tmp_path / "a.pt", **options), load(CORPUS / name, **options))


@pytest.mark.parametrize("name", [name for name in TORCH_FILES if "optim_states" not in name])
def test_shrinks_to_a_file_that_needs_no_gpu(name, tmp_path):
    report("shrink", CORPUS / name, "-o", tmp_path / "a.pt")
    assert {tensor["device"] for tensor in report("inspect", tmp_path / "a.pt", "--tensors")["tensors"]} == {
        "cpu"
    }
    if EXPECTED[name].get("weights_only") == "agrees":
        load(tmp_path / "a.pt", weights_only=True)


def test_deepspeed_shards_consolidate(tmp_path):
    folder = CORPUS / "awslabs-sockeye"
    assert [section["role"] for section in report("inspect", folder)["sections"]] == ["weights", "optimizer"]
    run("edit", folder, "--extract", "*", "--strip-prefix", "model.", "-o", tmp_path / "a.pt")
    ours, theirs = (
        load(tmp_path / "a.pt", map_location="cpu"),
        load(folder / "params.00000", weights_only=True),
    )
    assert ours.keys() == theirs.keys()
    # Sockeye's converter also recomputes its sinusoids, and reorders the rows of two fused projections.
    for name in ("encoder.pos_embedding.weight", "decoder.pos_embedding.weight"):
        torch.testing.assert_close(ours[name], theirs.pop(name), atol=1e-7, rtol=0)
    for name in (
        "encoder.layers.0.self_attention.ff_in.weight",
        "decoder.layers.0.enc_attention.ff_kv.weight",
    ):
        assert sorted(ours[name].tolist()) == sorted(theirs.pop(name).tolist())
    assert all(torch.equal(ours[name], theirs[name]) for name in theirs)
    # This run was in fp32, so DeepSpeed's own working copy is a second witness, for every weight.
    module = load(folder / "mp_rank_00_model_states.pt", map_location="cpu", weights_only=True)["module"]
    assert all(torch.equal(ours[name], module["model." + name]) for name in ours)
    assert ours["output_layer.weight"].data_ptr() == ours["embedding_source.embedding.weight"].data_ptr()


@pytest.mark.parametrize(
    ("name", "layout", "roles"),
    [
        ("tracel-ai-burn/checkpoint.pt", "plain", ["weights", "optimizer"]),
        (
            "chemprop-chemprop/example_model_v2_regression_mol.ckpt",
            "lightning",
            ["weights", "optimizer", "other"],
        ),
        ("awslabs-sockeye/mp_rank_00_model_states.pt", "deepspeed", ["weights"]),
        ("oarriaga-face_classification/tiny_XCEPTION_KDEF.hdf5", "keras", ["weights", "optimizer"]),
        ("meta-pytorch-torchtune/tiny_fair_checkpoint.pt", "state_dict", ["weights"]),
    ],
)
def test_layouts(name, layout, roles):
    found = report("inspect", CORPUS / name)
    assert found["layout"] == layout
    assert list(dict.fromkeys(section["role"] for section in found["sections"])) == roles
