"""ggml's block types, judged by llama-quantize and by the gguf package."""

import re

import gguf
import numpy as np
import pytest
import torch
from llama_tools import (
    byte_pairs,
    downloaded,
    llama,
    perplexity,
    perplexity_by_transformers,
    reading,
    save_tiny,
)
from safetensors.torch import load_file, save_file
from toolkit import refusal, report, run

MIXES = ["q8_0", "q6_k", "q5_k_m", "q4_k_m", "q4_0"]
SMALL_BLOCKS = {"Q4_0", "Q5_0", "Q5_1", "Q8_0"}


def folder_and_file(parent, model_type, **settings):
    torch.manual_seed(0)
    folder = save_tiny(parent / "model", model_type, byte_pairs(), torch.bfloat16, **settings)
    run("convert", folder, "-o", parent / "model.gguf")
    return folder, parent / "model.gguf"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """The down projections' rows are no multiple of 256, so they take the fallback types."""
    sizes = {"hidden_size": 256, "intermediate_size": 96, "num_hidden_layers": 8, "num_key_value_heads": 1}
    return folder_and_file(tmp_path_factory.mktemp("llama"), "llama", **sizes)


def tensors_of(path):
    return {tensor.name: tensor for tensor in gguf.GGUFReader(path).tensors}


def values(tensor):
    return gguf.dequantize(tensor.data, tensor.tensor_type).astype(np.float64)


def types_of(tensors):
    return {name: tensor.tensor_type.name for name, tensor in tensors.items()}


def both_ways(model, mix, tmp_path, *flags):
    found = report("quantize", model[0], "-o", tmp_path / "ours.gguf", "--type", mix, "--force", *flags)
    llama("quantize", *flags, model[1], tmp_path / "theirs.gguf", mix, 1)
    ours, theirs = tensors_of(tmp_path / "ours.gguf"), tensors_of(tmp_path / "theirs.gguf")
    assert types_of(ours) == types_of(theirs)
    return found, ours, theirs


@pytest.mark.parametrize("mix", MIXES)
def test_each_mix_has_the_types_and_the_error_of_llama_quantize(model, mix, tmp_path):
    found, ours, theirs = both_ways(model, mix, tmp_path)
    originals = tensors_of(model[1])
    assert {entry["name"] for entry in found["quantized"]} == {name for name in ours if "norm" not in name}
    for entry in found["quantized"]:
        name, original = entry["name"], values(originals[entry["name"]])
        error = values(ours[name]) - original
        assert entry["relative_error"] == pytest.approx(
            np.linalg.norm(error) / np.linalg.norm(original), rel=1e-4
        )
        assert entry["max_error"] == pytest.approx(np.abs(error).max(), rel=1e-4)
        assert np.linalg.norm(error) < 1.01 * np.linalg.norm(values(theirs[name]) - original)
        assert entry["type"] not in SMALL_BLOCKS or np.array_equal(ours[name].data, theirs[name].data)
    assert found["worst"] == max(found["quantized"], key=lambda entry: entry["relative_error"])

    text = run("quantize", model[1], "-o", tmp_path / "again.gguf", "--type", mix).stdout
    assert found["worst"]["name"] in text
    assert (tmp_path / "again.gguf").read_bytes() == (tmp_path / "ours.gguf").read_bytes()
    planned = report("quantize", model[0], "--type", mix, "--dry-run")
    assert (planned["output_bytes"], planned["worst"]) == ((tmp_path / "ours.gguf").stat().st_size, None)


def test_fused_and_transposed_matrices_get_the_types_of_llama_quantize(tmp_path):
    model = folder_and_file(tmp_path, "gpt2", hidden_size=256, num_hidden_layers=4, n_inner=256)
    for mix in ("q4_k_m", "q5_k_m"):
        both_ways(model, mix, tmp_path)
    assert perplexity(tmp_path / "ours.gguf") == pytest.approx(perplexity(model[1]), rel=0.1)


@pytest.mark.parametrize(("mix", "form"), [("q4_k_m", "gguf"), ("q5_k_m", "gguf"), ("q4_0", "dat")])
def test_an_importance_matrix_moves_the_error_to_where_it_matters_less(model, mix, form, tmp_path):
    llama("imatrix", *reading(model[1], 1), "-o", tmp_path / "matrix.gguf")
    if form == "dat":
        llama("imatrix", *reading(model[1], 1), "--output-format", "dat", "-o", tmp_path / "matrix.dat")
    found, ours, theirs = both_ways(model, mix, tmp_path, "--imatrix", tmp_path / f"matrix.{form}")
    assert found["warnings"] == []
    run("quantize", model[1], "-o", tmp_path / "plain.gguf", "--type", mix)
    originals, sums = tensors_of(model[1]), tensors_of(tmp_path / "matrix.gguf")

    def weighted_error(tensors):
        return sum(
            ((values(tensors[name]) - values(originals[name])) ** 2 * sums[f"{name}.in_sum2"].data).sum()
            for name in originals
            if f"{name}.in_sum2" in sums
        )

    assert weighted_error(ours) < 1.02 * weighted_error(theirs)
    assert weighted_error(ours) < 0.97 * weighted_error(tensors_of(tmp_path / "plain.gguf"))

    other, _ = folder_and_file(tmp_path, "llama")
    flags = ["--type", mix, "--dry-run", "--imatrix"]
    assert "another model" in refusal("quantize", other, *flags, tmp_path / f"matrix.{form}")
    for wrong in (model[1], other / "config.json"):
        assert "no importance matrix" in refusal("quantize", other, *flags, wrong)


