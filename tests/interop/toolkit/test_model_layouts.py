"""A model computes the same in fairseq and in transformers."""

import importlib
import json
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from toolkit import FAIRSEQ, diff, fixture, raw, refusal, report, run

pytestmark = pytest.mark.fairseq
TOKENS = torch.tensor([[0, 5, 9, 23, 41, 7, 2], [0, 30, 11, 2, 1, 1, 1]])
REAL = TOKENS != 1


@pytest.fixture(scope="module")
def fairseq():
    return importlib.import_module("real_fairseq")


@pytest.fixture(scope="module")
def transformers():
    return importlib.import_module("transformers")


def load_strictly(model_class, folder):
    model, info = model_class.from_pretrained(folder, output_loading_info=True)
    assert not info["missing_keys"] and not info["mismatched_keys"]
    return model.eval()


def dictionary_in(folder, entries, names=("dict.txt",)):
    for name in names:
        (folder / name).write_text("".join(f"w{index} 1\n" for index in range(entries)))
    return folder


@torch.no_grad()
def test_roberta_base_gives_the_same_logits_and_returns_bit_for_bit(fairseq, transformers, tmp_path):
    from huggingface_hub import snapshot_download

    try:
        folder = Path(
            snapshot_download(
                "FacebookAI/roberta-base", allow_patterns=["*.json", "*.txt", "model.safetensors"]
            )
        )
    except OSError as error:
        pytest.skip(f"roberta-base cannot be downloaded: {error}")
    found = report("convert", folder, "--to", "fairseq", "-o", tmp_path / "model.pt")
    tokens = transformers.AutoTokenizer.from_pretrained(folder)(
        "Checkpoints should be <mask> than this.", return_tensors="pt"
    ).input_ids
    theirs = load_strictly(transformers.RobertaForMaskedLM, folder)(tokens).logits
    ours = fairseq.load_model(tmp_path / "model.pt", dictionary_in(tmp_path, 50260))(tokens)[0]
    print("largest difference of a logit:", (ours - theirs).abs().max().item())
    assert (ours - theirs).abs().max() < 1e-4

    run("convert", tmp_path / "model.pt", "--to", "huggingface", "-o", tmp_path / "back")
    original, back = load_file(folder / "model.safetensors"), load_file(tmp_path / "back/model.safetensors")
    assert all(raw(tensor) == raw(original[name]) for name, tensor in back.items())
    assert all(name in " ".join(found["warnings"]) for name in original.keys() - back.keys())
    returned = load_strictly(transformers.AutoModelForMaskedLM, tmp_path / "back")(tokens).logits
    torch.testing.assert_close(returned, theirs, atol=1e-4, rtol=0)


@torch.no_grad()
def test_a_fairseq_classifier_becomes_a_transformers_one(fairseq, transformers, tmp_path):
    run("convert", fixture("roberta_cls"), "--to", "huggingface", "-o", tmp_path / "hf")
    model = fairseq.load_model(
        fixture("roberta_cls"), FAIRSEQ / "roberta_cls/data-bin", load_checkpoint_heads=True
    )
    theirs = model(TOKENS, features_only=True, classification_head_name="sentence_classification_head")[0]
    ours = load_strictly(transformers.AutoModelForSequenceClassification, tmp_path / "hf")(
        TOKENS, attention_mask=REAL
    ).logits
    torch.testing.assert_close(ours, theirs, atol=1e-5, rtol=0)


