"""`quantize --type fp8|int8` writes folders that transformers loads, with compressed-tensors' own codes."""

import copy

import pytest
import torch
import transformers
from compressed_tensors import quantization
from compressed_tensors.quantization.utils import calculate_qparams
from safetensors.torch import load_file, save_file
from toolkit import raw, refusal, report, run

TOKENS = torch.tensor([[1, 5, 9, 33, 2, 49, 7]])
SIZES = dict(vocab_size=50, hidden_size=48, intermediate_size=75, num_hidden_layers=2, num_attention_heads=2)
KEPT = {"BERT": "*.0.output.*", "LLaVA": "language_model.*.0.*.q_proj.*", "Nomic": "*word_embeddings*"}
SCHEMES = {"fp8": ("FP8_DYNAMIC", torch.float8_e4m3fn), "int8": ("W8A8", torch.int8)}


def llama(**options):
    return transformers.LlamaForCausalLM(transformers.LlamaConfig(**SIZES | options))


def llava():
    vision = transformers.CLIPVisionConfig(**SIZES, image_size=8, patch_size=4)
    config = transformers.LlavaConfig(vision_config=vision, text_config=llama().config, image_token_index=0)
    return transformers.LlavaForConditionalGeneration(config)


MODELS = {
    "tied Llama": lambda: llama(tie_word_embeddings=True),
    "bfloat16": lambda: llama(attention_bias=True).bfloat16(),
    "BERT": lambda: transformers.BertForMaskedLM(transformers.BertConfig(**SIZES)),
    "Mixtral": lambda: transformers.MixtralForCausalLM(
        transformers.MixtralConfig(**SIZES | dict(intermediate_size=80), num_key_value_heads=1)
    ),
    "LLaVA": llava,
    "Phi-3.5-MoE": lambda: transformers.PhimoeForCausalLM(
        transformers.PhimoeConfig(
            **SIZES | dict(intermediate_size=80), num_key_value_heads=1, num_local_experts=2
        )
    ),
    "Nomic": lambda: transformers.NomicBertForMaskedLM(transformers.NomicBertConfig(**SIZES)),
}


@pytest.mark.parametrize("kind", SCHEMES)
@pytest.mark.parametrize("name", MODELS)
def test_transformers_loads_it(name, kind, tmp_path):
    model = MODELS[name]().eval()
    model.save_pretrained(tmp_path / "plain")
    keep = KEPT.get(name, "*.0.*.q_proj.weight")
    found = report("quantize", tmp_path / "plain", "-o", tmp_path / "out", "--type", kind, "--keep", keep)
    assert found["kept"] and not {tensor["name"] for tensor in found["quantized"]} & set(found["kept"])
    loaded, info = type(model).from_pretrained(tmp_path / "out", output_loading_info=True)
    assert not info["missing_keys"] and not info["unexpected_keys"]
    expected = model(TOKENS).logits.float()
    assert 0 < (loaded(TOKENS).logits - expected).norm() / expected.norm() < 0.05

    run("verify", tmp_path / "out")
    dtype = "bf16" if name == "bfloat16" else "fp32"
    run("cast", tmp_path / "out", "-o", tmp_path / "back", "--dequantize", "--dtype", dtype)
    decoded = loaded.state_dict()
    for key, weight in type(model).from_pretrained(tmp_path / "back").state_dict().items():
        assert torch.equal(weight, decoded[key]), key


@pytest.mark.parametrize("kind", SCHEMES)
def test_codes_are_the_librarys_and_errors_are_measured(kind, tmp_path):
    model = llama(hidden_size=444, intermediate_size=1301, num_hidden_layers=1)
    # Many orders of magnitude in each row, which reach fp8's subnormal numbers.
    weight = model.model.layers[0].mlp.up_proj.weight.data
    weight *= torch.exp(3 * torch.randn_like(weight))
    model.save_pretrained(tmp_path / "plain")
    found = report("quantize", tmp_path / "plain", "-o", tmp_path / "out", "--type", kind)
    before, after = model.state_dict(), load_file(tmp_path / "out/model.safetensors")
    scheme, dtype = SCHEMES[kind]
    arguments = quantization.preset_name_to_scheme(scheme, []).weights
    assert len(found["quantized"]) == 7
    for tensor in found["quantized"]:
        name, weight = tensor["name"], before[tensor["name"]]
        scale, _ = calculate_qparams(*weight.aminmax(dim=1, keepdim=True), arguments)
        codes = quantization.quantize(weight, scale, None, arguments, dtype)
        assert torch.equal(after[name + "_scale"], scale) and raw(after[name]) == raw(codes)
        error = codes.double() * scale - weight
        assert tensor["relative_error"] == pytest.approx(error.norm() / weight.double().norm(), rel=1e-4)
        assert tensor["max_error"] == pytest.approx(error.abs().max(), rel=1e-4)
    assert found["worst"] == max(found["quantized"], key=lambda tensor: tensor["relative_error"])
    dry = report("quantize", tmp_path / "plain", "--type", kind, "--dry-run")
    assert dry["output_bytes"] == found["output_bytes"]


def test_rows_of_zeros_and_tiny_rows_survive_float16(tmp_path):
    model = llama().half()
    weight = model.model.layers[0].mlp.up_proj.weight.data
    weight[0], weight[1] = 0, 1e-6
    model.save_pretrained(tmp_path / "plain")
    run("quantize", tmp_path / "plain", "-o", tmp_path / "out", "--type", "fp8")
    state = load_file(tmp_path / "out/model.safetensors")
    codes, scales = (state["model.layers.0.mlp.up_proj." + key] for key in ("weight", "weight_scale"))
    torch.testing.assert_close(codes[:2].half() * scales[:2], weight[:2], rtol=0.07, atol=0)


def test_what_it_cannot_quantize_is_refused(tmp_path):
    model, plain, out = llama(), tmp_path / "plain", tmp_path / "out"
    model.save_pretrained(plain)
    flags = ["--type", "int8", "-o", out]
    assert "matches no weight" in refusal("quantize", plain, *flags, "--keep", "*.qproj.*")
    assert "--imatrix" in refusal("quantize", plain, *flags, "--imatrix", plain / "config.json")
    assert "model_type" in refusal("quantize", plain / "model.safetensors", *flags)
    run("quantize", plain, "--type", "fp8", "-o", tmp_path / "fp8")
    assert "quantized already" in refusal("quantize", tmp_path / "fp8", *flags)
    run("edit", tmp_path / "fp8", "--drop", "*.0.mlp.up_proj.weight_scale", "-o", tmp_path / "lacking")
    assert "lacks its weight_scale" in run("verify", tmp_path / "lacking", status=1).stdout

    state = copy.deepcopy(model.state_dict())
    state["model.layers.1.mlp.up_proj.weight"][3, 4] = torch.nan
    save_file(state, plain / "model.safetensors")
    assert "layers.1.mlp.up_proj.weight holds NaN" in refusal("quantize", plain, *flags)
    transformers.GPT2LMHeadModel(transformers.GPT2Config(vocab_size=9, n_embd=12, n_layer=1)).save_pretrained(
        plain
    )
    assert "nn.Linear" in refusal("quantize", plain, *flags)
    assert not out.exists()
