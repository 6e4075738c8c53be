"""Each dequantizer gives the values that the library which wrote the codes gives."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import bitsandbytes
import gguf
import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from toolkit import diff, refusal, report, run
from transformers.integrations.bitsandbytes import dequantize_bnb_weight
from transformers.integrations.finegrained_fp8 import Fp8Dequantize

DTYPES = {torch.float32: "fp32", torch.float16: "fp16", torch.bfloat16: "bf16"}


def save_llama(folder, dtype=torch.bfloat16, width=576):
    config = transformers.LlamaConfig(
        vocab_size=64, hidden_size=256, intermediate_size=width, num_hidden_layers=1, num_attention_heads=2
    )
    model = transformers.LlamaForCausalLM(config).to(dtype)
    model.save_pretrained(folder)
    return model


def check_folder(root, expected):
    """`root` holds the folders `plain` and `quantized`."""
    assert expected
    dtype = next(iter(expected.values())).dtype
    found = report("cast", root / "quantized", "-o", root / "out", "--dequantize", "--dtype", DTYPES[dtype])
    assert not found["warnings"]
    state, plain = load_file(root / "out/model.safetensors"), load_file(root / "plain/model.safetensors")
    assert state.keys() == plain.keys()
    for name, weight in expected.items():
        assert torch.equal(state[name], weight), name
    assert "quantization_config" not in json.loads((root / "out/config.json").read_text())
    assert not list((root / "out").glob("quant*"))
    assert transformers.AutoModelForCausalLM.from_pretrained(root / "out").dtype == dtype

    found = diff(root / "plain", root / "quantized")
    changes = {change["before"]["path"]: change for change in found["tensors"] if change["before"]}
    assert all(change["before"] or "input_scale" in change["path"] for change in found["tensors"])
    assert not found["unconfirmed"]
    for name, weight in expected.items():
        error = (weight.double() - plain[name]).norm() / plain[name].double().norm()
        assert changes[name]["status"] == "changed"
        # diff does not round the decoded values.
        assert changes[name]["rel_l2"] == pytest.approx(error, abs=1e-3)
    assert max(module["rel_l2"] for module in found["modules"]) > 0


@pytest.mark.parametrize(
    ("dtype", "options"),
    [
        (torch.float32, dict(bnb_4bit_quant_type="nf4")),
        (torch.float32, dict(bnb_4bit_quant_type="fp4")),
        (torch.float32, dict(bnb_4bit_quant_type="nf4", bnb_4bit_use_double_quant=True)),
        (torch.float16, dict(bnb_4bit_quant_type="fp4", bnb_4bit_use_double_quant=True)),
        (torch.bfloat16, dict(bnb_4bit_quant_type="nf4", bnb_4bit_quant_storage=torch.bfloat16)),
        (torch.float32, dict(load_in_4bit=False, load_in_8bit=True)),
    ],
    ids=str,
)
def test_bitsandbytes(dtype, options, tmp_path):
    save_llama(tmp_path / "plain", dtype)
    settings = transformers.BitsAndBytesConfig(**{"load_in_4bit": True} | options)
    model = transformers.LlamaForCausalLM.from_pretrained(tmp_path / "plain", quantization_config=settings)
    model.save_pretrained(tmp_path / "quantized")
    expected = {
        f"{name}.weight": dequantize_bnb_weight(module.weight, getattr(module, "state", None))
        for name, module in model.named_modules()
        if name.endswith("_proj")
    }
    check_folder(tmp_path, expected)


def test_bitsandbytes_turns_gpt2s_weights(tmp_path):
    config = transformers.GPT2Config(vocab_size=64, n_embd=64, n_layer=1, n_head=2)
    transformers.GPT2LMHeadModel(config).save_pretrained(tmp_path / "plain")
    settings = transformers.BitsAndBytesConfig(load_in_4bit=True)
    model = transformers.GPT2LMHeadModel.from_pretrained(tmp_path / "plain", quantization_config=settings)
    model.save_pretrained(tmp_path / "quantized")
    layers = {name: module for name, module in model.named_modules() if ".c_" in name}
    check_folder(
        tmp_path, {f"{name}.weight": dequantize_bnb_weight(layer.weight).T for name, layer in layers.items()}
    )


def test_bitsandbytes_with_an_odd_number_of_values(tmp_path):
    codes, state = bitsandbytes.functional.quantize_4bit(
        torch.randn(333, 555), blocksize=128, quant_type="nf4"
    )
    parts = {f"fc.weight.{key}": part for key, part in state.as_dict(packed=True).items()}
    save_file({"fc.weight": codes} | parts, tmp_path / "a.safetensors")
    run(
        "cast",
        tmp_path / "a.safetensors",
        "-o",
        tmp_path / "b.safetensors",
        "--dequantize",
        "--dtype",
        "fp32",
    )
    (weight,) = load_file(tmp_path / "b.safetensors").values()
    assert torch.equal(weight, bitsandbytes.functional.dequantize_4bit(codes, state))


def test_gptq_and_awq(tmp_path):
    script = Path(__file__).with_name("auto_round_models.py")
    subprocess.run([sys.executable, script, tmp_path], check=True, cwd=tmp_path)
    cases = list(tmp_path.glob("*/expected.safetensors"))
    assert len(cases) == 8
    for expected in cases:
        check_folder(expected.parent, load_file(expected))

    alone = refusal(
        "cast",
        tmp_path / "gptq-4/quantized/model.safetensors",
        "--dequantize",
        "--dtype",
        "fp16",
        "--dry-run",
    )
    assert "give the model's folder" in alone
    for case, setting in [("gptq-4", {"checkpoint_format": "marlin"}), ("awq", {"version": "gemv"})]:
        change_settings(tmp_path / case / "quantized", setting)
        assert f"format {next(iter(setting.values()))}" in refused(tmp_path / case / "quantized")


def change_settings(folder, settings):
    config = json.loads((folder / "config.json").read_text())
    config["quantization_config"] = config.get("quantization_config", {}) | settings
    (folder / "config.json").write_text(json.dumps(config))


def refused(path):
    return refusal("cast", path, "--dequantize", "--dtype", "bf16", "--dry-run")


def save_compressed(root, scheme):
    """Returns the weights that compressed-tensors decompresses."""
    from compressed_tensors import quantization
    from compressed_tensors.compressors import ModelCompressor
    from compressed_tensors.quantization.utils import calculate_qparams, generate_gparam

    model = save_llama(root / "plain")
    group = (
        {"group": dict(targets=["Linear"], weights=scheme)}
        if isinstance(scheme, dict)
        else {scheme: ["Linear"]}
    )
    config = quantization.QuantizationConfig(config_groups=group, ignore=["lm_head"])
    quantization.apply_quantization_config(model, config)
    for module in (module for module in model.modules() if hasattr(module, "weight_scale")):
        # Any range will do that differs from block to block.
        low, high = (
            sign * torch.empty_like(module.weight_scale, dtype=torch.bfloat16).uniform_(0.04, 0.09)
            for sign in (-1, 1)
        )
        overall = generate_gparam(low.min(), high.max()) if hasattr(module, "weight_global_scale") else None
        scale, zero = calculate_qparams(low, high, module.quantization_scheme.weights, overall)
        for key, value in dict(
            weight_scale=scale, weight_zero_point=zero, weight_global_scale=overall
        ).items():
            if hasattr(module, key):
                getattr(module, key).data.copy_(value)
    compressor = ModelCompressor.from_pretrained_model(model)
    compressor.compress_model(model)
    model.save_pretrained(root / "quantized")
    compressor.update_config(root / "quantized")
    compressor.decompress_model(model)
    return {name: weight.data for name, weight in model.named_parameters() if name.endswith("_proj.weight")}


@pytest.mark.parametrize(
    "scheme",
    [
        *["FP8", "FP8_DYNAMIC", "FP8_BLOCK", "W8A8", "NVFP4A16", "MXFP4A16", "MXFP8A16"],
        dict(num_bits=4, strategy="group", group_size=64),
        dict(num_bits=4, strategy="group", group_size=32, symmetric=False),
        dict(num_bits=3, strategy="channel", symmetric=False),
        dict(num_bits=8, strategy="tensor", symmetric=False),
    ],
    ids=str,
)
def test_compressed_tensors(scheme, tmp_path):
    check_folder(tmp_path, save_compressed(tmp_path, scheme))


def test_fp8_in_blocks(tmp_path):
    from transformers.integrations.finegrained_fp8 import Fp8Quantize

    save_llama(tmp_path / "plain", torch.float32, width=640)
    state = load_file(tmp_path / "plain/model.safetensors")
    settings = transformers.FineGrainedFP8Config()
    quantizer = Fp8Quantize(transformers.quantizers.AutoHfQuantizer.from_config(settings))
    expected = {}
    for name in [name for name in state if name.endswith("_proj.weight")]:
        state |= quantizer.convert({name: [state[name]]})
        expected[name] = Fp8Dequantize(None)._dequantize_one(state[name], state[name + "_scale_inv"])
    shutil.copytree(tmp_path / "plain", tmp_path / "quantized")
    save_file(state, tmp_path / "quantized/model.safetensors")
    change_settings(tmp_path / "quantized", settings.to_dict())
    check_folder(tmp_path, expected)


def test_gguf(tmp_path):
    values = np.random.default_rng(0).normal(size=(5, 64)).astype(np.float32)
    kinds = [gguf.GGMLQuantizationType[name] for name in ("Q4_0", "Q5_1", "Q8_0")]
    blocks = {kind: gguf.quantize(values, kind) for kind in kinds}
    for name, tensors in [("plain", dict.fromkeys(kinds, values)), ("quantized", blocks)]:
        writer = gguf.GGUFWriter(tmp_path / f"{name}.gguf", "toy")
        for kind, data in tensors.items():
            writer.add_tensor(f"{kind.name}.weight", data, raw_dtype=kind if name == "quantized" else None)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
    run(
        "cast",
        tmp_path / "quantized.gguf",
        "-o",
        tmp_path / "out.safetensors",
        "--dequantize",
        "--dtype",
        "fp32",
    )
    state = load_file(tmp_path / "out.safetensors")
    modules = {
        module["name"]: module
        for module in diff(tmp_path / "plain.gguf", tmp_path / "quantized.gguf")["modules"]
    }
    for kind, data in blocks.items():
        expected = gguf.dequantize(data, kind)
        assert np.array_equal(state[f"{kind.name}.weight"], expected)
        assert modules[kind.name]["max_abs"] == pytest.approx(np.abs(expected - values).max())


FP8 = torch.ones(192, 192).to(torch.float8_e4m3fn)


@pytest.mark.parametrize(
    ("parts", "settings", "words"),
    [
        ({"weight": FP8}, {"quant_method": "fp8"}, "lacks its weight_scale"),
        ({"weight": FP8, "weight_scale_inv": torch.ones(2, 2)}, {}, "nothing says how scales"),
        ({"weight": FP8, "weight_scale": torch.ones(1), "pre_quant_scale": torch.ones(192)}, {}, "pre_quant"),
        ({"weight": FP8, "weight_scale": torch.ones(1)}, {"quant_method": "quark"}, "quark"),
        (
            {"weight": FP8, "weight_scale": torch.ones(1)},
            {"transform_config": {"config_groups": 1}},
            "rotates",
        ),
        ({"weight": FP8.view(torch.int8), "SCB": torch.ones(191)}, {}, "191 scales where 192"),
        ({"weight": FP8.view(torch.uint32), "scales": torch.ones(192, 6)}, {}, "MLX"),
    ],
)
def test_what_cannot_be_decoded_for_sure_is_refused(parts, settings, words, tmp_path):
    save_file({f"fc.{key}": part for key, part in parts.items()}, tmp_path / "model.safetensors")
    (tmp_path / "config.json").write_text(json.dumps({"quantization_config": settings}))
    assert words in refused(tmp_path)


def test_a_plain_model_has_nothing_to_dequantize(tmp_path):
    save_llama(tmp_path)
    assert report("cast", tmp_path, "--dequantize", "--dtype", "fp32", "--dry-run")["warning_codes"] == [
        "no_effect"
    ]