@torch.no_grad()
@pytest.mark.parametrize("head", ["MaskedLM", "SequenceClassification"])
def test_an_xlm_roberta_with_a_trained_token_type_goes_to_fairseq(head, fairseq, transformers, tmp_path):
    sizes = {
        "hidden_size": 8,
        "intermediate_size": 12,
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
        "max_position_embeddings": 20,
    }
    config = transformers.XLMRobertaConfig(
        vocab_size=50,
        type_vocab_size=1,
        layer_norm_eps=1e-5,
        initializer_range=0.5,
        tie_word_embeddings=False,
        **sizes,
    )
    original = getattr(transformers, f"XLMRobertaFor{head}")(config).eval()
    original.save_pretrained(tmp_path / "hf")
    assert (
        "added into the position table"
        in run("convert", tmp_path / "hf", "--to", "fairseq", "-o", tmp_path / "a.pt").stderr
    )
    model, theirs = (
        fairseq.load_model(tmp_path / "a.pt", dictionary_in(tmp_path, 45)),
        original(TOKENS, attention_mask=REAL).logits,
    )
    if head == "MaskedLM":
        torch.testing.assert_close(model(TOKENS)[0][REAL], theirs[REAL], atol=1e-4, rtol=0)
    else:
        torch.testing.assert_close(
            model(TOKENS, classification_head_name="sentence_classification_head")[0],
            theirs,
            atol=1e-4,
            rtol=0,
        )
    run("convert", tmp_path / "a.pt", "--to", "huggingface", "-o", tmp_path / "back")
    back = load_strictly(getattr(transformers, f"AutoModelFor{head}"), tmp_path / "back")
    assert type(back) is type(original)
    torch.testing.assert_close(back(TOKENS[:1]).logits, theirs[:1], atol=1e-4, rtol=0)


@torch.no_grad()
@pytest.mark.parametrize("name", ["mt_finetuned_2021", "mt_old_keys"])
def test_a_pre_norm_translation_model_is_an_m2m100_and_back(name, fairseq, transformers, tmp_path):
    run("convert", fixture(name), "--to", "huggingface", "-o", tmp_path / "hf")
    source, target = TOKENS[:1, 1:], torch.tensor([[2, 64, 10, 25, 10]])
    theirs = fairseq.load_model(fixture(name), FAIRSEQ / name / "data-bin")(
        source, torch.tensor([6]), target
    )[0]
    ours = load_strictly(transformers.AutoModelForSeq2SeqLM, tmp_path / "hf")(
        source, decoder_input_ids=target
    ).logits
    print("largest difference of a logit:", (ours - theirs).abs().max().item())
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=0)

    run("convert", tmp_path / "hf", "--to", "fairseq", "-o", tmp_path / "back.pt")
    data = dictionary_in(tmp_path, 63, ["dict.de.txt", "dict.en.txt"])
    back = fairseq.load_model(tmp_path / "back.pt", data, source_lang="de", target_lang="en")
    assert torch.equal(back(source, torch.tensor([6]), target)[0], theirs)


@torch.no_grad()
def test_fairseq_s_default_transformer_fits_marian_s_class(fairseq, transformers, tmp_path):
    run("convert", fixture("multi_shards"), "--to", "huggingface", "-o", tmp_path / "hf")
    source, target = TOKENS[:1, 1:], torch.tensor([[2, 64, 10, 25, 10]])
    model = fairseq.load_model(fixture("multi_shards"), FAIRSEQ / "multi_shards/data-bin")
    ours = load_strictly(transformers.MarianMTModel, tmp_path / "hf")
    logits = ours(source, decoder_input_ids=target, use_cache=False).logits
    torch.testing.assert_close(logits, model(source, torch.tensor([6]), target)[0], atol=1e-4, rtol=0)


@torch.no_grad()
@pytest.mark.parametrize("family", ["Bart", "MBart"])
def test_fairseq_runs_a_bart_from_transformers(family, fairseq, transformers, tmp_path):
    sizes = {
        f"{side}_{size}": 2
        for side in ("encoder", "decoder")
        for size in ("layers", "attention_heads", "ffn_dim")
    }
    config = getattr(transformers, f"{family}Config")(vocab_size=50, d_model=8, init_std=0.5, **sizes)
    original = transformers.AutoModelForSeq2SeqLM.from_config(config).eval()
    original.save_pretrained(tmp_path / "hf")
    run("convert", tmp_path / "hf", "--to", "fairseq", "-o", tmp_path / "a.pt")
    data = dictionary_in(tmp_path, 46, ["dict.de.txt", "dict.en.txt"])
    model = fairseq.load_model(tmp_path / "a.pt", data, source_lang="de", target_lang="en")
    source, target = TOKENS[:1], torch.tensor([[2, 0, 10, 25, 10]])
    theirs = original(source, decoder_input_ids=target).logits
    torch.testing.assert_close(model(source, torch.tensor([7]), target)[0], theirs, atol=1e-4, rtol=0)


