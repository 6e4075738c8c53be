"""diff and verify claim what they measured, and serve as gates in a pipeline."""

import argparse

import gguf
import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import save_file
from toolkit import diff, refusal, report, run, save


def test_a_tolerance_is_that_of_allclose(tmp_path):
    before = {"fc.weight": torch.randn(64, 64), "head.weight": torch.randn(4, 4)}
    after = {"fc.weight": before["fc.weight"].half(), "head.weight": before["head.weight"]}
    paths = save(before, tmp_path / "a.pt"), save(after, tmp_path / "b.pt")
    verdicts = set()
    for atol, rtol in [(0, 0), (1e-4, 0), (2e-3, 0), (1e-7, 1e-4), (1e-7, 5e-4)]:
        is_close = torch.allclose(after["fc.weight"].double(), before["fc.weight"].double(), rtol, atol)
        found = report("diff", *paths, "--atol", atol, "--rtol", rtol, status=0 if is_close else 1)
        assert [tensor["status"] for tensor in found["tensors"]] == [
            "close" if is_close else "changed",
            "same",
        ]
        verdicts.add(is_close)
    assert verdicts == {True, False}
    after["fc.weight"][0, 0] = torch.nan
    run("diff", paths[0], save(after, paths[1]), "--atol", "1e9", status=1)
    assert "--atol" in refusal("diff", *paths, "--atol=-1")


def test_only_compares_the_chosen_tensors(tmp_path):
    body = torch.randn(4, 4)
    paths = [
        save(
            {"model": {"body.weight": body, "head.weight": torch.randn(size, 4)}, "step": size},
            tmp_path / f"{size}.pt",
        )
        for size in (2, 3)
    ]
    assert [tensor["path"] for tensor in report("diff", *paths, "--only", "body.*")["tensors"]] == [
        "model/body.weight"
    ]
    run("diff", *paths, "--only", "head.*", status=1)
    assert "matches no tensor" in refusal("diff", *paths, "--only", "bdoy.*")


def test_old_names_and_a_base_models_prefix_are_paired_and_layers_are_in_order(tmp_path):
    config = transformers.BertConfig(
        vocab_size=8, hidden_size=4, num_hidden_layers=12, num_attention_heads=1, intermediate_size=4
    )
    state = transformers.BertModel(config).state_dict()
    old_names = {
        "bert." + name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): tensor + 1
        for name, tensor in state.items()
    }
    save_file(old_names, tmp_path / "a.safetensors")
    save_file(state, tmp_path / "b.safetensors")
    found = diff(tmp_path / "a.safetensors", tmp_path / "b.safetensors")
    assert {tensor["status"] for tensor in found["tensors"]} == {"renamed"}
    for modules in (
        found["modules"],
        report("inspect", tmp_path / "b.safetensors", "--by", "module")["modules"],
    ):
        assert [module["name"] for module in modules if "layer" in module["name"]] == [
            f"encoder.layer.{index}" for index in range(12)
        ]


def test_movement_covers_complex_weights_and_no_counters(tmp_path):
    before = {
        "fft.weight": torch.randn(4, 4, dtype=torch.cfloat),
        **torch.nn.Sequential(torch.nn.BatchNorm1d(4)).state_dict(),
    }
    after = before | {
        "fft.weight": before["fft.weight"] + (3 + 4j),
        "0.num_batches_tracked": torch.tensor(9000),
    }
    fft, norm = diff(save(before, tmp_path / "a.pt"), save(after, tmp_path / "b.pt"))["modules"]
    assert fft["max_abs"] == pytest.approx(5) and norm["frozen"]


def test_what_was_not_measured_is_not_frozen(tmp_path):
    matrix = np.random.default_rng(0).normal(size=(32, 256)).astype("f4")
    # ckpt has no decoder for the ternary type.
    for kind in (gguf.GGMLQuantizationType.Q8_0, gguf.GGMLQuantizationType.TQ2_0):
        writer = gguf.GGUFWriter(tmp_path / f"{kind.name}.gguf", "llama")
        writer.add_tensor("blk.0.attn_norm.weight", np.ones(32, "f4"))
        writer.add_tensor("blk.0.attn_q.weight", gguf.quantize(matrix, kind), raw_dtype=kind)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
    paths = tmp_path / "Q8_0.gguf", tmp_path / "TQ2_0.gguf"
    found = report("diff", *paths, "--atol", "1", status=1)
    assert [tensor["status"] for tensor in found["tensors"]] == ["same", "unknown"]
    assert not found["modules"][0]["frozen"] and "attn_q" in found["unconfirmed"][0]
    assert not [finding for finding in report("inspect", paths[0])["findings"] if finding["command"]]


def test_verify_checks_every_path_and_gives_the_worst_status(tmp_path):
    good = save({"w": torch.ones(2)}, tmp_path / "good.pt")
    bad = save({"w": torch.tensor([torch.nan])}, tmp_path / "bad.pt")
    run("verify", good, good)
    assert [len(result["faults"]) for result in report("verify", bad, good, status=1)["results"]] == [1, 0]
    missing, last = report("verify", tmp_path / "missing.pt", bad, status=2)["results"]
    assert "cannot open" in missing["error"]["message"] and last["faults"]


def test_strict_fails_what_weights_only_refuses(tmp_path):
    path = save({"model": {"w": torch.ones(2)}, "args": argparse.Namespace(lr=1)}, tmp_path / "a.pt")
    run("verify", path)
    assert [fault["code"] for fault in report("verify", path, "--strict", status=1)["faults"]] == ["import"]
    run("shrink", path, "--in-place", "--weights-only")
    run("verify", path, "--strict")


def test_config_makes_up_no_depth(tmp_path):
    config = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8, 8], depths=[2, 3])
    transformers.ResNetModel(config).save_pretrained(tmp_path)
    assert not report("config", tmp_path)["dimensions"]


def test_meta_tensors_have_shapes_to_compare_and_no_values_to_pass(tmp_path):
    real = save(torch.nn.Linear(8, 3).state_dict(), tmp_path / "real.pt")
    meta = save(torch.nn.Linear(4, 3, device="meta").state_dict(), tmp_path / "meta.pt")
    assert report("inspect", meta, "--hash", "--stats")["parameters"] == 15
    assert [tensor["status"] for tensor in diff(real, meta)["tensors"]] == ["reshaped", "unknown"]
    assert [fault["code"] for fault in report("verify", meta, status=1)["faults"]] == ["meta"]
