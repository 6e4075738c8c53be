"""verify traces bad values to their parameters and a config to its field; and the gates for a pipeline."""

import hashlib
import json
import re
from pathlib import Path

import pytest
import torch
import transformers
from toolkit import ROOT, fixture, load, refusal, report, run, save
from torch import nn

# No two sizes are equal. Each config takes those that it has.
SIZES = {
    "vocab_size": 30,
    "hidden_size": 16,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "pad_token_id": 0,
}
SIZES |= {"num_key_value_heads": 2, "head_dim": 4, "max_position_embeddings": 10, "type_vocab_size": 3}
SIZES |= dict.fromkeys(["intermediate_size", "hidden_dim", "d_ff", "encoder_ffn_dim"], 24) | {
    "decoder_ffn_dim": 20
}
SIZES |= {"decoder_layers": 1, "decoder_attention_heads": 2, "num_decoder_layers": 1, "d_kv": 4}
SIZES |= {
    "num_local_experts": 5,
    "num_experts": 5,
    "moe_intermediate_size": 6,
    "shared_expert_intermediate_size": 7,
}
SIZES |= {"max_source_positions": 12, "max_target_positions": 14, "image_size": 32, "decoder_vocab_size": 30}


@pytest.fixture(autouse=True)
def _seeded_in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)


def tiny(model_type, auto="AutoModel"):
    defaults = transformers.AutoConfig.for_model(model_type)
    sizes = {key: value for key, value in SIZES.items() if hasattr(defaults, key)}
    config = transformers.AutoConfig.for_model(model_type, **sizes | {"num_labels": 3})
    return getattr(transformers, auto).from_config(config)


def bad_values(path, code="nan"):
    (fault,) = (fault for fault in report("verify", path, status=1)["faults"] if fault["code"] == code)
    return fault["tensors"]


def stepped(groups, kind=torch.optim.AdamW):
    optimizer = kind(groups)
    for group in optimizer.param_groups:
        for parameter in group["params"]:
            parameter.grad = torch.randn_like(parameter) if parameter.requires_grad else None
    optimizer.step()
    return optimizer


def decay_groups(model):
    return [
        {"params": [each for each in model.parameters() if (each.dim() > 1) == decays]}
        for decays in (True, False)
    ]


def plant(model, optimizer, key="exp_avg"):
    """Gives each parameter's state a far-out value of its own, and returns their names by those."""
    names = {}
    for name, parameter in model.named_parameters():
        if key in optimizer.state.get(parameter, {}):
            names[2.0 ** (50 + len(names))] = name
            optimizer.state[parameter][key].view(-1)[0] = 2.0 ** (49 + len(names))
    return names


def traced(path):
    return {found["first_value"]: found["parameter"] for found in bad_values(path, "magnitude")}


def test_bad_values_are_counted_and_located():
    weight = torch.randn(20, 6)
    weight[3, 2:4] = weight[17, 0] = torch.nan
    weight[5, 5], weight[9, 1] = -torch.inf, 3e30
    mask = torch.full((200, 200), torch.finfo().min).triu(1)
    save({"model": {"fc.weight": weight, "causal": mask, "bn.running_var": torch.tensor([1e9, 1])}}, "a.pt")
    where = {
        "path": "model/fc.weight",
        "parameter": "fc.weight",
        "count": 3,
        "rows": [3, 17],
        "first_index": [3, 2],
    }
    assert where.items() <= bad_values("a.pt")[0].items()
    assert [found["first_index"] for found in bad_values("a.pt", "inf")] == [[5, 5]]
    (far,) = bad_values("a.pt", "magnitude")
    assert far["first_index"] == [9, 1] and far["first_value"] == pytest.approx(3e30)
    assert (
        "3 of 120 values, in rows 3, 17; the first is nan at [3, 2]" in run("verify", "a.pt", status=1).stdout
    )


@pytest.mark.parametrize("form", ["plain", "frozen", "groups", "named", "pickled", "part"])
def test_a_moment_is_traced_to_its_parameter(form):
    body = nn.Sequential(nn.Embedding(4, 4), nn.BatchNorm1d(4), nn.Linear(4, 4), nn.Linear(4, 4))
    body[3].weight = body[0].weight
    model = nn.ModuleDict({"body": body, "head": nn.Linear(4, 4)})
    body[2].requires_grad_(form != "frozen")
    groups = {
        "groups": decay_groups(model),
        "named": list(model.named_parameters())[::-1],
        "part": body.parameters(),
    }
    optimizer = stepped(groups.get(form, model.parameters()))
    names = plant(model, optimizer)
    save(
        {
            "model": model.state_dict(),
            "optimizer": optimizer if form == "pickled" else optimizer.state_dict(),
        },
        "a.pt",
    )
    assert traced("a.pt") == names


