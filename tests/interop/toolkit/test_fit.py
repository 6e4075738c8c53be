"""fit: what it writes loads strictly, and what it refuses comes with a command that works."""

import json
import shlex
from pathlib import Path

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from tiny_folders import load_folder
from toolkit import assert_same, fixture, load, refusal, report, run, save, shares_storage
from torch import nn
from torch.nn.utils import parametrizations

SIZES = {"vocab_size": 50, "hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 4}
TOKENS = torch.tensor([[3, 7, 11, 5]])


@pytest.fixture(autouse=True)
def _seeded_in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def follow_advice(*arguments):
    """The refusal's text, and the report of the command that it ends in."""
    text = run("fit", *arguments, status=2).stderr
    program, *words = shlex.split(text.splitlines()[-1])
    assert program == "ckpt"
    return text, report(*words)


def fitted(state, model, *flags):
    """Loads `state` into `model` strictly, by way of fit."""
    save(state, "a.pt"), save(model.state_dict(), "b.pt")
    found = report("fit", "a.pt", "--to", "b.pt", "-o", "c.pt", "--force", *flags)
    model.load_state_dict(load("c.pt", weights_only=True))
    model.eval()
    return found


def bert(**changes):
    config = transformers.BertConfig(
        **SIZES | {"intermediate_size": 24, "max_position_embeddings": 8} | changes
    )
    return transformers.BertForSequenceClassification(config)


def llama(**changes):
    config = transformers.LlamaConfig(**SIZES | {"intermediate_size": 24, "num_key_value_heads": 2} | changes)
    return transformers.LlamaForCausalLM(config).eval()


def test_distilbert_fits_five_classes_and_longer_positions():
    from huggingface_hub import snapshot_download

    try:
        source = snapshot_download(
            "distilbert/distilbert-base-uncased", allow_patterns=["*.json", "*.txt", "model.safetensors"]
        )
    except OSError as error:
        pytest.skip(f"distilbert cannot be downloaded: {error}")
    config = transformers.AutoConfig.from_pretrained(source, num_labels=5, max_position_embeddings=1024)
    fresh = transformers.DistilBertForSequenceClassification(config)
    fresh.save_pretrained("target")
    text, found = follow_advice(source, "--to", "target", "-o", "out")
    assert "[512, 768] here, [1024, 768] in the target; the number of positions differs" in text
    assert found["resized"] == ["distilbert.embeddings.position_embeddings.weight"] and not found["renamed"]
    assert {name.split(".")[0] for name in found["reinitialized"]} == {"classifier", "pre_classifier"}
    assert all(name.startswith("vocab_") for name in found["unused"]) and found["warning_codes"] == ["unused"]

    fresh.load_state_dict(load_file("out/model.safetensors"))
    model, tokenizer = load_folder("out")
    tokens = tokenizer("A checkpoint that fits.", return_tensors="pt").input_ids
    assert tokens[0, 1] == 1037 and model(tokens.repeat(1, 70)).logits.shape == (1, 5)
    old = transformers.DistilBertModel.from_pretrained(source)
    assert torch.equal(model.distilbert(tokens).last_hidden_state, old(tokens).last_hidden_state)


@pytest.mark.parametrize(
    ("make", "change", "words", "key"),
    [
        (bert, {"num_labels": 5}, "the number of classes", "reinitialized"),
        (bert, {"vocab_size": 60}, "the vocabulary", "resized"),
        (bert, {"max_position_embeddings": 6}, "the number of positions", "resized"),
        (bert, {"num_hidden_layers": 3}, "missing", "reinitialized"),
        (llama, {"num_key_value_heads": 4}, "KV heads", "resized"),
        (llama, {"hidden_size": 32, "intermediate_size": 20}, "the hidden size", "resized"),
    ],
)
def test_each_mismatch_is_named_and_settled(make, change, words, key):
    old, new = make(), make(**change)
    old.save_pretrained("a"), new.save_pretrained("b")
    text, found = follow_advice("a", "--to", "b", "-o", "c")
    assert words in text and found[key] and all(f"  {name}: " in text for name in found[key])
    expected = {name: tensor.clone() for name, tensor in new.state_dict().items()}
    for name in expected.keys() - set(found["reinitialized"]):
        overlap = tuple(
            slice(min(pair)) for pair in zip(expected[name].shape, old.state_dict()[name].shape, strict=True)
        )
        expected[name][overlap] = old.state_dict()[name][overlap]
    new.load_state_dict(load_file("c/model.safetensors"))
    assert_same(dict(new.state_dict()), expected)


def test_more_classes_after_the_same_ones_keep_their_rows():
    bert(id2label={0: "no", 1: "yes"}).save_pretrained("a")
    bert(id2label={0: "no", 1: "yes", 2: "maybe"}).save_pretrained("b")
    assert sorted(follow_advice("a", "--to", "b", "-o", "c")[1]["resized"]) == [
        "classifier.bias",
        "classifier.weight",
    ]


def test_equal_shapes_are_only_a_suggestion_whose_renames_are_few_and_right():
    model = llama()
    names = {
        "model.layers": "blocks",
        "self_attn.q_proj": "attention.query",
        "self_attn.k_proj": "attention.key",
    }
    names |= {"self_attn.v_proj": "attention.value", "self_attn.o_proj": "attention.out", "lm_head": "output"}
    state = model.state_dict()
    for new, old in names.items():
        state = {name.replace(new, old): tensor for name, tensor in state.items()}
    save_file(state, "a.safetensors"), save(llama().state_dict(), "b.pt")
    arguments = ["a.safetensors", "--to", "b.pt", "-o", "c.pt"]
    error = json.loads(run("fit", *arguments, "--json", status=2).stdout)["error"]
    assert {misfit["remedy"] for misfit in error["misfits"]} == {"rename"}
    assert error["hint"].count("--rename") <= 8
    follow_advice(*arguments)
    assert_same(dict(load("c.pt")), dict(model.state_dict()))


def test_a_transposed_weight_is_told_and_square_ones_are_pointed_out():
    model = nn.Sequential(nn.Linear(3, 4), nn.Linear(4, 4))
    save(model.state_dict(), "b.pt"), save(model.state_dict() | {"0.weight": model[0].weight.T}, "a.pt")
    _, found = follow_advice("a.pt", "--to", "b.pt", "-o", "c.pt")
    assert found["transposed"] == ["0.weight"] and found["warning_codes"] == ["square_weights"]
    assert_same(dict(load("c.pt")), dict(model.state_dict()))


def test_prefixes_old_names_and_dtypes_need_no_flag():
    old, new = bert().eval(), bert().half()
    state = {
        "module.net." + name.replace("Norm.weight", "Norm.gamma"): tensor
        for name, tensor in old.state_dict().items()
    }
    found = fitted({"state_dict": state, "epoch": 3}, new)
    assert len(found["renamed"]) == len(state) and not found["copied"] and not found["unused"]
    error = max((tensor.half().double() - tensor).abs().max().item() for tensor in state.values())
    assert found["cast"]["max_error"] == pytest.approx(error)
    assert_same(dict(load("c.pt")), dict(old.half().state_dict()))
    arguments = ["fit", "a.pt", "--to", "b.pt"]
    assert "--max-error" in refusal(*arguments, "--dry-run", "--max-error", error / 2)
    assert "--reinit head matches none" in refusal(*arguments, "--dry-run", "--reinit", "head")
    assert "it is the input" in refusal(*arguments, "-o", "a.pt", "--force")
    state["module.net.classifier.bias"] = torch.tensor([1e6, 0])
    save(state, "a.pt")
    assert "float16 cannot hold" in refusal(*arguments, "--dry-run")


def test_fused_attention_with_fewer_kv_heads_goes_both_ways():
    old, back = llama(), llama()
    config = transformers.Phi3Config(
        **SIZES, intermediate_size=24, num_key_value_heads=2, rms_norm_eps=1e-6, pad_token_id=0
    )
    fused = transformers.Phi3ForCausalLM(config)
    fitted(old.state_dict(), fused)
    torch.testing.assert_close(fused(TOKENS).logits, old(TOKENS).logits)
    fitted(fused.state_dict(), back)
    assert_same(dict(back.state_dict()), dict(old.state_dict()))


def test_experts_are_stacked_as_transformers_stacks_them_and_back():
    config = transformers.MixtralConfig(
        **SIZES, intermediate_size=24, num_key_value_heads=2, num_local_experts=3
    )
    old, new = transformers.MixtralForCausalLM(config), transformers.MixtralForCausalLM(config)
    old.save_pretrained("a"), new.save_pretrained("b")
    stored = load_file("a/model.safetensors")
    assert "model.layers.0.block_sparse_moe.experts.2.w3.weight" in stored
    fitted(stored, new)
    assert_same(dict(new.state_dict()), dict(old.state_dict()))
    report("fit", "c.pt", "--to", "b", "-o", "back")
    assert_same(load_file("back/model.safetensors"), stored)


def test_gpt2s_conv1d_goes_into_linear_layers_and_its_head_stays_tied():
    config = transformers.GPT2Config(vocab_size=50, n_embd=16, n_layer=1, n_head=2, n_positions=8)
    old, new = transformers.GPT2LMHeadModel(config).eval(), transformers.GPT2LMHeadModel(config)
    for name, module in list(new.named_modules()):
        if isinstance(module, transformers.Conv1D):
            new.set_submodule(name, nn.Linear(*module.weight.shape))
    old.save_pretrained("a"), save(new.state_dict(), "b.pt")
    assert len(report("fit", "a", "--to", "b.pt", "-o", "c.safetensors")["transposed"]) == 4
    new.load_state_dict(load_file("c.safetensors"))
    torch.testing.assert_close(new.eval()(TOKENS).logits, old(TOKENS).logits)


def test_ties_are_the_targets():
    tied, untied = llama(tie_word_embeddings=True), llama()
    tied.save_pretrained("tied"), save(untied.state_dict(), "untied.pt"), save(tied.state_dict(), "tied.pt")
    for source in ("tied", "tied.pt"):
        report("fit", source, "--to", "untied.pt", "-o", "a.pt", "--force")
        head, embedding = (load("a.pt")[name] for name in ("lm_head.weight", "model.embed_tokens.weight"))
        assert torch.equal(head, tied.lm_head.weight) and not shares_storage(head, embedding)
    text, found = follow_advice("untied.pt", "--to", "tied.pt", "-o", "b.pt")
    assert "the target ties it" in text and found["unused"] == ["lm_head.weight"]
    assert torch.equal(load("b.pt")["lm_head.weight"], untied.model.embed_tokens.weight)


@pytest.mark.parametrize("wrap", [parametrizations.weight_norm, lambda module: module])
def test_weight_norm_fits_its_new_names_and_a_plain_layer(wrap):
    old, new = nn.utils.weight_norm(nn.Conv1d(2, 3, 2)), wrap(nn.Conv1d(2, 3, 2))
    old.weight_g.mul_(2)
    fitted(old.state_dict(), new)
    signal = torch.randn(1, 2, 5)
    torch.testing.assert_close(new(signal), old(signal))


def test_kernels_of_flax_and_keras_are_reordered():
    model = nn.ModuleDict({"conv": nn.Conv2d(2, 3, (4, 5), bias=False), "dense": nn.Linear(3, 3, bias=False)})
    conv, dense = torch.randn(4, 5, 2, 3), torch.randn(3, 3)
    fitted({"params": {"conv": {"kernel": conv}, "dense": {"kernel": dense}}}, model)
    assert torch.equal(model.conv.weight, conv.permute(3, 2, 0, 1)) and torch.equal(
        model.dense.weight, dense.T
    )


def test_a_target_on_the_meta_device_will_do_unless_its_values_are_needed():
    old = nn.Linear(2, 3)
    save(old.state_dict(), "a.pt"), save(nn.Linear(2, 3, device="meta").state_dict(), "b.pt")
    report("fit", "a.pt", "--to", "b.pt", "-o", "c.pt")
    assert_same(load("c.pt"), old.state_dict())
    assert "meta device" in refusal("fit", "a.pt", "--to", "b.pt", "--reinit", "bias", "--dry-run")


def test_a_training_checkpoint_as_target_keeps_its_settings_and_not_its_old_state():
    report("fit", fixture("mt_fp32"), "--to", fixture("mt_ema"), "-o", "c.pt")
    result, source = load("c.pt"), load(fixture("mt_fp32"))["model"]
    assert "last_optimizer_state" not in result and result["cfg"]["ema"]["store_ema"]
    for weights in (result["model"], result["extra_state"]["ema"]):
        assert torch.equal(weights["encoder.layers.0.fc1.weight"], source["encoder.layers.0.fc1.weight"])


def test_the_patches_of_a_vision_transformer_keep_their_places():
    from timm.models.vision_transformer import VisionTransformer

    def model(size):
        return VisionTransformer(img_size=size, patch_size=8, embed_dim=8, depth=1, num_heads=1)

    small, large = model(16), model(24)
    follow_advice(
        save(small.state_dict(), "small.pt"), "--to", save(large.state_dict(), "large.pt"), "-o", "out.pt"
    )
    fresh = large.pos_embed.clone()
    large.load_state_dict(load("out.pt"))
    grid = large.pos_embed[0, 1:].view(3, 3, 8)
    assert torch.equal(large.pos_embed[0, 0], small.pos_embed[0, 0])
    assert torch.equal(grid[:2, :2], small.pos_embed[0, 1:].view(2, 2, 8))
    assert torch.equal(grid[:, 2], fresh[0, 1:].view(3, 3, 8)[:, 2])

    wide = save(model((16, 40)).state_dict(), "wide.pt")
    assert follow_advice("small.pt", "--to", wide, "-o", "other.pt")[1]["reinitialized"] == ["pos_embed"]


def test_tokenizers_that_differ_are_reported():
    for name, words in {"old": "a\nb\n", "new": "b\na\n"}.items():
        transformers.BertModel(transformers.BertConfig(**SIZES)).save_pretrained(name)
        Path(name, "vocab.txt").write_text(words)
    assert report("fit", "old", "--to", "new", "-o", "out")["warning_codes"] == ["tokenizer_differs"]
    assert report("fit", "old", "--to", "old", "-o", "same")["warning_codes"] == []