@pytest.mark.parametrize(
    "kind",
    [
        "Q4_0",
        "Q4_1",
        "Q5_0",
        "Q5_1",
        "Q8_0",
        "Q2_K",
        "Q3_K",
        "Q4_K",
        "Q5_K",
        "Q6_K",
        "IQ4_NL",
        "IQ4_XS",
        "MXFP4",
        "TQ2_0",
    ],
)
def test_each_type_decodes_as_in_the_gguf_package(model, kind, tmp_path):
    flags = ["--token-embedding-type", kind.lower(), "--output-tensor-type", "q8_0"]
    llama("quantize", *flags, model[1], tmp_path / "in.gguf", "q8_0", 1)
    command = ["convert", tmp_path / "in.gguf", "--to", "huggingface", "-o", tmp_path / "out"]
    if kind == "TQ2_0":
        assert kind in refusal(*command)
        return
    assert report(*command)["warning_codes"] == ["widened"]
    stored = tensors_of(tmp_path / "in.gguf")["token_embd.weight"]
    assert stored.tensor_type.name == kind
    assert np.array_equal(
        load_file(tmp_path / "out/model.safetensors")["model.embed_tokens.weight"], values(stored)
    )


def test_keep_takes_the_names_of_either_side(model, tmp_path):
    flags = ["-o", tmp_path / "out.gguf", "--type", "q4_0"]
    assert "matches no weight" in refusal("quantize", model[0], *flags, "--keep", "nothing")
    found = report("quantize", model[0], *flags, "--keep", "lm_head.*", "--keep", "blk.3.attn_q.*")
    assert found["kept"] == ["output.weight", "blk.3.attn_q.weight"]
    assert [name for name, kind in types_of(tensors_of(flags[1])).items() if kind == "BF16"] == found["kept"]
    assert "already" in refusal("quantize", flags[1], "--type", "q8_0", "--dry-run")
    assert ".gguf" in refusal("quantize", model[0], "--type", "q8_0", "-o", tmp_path / "out.safetensors")


@pytest.mark.parametrize("mix", ["q8_0", "q4_k_m", "q4_0"])
def test_flat_rows_are_kept_and_values_out_of_range_are_refused(mix, tmp_path):
    folder, _ = folder_and_file(tmp_path, "llama", hidden_size=256, num_hidden_layers=1, intermediate_size=40)
    weights = load_file(folder / "model.safetensors")
    flat = torch.tensor([0, 1e-40, 0.25, -0.25])[:, None]
    for name in ("lm_head.weight", "model.layers.0.mlp.up_proj.weight"):
        weights[name][:4] = flat
    save_file(weights, folder / "model.safetensors")
    command = ["quantize", folder, "-o", tmp_path / "out.gguf", "--type", mix]
    assert report(*command)["warning_codes"] == ["not_cast"]
    for name in ("output.weight", "blk.0.ffn_up.weight"):
        assert np.allclose(values(tensors_of(tmp_path / "out.gguf")[name])[:4], flat, rtol=0.01, atol=1e-30)
    (tmp_path / "out.gguf").unlink()
    for value in (float("nan"), float("-inf"), 1e12):
        weights["model.layers.0.mlp.up_proj.weight"][7, 9] = value
        save_file(weights, folder / "model.safetensors")
        assert re.search("blk.0.ffn_up.weight holds NaN", refusal(*command))
    assert not (tmp_path / "out.gguf").exists()


def test_smollm_in_q4_k_m_is_as_small_and_as_good_as_by_llama_quantize(tmp_path):
    folder = downloaded("HuggingFaceTB/SmolLM2-135M-Instruct")
    run("convert", folder, "-o", tmp_path / "whole.gguf")
    both_ways((folder, tmp_path / "whole.gguf"), "q4_k_m", tmp_path)
    ours, theirs = tmp_path / "ours.gguf", tmp_path / "theirs.gguf"
    assert ours.stat().st_size == pytest.approx(theirs.stat().st_size, rel=0.01)
    figures = perplexity(ours, chunks=4), perplexity(theirs, chunks=4)
    print("sizes:", ours.stat().st_size, theirs.stat().st_size, "perplexities:", *figures)
    assert figures[0] == pytest.approx(figures[1], rel=0.02)


def test_an_adapter_is_merged_on_the_way(tmp_path):
    import peft
    import transformers

    folder = save_tiny(tmp_path / "base", "llama", byte_pairs())
    settings = peft.LoraConfig(r=4, lora_alpha=2, target_modules="all-linear", init_lora_weights=False)
    tuned = peft.get_peft_model(transformers.AutoModelForCausalLM.from_pretrained(folder), settings)
    tuned.save_pretrained(tmp_path / "adapter")
    run("quantize", folder, "--adapter", tmp_path / "adapter", "-o", tmp_path / "out.gguf", "--type", "q8_0")
    before = perplexity_by_transformers(folder)
    tuned.merge_and_unload().save_pretrained(folder)
    merged = pytest.approx(perplexity_by_transformers(folder), rel=0.02)
    assert perplexity(tmp_path / "out.gguf") == merged != before
