"""--keep-layers, --fold and --extract leave a model that loads, and each printed path can be typed back."""

import argparse
import copy
import json
from pathlib import Path

import pytest
import torch
import transformers
from omegaconf import OmegaConf
from safetensors.torch import save_file
from toolkit import assert_same, fixture, load, refusal, report, rewritten, run, save, shares_storage
from torch import nn
from torch.nn.utils import parametrizations, prune

SIZES = {
    "vocab_size": 20,
    "hidden_size": 8,
    "num_hidden_layers": 6,
    "num_attention_heads": 2,
    "intermediate_size": 12,
}
T5 = {"vocab_size": 20, "d_model": 8, "d_kv": 4, "d_ff": 12, "num_heads": 2, "num_layers": 4}
BART = {
    "vocab_size": 20,
    "d_model": 16,
    "encoder_layers": 4,
    "decoder_layers": 4,
    "encoder_ffn_dim": 8,
    "decoder_ffn_dim": 8,
}


@pytest.fixture(autouse=True)
def _seeded_in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)


@pytest.mark.parametrize(
    ("kind", "sizes", "flags", "stacks"),
    [
        ("BertModel", SIZES, ["0,2,4"], {"encoder.layer": [0, 2, 4]}),
        ("GPT2LMHeadModel", SIZES, ["0-1,1,5"], {"transformer.h": [0, 1, 1, 5]}),
        (
            "Qwen2ForCausalLM",
            SIZES
            | {
                "num_key_value_heads": 1,
                "use_sliding_window": True,
                "sliding_window": 2,
                "max_window_layers": 3,
            },
            ["1,4,2"],
            {"model.layers": [1, 4, 2]},
        ),
        ("BartModel", BART, ["0,2", "decoder=3"], {"encoder.layers": [0, 2], "decoder.layers": [3]}),
        ("T5Model", T5, ["encoder=1,3"], {"encoder.block": [1, 3], "decoder.block": [0, 1, 2, 3]}),
    ],
)
@torch.no_grad()
def test_a_model_with_fewer_layers_loads_with_no_warning(kind, sizes, flags, stacks):
    kind = getattr(transformers, kind)
    old = kind(kind.config_class(**sizes)).eval()
    old.save_pretrained("in")
    assert report("edit", "in", "-o", "out", *(f"--keep-layers={flag}" for flag in flags))["warnings"] == []
    new, loading = kind.from_pretrained("out", output_loading_info=True)
    assert not any(loading.values())
    weights = old.state_dict()
    for name, tensor in new.state_dict().items():
        for stack, kept in stacks.items():
            assert len(new.get_submodule(stack)) == len(kept)
            if name.startswith(stack) and "relative_attention_bias" not in name:
                number, rest = name.removeprefix(stack + ".").split(".", 1)
                assert torch.equal(tensor, weights[f"{stack}.{kept[int(number)]}.{rest}"])
    if hasattr(old.config, "layer_types"):
        assert new.config.layer_types == ["full_attention", "sliding_attention", "full_attention"]


@pytest.mark.fairseq
@pytest.mark.parametrize("name", ["mt_ema", "mt_dictconfig", "mt_finetuned_2021"])
def test_fairseq_loads_a_checkpoint_with_other_layers(name):
    import real_fairseq

    report("edit", fixture(name), "-o", "out.pt", "--keep-layers", "decoder=0,0,0")
    model = real_fairseq.load_model("out.pt", fixture(name).parent / "data-bin")
    assert len(model.decoder.layers) == 3
    assert torch.equal(
        model.decoder.layers[2].fc1.weight,
        load(fixture(name))["model"]["decoder.layers.0.fc1.weight"].float(),
    )
    edited = load("out.pt")
    assert "last_optimizer_state" not in edited
    for weights in (edited["extra_state"].get("ema"), edited["extra_state"].get("ema_fp32_params")):
        assert not weights or torch.equal(
            *(weights[f"decoder.layers.{layer}.fc1.weight"] for layer in (1, 2))
        )


def test_layers_that_cannot_be_kept_are_refused():
    config = transformers.SwinConfig(
        image_size=8, embed_dim=2, depths=[1, 1], num_heads=[1, 1], window_size=1
    )
    transformers.SwinModel(config).save_pretrained("in")
    edit = ["edit", "in", "--dry-run", "--keep-layers"]
    for layers, cause in (
        ("1", "other tensors than layer 0"),
        ("2", "has only 0 to 1"),
        ("x=0", "no stack"),
        ("1-", "no list"),
    ):
        assert cause in refusal(*edit, layers)


def pruned_weight_norm(module):
    return prune.random_unstructured(nn.utils.weight_norm(module), "weight_v", 0.3)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda module: prune.l1_unstructured(prune.random_unstructured(module, "weight", 0.5), "bias", 1),
        nn.utils.weight_norm,
        lambda module: parametrizations.weight_norm(module, dim=1),
        lambda module: parametrizations.weight_norm(module, dim=None),
        nn.utils.spectral_norm,
        parametrizations.spectral_norm,
        pruned_weight_norm,
    ],
)
def test_folded_weights_compute_the_same(wrap, tmp_path):
    def make():
        return nn.Sequential(nn.Conv1d(3, 4, 2), nn.ConvTranspose1d(4, 4, 3), nn.Linear(6, 5))

    model, plain, signal = make(), make(), torch.randn(2, 3, 5)
    for layer in model:
        wrap(layer)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    for _ in range(3):
        model(signal).square().sum().backward(retain_graph=True)
        optimizer.step()
    path = save({"model": model.state_dict(), "optimizer": optimizer.state_dict()}, tmp_path / "a.pt")
    folded, _ = rewritten("edit", path, "--fold")
    plain.load_state_dict(folded.pop("model"))
    model.eval()(signal)  # stacked hooks each see the other's last result
    torch.testing.assert_close(plain(signal), model(signal))
    assert not folded and "finds no pruning mask" in refusal("edit", "rewritten.pt", "--fold", "--dry-run")