@pytest.mark.parametrize(
    "model_type",
    [
        "llama",
        "mistral",
        "qwen2",
        "qwen3",
        "gemma",
        "bert",
        "roberta",
        "xlm-roberta",
        "distilbert",
        "gpt2",
        "bart",
        "mbart",
        "m2m_100",
        "t5",
        "mt5",
    ],
)
def test_a_trainers_moments_are_traced_although_safetensors_sorts_the_names(model_type):
    model = tiny(
        model_type,
        "AutoModel" if model_type in ("m2m_100", "t5", "mt5") else "AutoModelForSequenceClassification",
    )
    optimizer = stepped(decay_groups(model))
    names = plant(model, optimizer)
    model.save_pretrained("run"), save(optimizer.state_dict(), "run/optimizer.pt")
    assert traced("run") == names


def test_a_moment_that_nothing_tells_apart_is_given_its_candidates():
    model = nn.Sequential(nn.Linear(4, 4, bias=False), nn.Linear(4, 4, bias=False))
    optimizer = stepped([model[1].weight])
    optimizer.state[model[1].weight]["exp_avg_sq"][1, 2] = torch.nan
    save({"model": model.state_dict(), "optimizer": optimizer.state_dict()}, "a.pt")
    (found,) = bad_values("a.pt")
    assert (found["parameter"], found["candidates"], found["state"]) == (
        None,
        ["0.weight", "1.weight"],
        "exp_avg_sq",
    )


def test_a_nan_in_fairseqs_flat_moment_is_traced():
    checkpoint = load(fixture("mt_fp16"))
    checkpoint["last_optimizer_state"]["state"][0]["exp_avg"][67 * 16 + 3 * 16 + 5] = torch.nan
    (found,) = bad_values(save(checkpoint, "a.pt"))
    assert (found["parameter"], found["first_index"]) == ("encoder.layers.0.self_attn.k_proj.weight", [3, 5])


def shapes_of(kind, config):
    with torch.device("meta"):
        return {name: tensor.shape for name, tensor in kind(config).state_dict().items()}


DECODERS = "llama mistral qwen2 qwen3 gemma gemma2 gemma3_text phi phi3 olmo2 granite smollm3 gpt2"
DECODERS += " mixtral qwen2_moe qwen3_moe"
FIELDS = "vocab_size hidden_size dim n_embd d_model num_hidden_layers n_layers n_layer encoder_layers"
FIELDS += " decoder_layers num_layers max_position_embeddings n_positions max_target_positions"
FIELDS += " num_key_value_heads type_vocab_size d_ff decoder_ffn_dim hidden_dim"


@pytest.mark.parametrize(
    ("model_type", "auto"),
    [
        *((name, "AutoModelForCausalLM") for name in DECODERS.split()),
        *(
            (name, "AutoModelForSequenceClassification")
            for name in ("bert", "roberta", "mpnet", "distilbert", "bart")
        ),
        *((name, "AutoModelForMaskedLM") for name in ("xlm-roberta", "camembert")),
        *((name, "AutoModelForSeq2SeqLM") for name in ("mbart", "marian", "m2m_100", "t5", "mt5")),
        ("whisper", "AutoModelForSpeechSeq2Seq"),
        ("vit", "AutoModelForImageClassification"),
    ],
)
def test_a_field_is_a_fault_if_transformers_would_build_other_tensors_from_it(model_type, auto):
    model = tiny(model_type, auto)
    model.save_pretrained("model")
    assert report("verify", "model")["faults"] == []
    settings = json.loads(Path("model/config.json").read_text())
    stored = {name: tensor.shape for name, tensor in model.state_dict().items()}
    changes = {field: settings[field] * 2 for field in FIELDS.split() if settings.get(field)}
    changes["id2label"] = dict(enumerate("abcde"))
    for field, value in changes.items():
        changed = {
            key: each
            for key, each in settings.items()
            if not key.endswith(("layer_types", "rope_layers", "label2id"))
        } | {field: value}
        Path("model/config.json").write_text(json.dumps(changed))
        built = shapes_of(type(model), type(model.config).from_dict(changed))
        # Marian's positions are computed, and not stored.
        differs = built != stored and (model_type, field) != ("marian", "max_position_embeddings")
        faults = report("verify", "model", status=int(differs))["faults"]
        assert not differs or field in [fault["field"] for fault in faults]