@torch.no_grad()
def test_fairseq_runs_a_gpt2_with_its_symbols_renumbered(fairseq, transformers, tmp_path):
    sizes = {
        "vocab_size": 50,
        "n_embd": 8,
        "n_layer": 2,
        "n_head": 2,
        "n_positions": 8,
        "initializer_range": 0.5,
    }
    original = transformers.GPT2LMHeadModel(
        transformers.GPT2Config(**sizes, bos_token_id=49, eos_token_id=49)
    ).eval()
    original.save_pretrained(tmp_path / "hf")
    run("convert", tmp_path / "hf", "--to", "fairseq", "-o", tmp_path / "a.pt")
    places = torch.tensor([*range(4, 53), 2])
    tokens = torch.tensor([[49, 0, 1, 2, 3, 30]])
    ours = fairseq.load_model(tmp_path / "a.pt", dictionary_in(tmp_path, 49))(places[tokens])[0]
    torch.testing.assert_close(ours[..., places], original(tokens).logits, atol=1e-4, rtol=0)


@torch.no_grad()
def test_fairseq_runs_an_fsmt(fairseq, transformers, tmp_path):
    sizes = {
        f"{side}_{size}": 2
        for side in ("encoder", "decoder")
        for size in ("layers", "attention_heads", "ffn_dim")
    }
    config = transformers.FSMTConfig(src_vocab_size=50, tgt_vocab_size=30, d_model=8, init_std=0.5, **sizes)
    original = transformers.FSMTForConditionalGeneration(config).eval()
    original.save_pretrained(tmp_path / "hf")
    run("convert", tmp_path / "hf", "--to", "fairseq", "-o", tmp_path / "a.pt")
    data = dictionary_in(dictionary_in(tmp_path, 46, ["dict.de.txt"]), 26, ["dict.en.txt"])
    model = fairseq.load_model(tmp_path / "a.pt", data, source_lang="de", target_lang="en")
    source, target = TOKENS[:1], torch.tensor([[2, 10, 25, 10]])
    theirs = original(source, decoder_input_ids=target, use_cache=False).logits
    torch.testing.assert_close(model(source, torch.tensor([7]), target)[0], theirs, atol=1e-4, rtol=0)


def small_roberta(transformers, **changes):
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 2, "num_attention_heads": 2}
    return transformers.RobertaConfig(
        vocab_size=50, type_vocab_size=1, layer_norm_eps=1e-5, initializer_range=0.5, **sizes | changes
    )


@torch.no_grad()
def test_only_a_classifier_may_have_another_activation_than_gelu(fairseq, transformers, tmp_path):
    config = small_roberta(transformers, hidden_act="relu")
    transformers.RobertaForMaskedLM(config).save_pretrained(tmp_path / "masked")
    assert "masked-LM head" in refusal(
        "convert", tmp_path / "masked", "--to", "fairseq", "-o", tmp_path / "a.pt"
    )

    transformers.RobertaForMaskedLM(small_roberta(transformers)).save_pretrained(tmp_path / "gelu")
    run("convert", tmp_path / "gelu", "--to", "fairseq", "-o", tmp_path / "b.pt")
    checkpoint = torch.load(tmp_path / "b.pt", weights_only=False)
    checkpoint["cfg"]["model"]["activation_fn"] = "relu"
    torch.save(checkpoint, tmp_path / "b.pt")
    assert "masked-LM head" in refusal("convert", tmp_path / "b.pt", "--to=huggingface", "-o", tmp_path / "c")

    original = transformers.RobertaForSequenceClassification(config).eval()
    original.save_pretrained(tmp_path / "classifier")
    run("convert", tmp_path / "classifier", "--to", "fairseq", "-o", tmp_path / "a.pt")
    model = fairseq.load_model(tmp_path / "a.pt", dictionary_in(tmp_path, 45))
    ours = model(TOKENS[:1], classification_head_name="sentence_classification_head")[0]
    torch.testing.assert_close(ours, original(TOKENS[:1]).logits, atol=1e-4, rtol=0)


