"""Quantized and sharded tensors count with their true shapes, and are never cast or averaged as numbers."""

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from toolkit import diff, load, raw, refusal, report, rewritten, run, save

TOKENS = torch.arange(8)[None]


@pytest.fixture
def plain(tmp_path):
    config = transformers.LlamaConfig(
        vocab_size=64, hidden_size=128, intermediate_size=256, num_hidden_layers=1, num_attention_heads=2
    )
    # Exact in float16, since quantized activations would magnify any rounding.
    transformers.LlamaForCausalLM(config).half().float().save_pretrained(tmp_path / "plain")
    return tmp_path / "plain"


def loaded(folder, **options):
    return transformers.AutoModelForCausalLM.from_pretrained(folder, device_map="cpu", **options)


def bitsandbytes(**options):
    return lambda folder: loaded(folder, quantization_config=transformers.BitsAndBytesConfig(**options))


def compressed(scheme, layout):
    def quantize(folder):
        from compressed_tensors.compressors import ModelCompressor
        from compressed_tensors.quantization import QuantizationConfig, apply_quantization_config

        model = loaded(folder)
        apply_quantization_config(
            model, QuantizationConfig(config_groups={scheme: ["Linear"]}, ignore=["lm_head"])
        )
        for module in model.modules():
            if hasattr(module, "weight_scale"):
                module.weight_scale.data.uniform_(0.01, 0.02)
        compressor = ModelCompressor.from_pretrained_model(model, quantization_format=layout)
        compressor.compress_model(model)
        write = model.save_pretrained
        model.save_pretrained = lambda path: (write(path), compressor.update_config(path))
        return model

    return quantize


QUANTIZERS = {
    "nf4": bitsandbytes(load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_use_double_quant=True),
    "fp4": bitsandbytes(load_in_4bit=True, bnb_4bit_quant_storage=torch.float32),
    "int8": bitsandbytes(load_in_8bit=True),
    "int4": compressed("W4A16", "pack-quantized"),
    "float8_e4m3fn": compressed("FP8_DYNAMIC", "float-quantized"),
}


@pytest.mark.parametrize("dtype", QUANTIZERS)
def test_a_quantized_folder_gives_its_old_outputs(dtype, plain, tmp_path):
    folder = tmp_path / "quantized"
    QUANTIZERS[dtype](plain).save_pretrained(folder)
    found = report("inspect", folder, "--tensors")
    assert found["parameters"] == report("inspect", plain)["parameters"]
    assert [finding["code"] for finding in found["findings"]] == ["dtype"]
    (weight,) = (
        tensor for tensor in found["tensors"] if "up_proj" in tensor["path"] and tensor["shape"] == [256, 128]
    )
    assert weight["dtype"] == dtype
    run("verify", folder)

    run("shrink", folder, "-o", tmp_path / "small")
    assert torch.equal(loaded(tmp_path / "small")(TOKENS).logits, loaded(folder)(TOKENS).logits)
    run("cast", folder, "-o", tmp_path / "cast", "--dtype", "bf16")
    before, after = load_file(folder / "model.safetensors"), load_file(tmp_path / "cast/model.safetensors")
    assert after["lm_head.weight"].dtype == torch.bfloat16
    assert all(raw(after[name]) == raw(before[name]) for name in before if "_proj" in name)
    assert "quantized" in refusal("average", folder, folder, "--dry-run")
    (layer,) = (module for module in diff(plain, folder)["modules"] if "layers" in module["name"])
    assert layer["changed"] == 7 and layer["unknown"] == 0 and layer["rel_l2"] > 0


@pytest.mark.parametrize(
    ("packed", "zeros", "dtype"),
    [((16, 64), (2, 8), "int4"), ((32, 64), (2, 16), "int8"), ((128, 8), (2, 8), "int4")],
    ids=["GPTQ", "GPTQ of 8 bits", "AWQ"],
)
def test_gptq_and_awq_have_their_true_shapes(packed, zeros, dtype, tmp_path):
    state = {
        "fc.qweight": torch.zeros(packed, dtype=torch.int32),
        "fc.qzeros": torch.zeros(zeros, dtype=torch.int32),
        "fc.scales": torch.rand(2, 64).half(),
    }
    save_file(state, tmp_path / "a.safetensors")
    found = report("inspect", tmp_path / "a.safetensors", "--tensors")
    assert found["parameters"] == 64 * 128
    assert [
        (tensor["dtype"], tensor["shape"]) for tensor in found["tensors"] if "qweight" in tensor["path"]
    ] == [(dtype, [64, 128])]
    assert report("cast", tmp_path / "a.safetensors", "--dtype", "bf16", "--dry-run")["cast"]["tensors"] == 0


def test_torchao_tensors_stay_whole(tmp_path):
    from torchao.quantization import Int8WeightOnlyConfig, quantize_

    def quantized():
        model = torch.nn.Sequential(torch.nn.Linear(32, 16, bias=False), torch.nn.LayerNorm(16))
        quantize_(model, Int8WeightOnlyConfig())
        return model

    model, inputs = quantized(), torch.randn(2, 32)
    path = save(model.state_dict(), tmp_path / "a.pt")
    assert report("inspect", path)["parameters"] == 16 * 32 + 32
    other = quantized()
    other.load_state_dict(rewritten("shrink", path)[0])
    assert torch.equal(other(inputs), model(inputs))
    assert "0.weight" in refusal("convert", path, "-o", tmp_path / "a.safetensors")
    assert "quantized" in refusal("average", path, path, "--dry-run")


def test_a_ranks_file_says_that_it_is_one(tmp_path):
    from torch import distributed
    from torch.distributed.tensor import DTensor, Replicate, Shard, init_device_mesh
    from torch.testing._internal.distributed.fake_pg import FakeStore

    values = torch.randn(4, 8)
    distributed.init_process_group("fake", rank=0, world_size=2, store=FakeStore())
    try:
        mesh = init_device_mesh("cpu", (2,))
        shard, whole = (
            save({"fc.weight": DTensor.from_local(values, mesh, [placement])}, tmp_path / f"{name}.pt")
            for name, placement in (("shard", Shard(0)), ("whole", Replicate()))
        )
        run("shrink", shard, "-o", tmp_path / "small.pt")
        assert torch.equal(load(tmp_path / "small.pt")["fc.weight"].to_local(), values)
    finally:
        distributed.destroy_process_group()
    found = report("inspect", shard)
    assert found["parameters"] == 64 and [finding["code"] for finding in found["findings"]] == ["rank_file"]
    for command in (
        ["convert", "-o", tmp_path / "a.safetensors"],
        ["cast", "--dtype", "bf16"],
        ["average", shard],
    ):
        assert "shard" in refusal(*command, shard, "--dry-run")
    run("convert", whole, "-o", tmp_path / "whole.safetensors")
    assert torch.equal(load_file(tmp_path / "whole.safetensors")["fc.weight"], values)