def test_a_missing_head_and_an_adapters_rank_are_faults():
    import peft

    model = tiny("gemma", "AutoModelForCausalLM")
    model.save_pretrained("model")
    peft.get_peft_model(model, peft.LoraConfig(r=2, target_modules=["q_proj"])).save_pretrained("adapter")
    for folder, field, value in (("model", "tie_word_embeddings", False), ("adapter", "r", 4)):
        run("verify", folder)
        run("edit", folder, "-o", "broken-" + folder, "--set", f"{field}={value}")
        assert [fault["field"] for fault in report("verify", "broken-" + folder, status=1)["faults"]] == [
            field
        ]
    assert "tie_word_embeddings" in report("config", "broken-model")["disagreements"][0]


def test_max_error_fails_a_cast_that_rounds_more():
    weight = torch.randn(8, 8)
    error = (weight.bfloat16() - weight).abs().max().item()
    cast = ["cast", save({"fc.weight": weight}, "a.pt"), "--dtype", "bf16", "-o", "b.pt", "--max-error"]
    assert "fc.weight" in refusal(*cast, error * 0.99) and not Path("b.pt").exists()
    assert "--max-error takes" in refusal(*cast, "nan")
    run(*cast, error)


@pytest.mark.parametrize(
    "flags",
    [["b.pt"], ["b.h5"], ["b.safetensors", "--max-shard-size", "300"], ["b", "--max-shard-size", "300"]],
)
def test_the_json_has_the_hash_of_each_file_written(flags):
    save({"a.weight": torch.randn(8, 8), "b.weight": torch.randn(8, 8)}, "a.pt")
    assert report("convert", "a.pt", "--dry-run", "-o", *flags)["outputs"] == []
    outputs = report("convert", "a.pt", "-o", *flags)["outputs"]
    files = [path for path in Path().rglob("*") if path.is_file() and path.name != "a.pt"]
    assert {each["path"]: each["sha256"] for each in outputs} == {
        str(path): hashlib.sha256(path.read_bytes()).hexdigest() for path in files
    }


def test_a_pattern_that_matches_nothing_is_an_error():
    save({"fc.weight": torch.ones(2)}, "a.pt")
    for command, flag in (("edit", "--strip-prefix"), ("edit", "--extract"), ("convert", "--prefer-name")):
        assert f"{flag} typo matches no" in refusal(command, "a.pt", "-o", "b.safetensors", flag, "typo")


def test_each_warning_has_a_code_that_the_manual_lists():
    save({"model": {"fc.weight": torch.ones(2)}, "epoch": 1}, "a.pt")
    found = report("strip", "a.pt", "--drop-ema", "-o", "b.safetensors")
    assert found["warning_codes"] == ["no_effect", "left_out"] and found["warnings"][1].endswith(
        "left out: epoch"
    )
    sources = [
        path.read_text()
        for folder in ("libckpt", "tokenizers", "converters", "cli")
        for path in (ROOT / folder).rglob("*.cpp")
    ]
    codes = {code for source in sources for code in re.findall(r'(?:coded|warn)\(\s*"([a-z_]+)",', source)}
    assert {code for code in codes if f"`{code}`" not in (ROOT / "docs" / "commands.md").read_text()} == set()


@pytest.mark.parametrize(("field", "value"), [("n_inner", 20), ("n_head", 3)])
def test_gpt2s_feed_forward_size_and_heads_are_checked(field, value, tmp_path):
    config = transformers.GPT2Config(vocab_size=16, n_positions=8, n_embd=16, n_layer=1, n_head=2)
    transformers.GPT2LMHeadModel(config).save_pretrained(tmp_path)
    path = tmp_path / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {field: value}))
    with pytest.raises((RuntimeError, ValueError)):
        transformers.GPT2LMHeadModel.from_pretrained(tmp_path)
    assert report("verify", tmp_path, status=1)["faults"][0]["message"].startswith(f"{field} is {value}")


def test_packed_codes_of_unknown_shape_contradict_no_config(tmp_path):
    from safetensors.torch import save_file

    codes = torch.zeros(96 * 64 // 2, 1, dtype=torch.uint8)
    save_file({"model.layers.0.mlp.up_proj.weight": codes}, tmp_path / "model.safetensors")
    config = {"model_type": "llama", "hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 1}
    quantization = {"quant_method": "bitsandbytes", "load_in_4bit": True}
    (tmp_path / "config.json").write_text(json.dumps(config | {"quantization_config": quantization}))
    assert report("verify", tmp_path)["faults"] == []