@pytest.mark.parametrize("form", ["named", "listed", "flat", "numbered"])
def test_extract_gives_the_master_weights_under_the_models_names(form, tmp_path):
    model = nn.Sequential(nn.Embedding(4, 4), nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Linear(4, 4, bias=False))
    model[3].weight = model[0].weight
    masters = {name: parameter.detach().clone() for name, parameter in model.named_parameters()}
    values = list(masters.values())
    extra = {
        "named": {"optimizer": {"state": {}, "param_groups": [], "master_weights": masters}},
        "listed": {"master_params": values[::-1]},
        "flat": {"optimizer": {"fp32_groups_flat": [torch.cat([value.flatten() for value in values])]}},
        "numbered": {
            "optimizer": {
                "state": {index: {"master_param": value} for index, value in enumerate(values)},
                "param_groups": [],
            }
        },
    }[form]
    path = save({"model": copy.deepcopy(model).bfloat16().state_dict(), **extra}, tmp_path / "a.pt")
    extracted, _ = rewritten("edit", path, "--extract", "*")
    assert list(extracted) == list(model.state_dict()) and shares_storage(
        extracted["0.weight"], extracted["3.weight"]
    )
    assert_same({name: extracted[name] for name in masters}, masters)
    by_path, _ = rewritten("edit", path, "--extract", f"{next(iter(extra))}/*")
    assert_same(dict(by_path), masters | {"3.weight": masters["0.weight"]})


def test_master_weights_that_are_not_the_models_are_not_taken(tmp_path):
    weight = torch.randn(4, 4).half()
    path = save(
        {
            "model": {"fc.weight": weight},
            "optimizer": {
                "master_weights": {"fc.weight": weight.float() + 1},
                "state": {},
                "param_groups": [],
            },
        },
        tmp_path / "a.pt",
    )
    assert_same(rewritten("edit", path, "--extract", "*")[0]["fc.weight"], weight)


def paths_of(path):
    settings = report("config", path, "--all")["all"]
    return settings, [tensor["path"] for tensor in report("inspect", path, "--tensors")["tensors"]]


def test_every_printed_path_can_be_typed_back():
    weights = {
        name: torch.randn(2) for name in ("fc.weight", "w[0]", "w0", "a/b~c", "x*", "xy", "back\\slash")
    }
    config = OmegaConf.create({"lr": 0.1, "data": {"root": "/data", "sizes": [1, 2]}})
    save({"state_dict": weights, "hyper_parameters": config, "notes": {("a", 1): 2, 3: "three"}}, "a.ckpt")
    Path("folder").mkdir()
    save_file({"fc.weight": torch.ones(2)}, "folder/model.safetensors", metadata={"format": "pt", "by": "me"})
    Path("folder/config.json").write_text(json.dumps({"model_type": "x", "part": {"size": 1, "other": 2}}))
    Path("folder/generation_config.json").write_text(json.dumps({"top_k": 5, "top_p": 0.5}))
    save(argparse.Namespace(seed=1, out="/runs"), "folder/training_args.bin")
    save(
        {"state": {0: {"exp_avg": torch.ones(2)}}, "param_groups": [{"lr": 0.1, "eps": 0.2}]},
        "folder/optimizer.pt",
    )
    for source, out in (("a.ckpt", "b.ckpt"), ("folder", "out")):
        settings, tensors = paths_of(source)
        for path in [*settings, *tensors]:
            if (source, path) == ("folder", "fc.weight"):
                continue
            run("edit", source, "-o", out, "--force", "--drop", path)
            left = paths_of(out)
            assert path not in left[0] or path == "@metadata/format"
            assert left[1] == [other for other in tensors if other != path]
        for path in (path for path, value in settings.items() if isinstance(value, int | float)):
            run("edit", source, "-o", out, "--force", "--set", f"{path}=7")
            assert paths_of(out)[0] == settings | {path: 7}
        for path in tensors:
            run("edit", source, "-o", "one.pt", "--force", "--extract", path)
            assert len(load("one.pt")) == 1
    run(
        "edit",
        "a.ckpt",
        "-o",
        "c.ckpt",
        "--drop",
        "hyper_parameters/data/root",
        "--drop",
        "hyper_parameters/data/sizes/0",
    )
    assert load("c.ckpt")["hyper_parameters"] == {"lr": 0.1, "data": {"sizes": [None, 2]}}


def test_an_adapter_whose_config_counts_on_layer_numbers_keeps_its_layers(tmp_path):
    import peft

    config = transformers.GPT2Config(vocab_size=16, n_positions=8, n_embd=8, n_layer=3, n_head=1)
    for field, value in {"alpha_pattern": {"h.2.attn.c_attn": 64}, "layers_to_transform": [1, 2]}.items():
        lora = peft.LoraConfig(r=2, target_modules=["c_attn"], **{field: value})
        peft.get_peft_model(transformers.GPT2LMHeadModel(config), lora).save_pretrained(tmp_path / field)
        assert field in refusal("edit", tmp_path / field, "--keep-layers", "2,1", "-o", tmp_path / "out")