@torch.no_grad()
def test_ctranslate2_encodes_as_roberta_does(fairseq, tmp_path):
    import ctranslate2
    import numpy

    data = FAIRSEQ / "roberta_mlm/data-bin"
    run(
        "edit", fixture("roberta_mlm"), "--set", f"data={data}", "--to", "ctranslate2", "-o", tmp_path / "ct2"
    )
    ours = ctranslate2.Encoder(str(tmp_path / "ct2")).forward_batch(TOKENS[:1].tolist()).last_hidden_state
    theirs = fairseq.load_model(fixture("roberta_mlm"), data)(TOKENS[:1], features_only=True)[0]
    torch.testing.assert_close(torch.from_numpy(numpy.array(ours)), theirs, atol=1e-4, rtol=0)


def test_diff_pairs_a_folder_with_a_fairseq_checkpoint_of_it(transformers, tmp_path):
    transformers.RobertaForMaskedLM(small_roberta(transformers)).save_pretrained(tmp_path / "hf")
    run("convert", tmp_path / "hf", "--to", "fairseq", "-o", tmp_path / "a.pt")
    checkpoint = torch.load(tmp_path / "a.pt", weights_only=False)
    checkpoint["model"]["encoder.sentence_encoder.layers.1.fc1.weight"] += 1
    torch.save(checkpoint, tmp_path / "b.pt")
    for pair in ("hf", "b.pt"), ("b.pt", "hf"):
        text = run("diff", *(tmp_path / name for name in pair), status=1).stdout
        assert "1 changed" in text and "removed" not in text and "added" not in text


def test_a_model_that_does_not_fit_is_refused_with_every_reason(transformers, tmp_path):
    changes = ["--set", "encoder_normalize_before=True", "--set", "activation_fn=mish"]
    run("edit", fixture("multi_shards"), *changes, "-o", tmp_path / "mixed.pt")
    message = refusal("convert", tmp_path / "mixed.pt", "--to", "huggingface", "-o", tmp_path / "hf")
    assert all(reason in message for reason in ("normalise at different places", "activation is mish"))
    (tmp_path / "mixed.pt").unlink()
    assert "no mapping" in refusal(
        "convert", fixture("fconv_wp"), "--to", "huggingface", "-o", tmp_path / "hf"
    )
    config = transformers.RobertaConfig(
        vocab_size=9, hidden_size=4, num_hidden_layers=1, num_attention_heads=1, hidden_act="silu"
    )
    transformers.RobertaModel(config).save_pretrained(tmp_path / "odd")
    message = refusal("convert", tmp_path / "odd", "--to", "fairseq", "-o", tmp_path / "a.pt")
    assert all(reason in message for reason in ("layer_norm_eps", "silu", "token type"))
    assert [entry.name for entry in tmp_path.iterdir()] == ["odd"]


def test_a_model_folder_shrinks_to_a_sharded_one_that_transformers_loads(transformers, tmp_path):
    original = transformers.GPT2LMHeadModel(
        transformers.GPT2Config(vocab_size=50, n_embd=8, n_layer=2, n_head=2, n_positions=8)
    )
    original.save_pretrained(tmp_path / "hf", max_shard_size=3000)
    (tmp_path / "hf/merges.txt").write_text("a b")
    assert report("inspect", tmp_path / "hf")["layout"] == "huggingface"
    assert not report("config", tmp_path / "hf")["disagreements"]

    report("shrink", tmp_path / "hf", "-o", tmp_path / "small", "--max-shard-size", "2KB", "--dtype", "fp16")
    small = load_strictly(transformers.AutoModelForCausalLM, tmp_path / "small")
    assert small.dtype == torch.float16 and (tmp_path / "small/merges.txt").read_text() == "a b"
    assert all(
        torch.equal(tensor, original.state_dict()[name].half()) for name, tensor in small.state_dict().items()
    )
    assert diff(tmp_path / "hf", tmp_path / "small")["size"]["causes"][0]["code"] == "dtype"

    (tmp_path / "small/notes.txt").write_text("mine")
    assert "--force" in refusal("edit", tmp_path / "hf", "--set", "n_head=4", "-o", tmp_path / "small")
    run("edit", tmp_path / "hf", "--set", "n_head=4", "-o", tmp_path / "small", "--force")
    assert json.loads((tmp_path / "small/config.json").read_text())["n_head"] == 4
    assert {entry.name for entry in (tmp_path / "small").iterdir()} == {
        "notes.txt",
        *(entry.name for entry in (tmp_path / "hf").iterdir()),
    }
    assert sorted(entry.name for entry in tmp_path.iterdir()) == ["hf", "small"]
