"""Models to GGUF and back, judged by llama.cpp and by transformers."""

import json
import shutil

import gguf
import numpy as np
import pytest
import torch
import transformers
from llama_tools import (
    AWKWARD,
    CHAT,
    PROSE,
    byte_pairs,
    downloaded,
    gemma_pieces,
    llama,
    perplexity,
    perplexity_by_transformers,
    phi3_pieces,
    save_pieces,
    save_tiny,
    token_ids,
)
from safetensors.torch import load_file, save_file
from sentence_transformers import SentenceTransformer
from toolkit import diff, refusal, report, run
from transformers.convert_slow_tokenizer import TikTokenConverter
from transformers.models.qwen2.tokenization_qwen2 import PRETOKENIZE_REGEX

LLAMA3 = byte_pairs(TikTokenConverter().pattern, opens=True, ignore_merges=True)
QWEN = byte_pairs(PRETOKENIZE_REGEX)
TRAINED = "original_max_position_embeddings"
GEMMA = {"head_dim": 32, "query_pre_attn_scalar": 32, "sliding_window": 16}


def rope(kind, **parameters):
    return {"rope_parameters": {"rope_type": kind, "rope_theta": 5000.0, **parameters}}


def llama3_rope(trained):
    return rope("llama3", factor=8.0, low_freq_factor=1.0, high_freq_factor=4.0, **{TRAINED: trained})


TINY = {
    "llama2": (
        "llama",
        save_pieces,
        {"attention_bias": True, "mlp_bias": True, **rope("linear", factor=2.0)},
    ),
    "llama3": ("llama", LLAMA3, {"max_position_embeddings": 16384, "head_dim": 32, **llama3_rope(8192)}),
    "llama3_short": ("llama", LLAMA3, {"tie_word_embeddings": True, **llama3_rope(32)}),
    "mistral": ("mistral", save_pieces, {"sliding_window": None}),
    "qwen2": ("qwen2", QWEN, rope("yarn", factor=4.0, **{TRAINED: 64})),
    "qwen3": ("qwen3", QWEN, {"head_dim": 32, "tie_word_embeddings": True}),
    "gemma": ("gemma", gemma_pieces, {"head_dim": 32}),
    "gemma2": (
        "gemma2",
        gemma_pieces,
        {**GEMMA, "attn_logit_softcapping": 3.0, "final_logit_softcapping": 9.0},
    ),
    "gemma3": ("gemma3_text", gemma_pieces, {**GEMMA, "num_hidden_layers": 7}),
    "phi3": ("phi3", phi3_pieces, {}),
    "phi3_long": (
        "phi3",
        phi3_pieces,
        {
            TRAINED: 32,
            **rope(
                "longrope",
                partial_rotary_factor=0.5,
                short_factor=[1.0] * 4,
                long_factor=[1.5, 2.0, 4.0, 8.0],
            ),
        },
    ),
    "gpt2": ("gpt2", byte_pairs(), {}),
}


def tiny(name, tmp_path):
    model_type, tokenizer, settings = TINY[name]
    return save_tiny(tmp_path / name, model_type, tokenizer, **settings)


def converted(source, out, *flags):
    found = report("convert", source, "-o", out, *flags)
    assert (
        report("convert", source, "-o", out, "--dry-run", "--force", *flags)["output_bytes"]
        == found["output_bytes"]
    )
    return out


def keys_of(path):
    return {name: (field.types, field.contents()) for name, field in gguf.GGUFReader(path).fields.items()}


def change_json(path, change):
    contents = json.loads(path.read_text())
    change(contents)
    path.write_text(json.dumps(contents))


def loaded(kind, folder):
    model, found = kind.from_pretrained(folder, dtype=torch.float32, output_loading_info=True)
    assert not found["unexpected_keys"] and all("pooler" in key for key in found["missing_keys"])
    return model


@pytest.mark.parametrize("name", TINY)
def test_each_family_runs_alike_in_llama_cpp_and_comes_back(name, tmp_path):
    folder = tiny(name, tmp_path)
    model = converted(folder, tmp_path / "model.gguf")
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    text = PROSE[:2000] + AWKWARD + "<tool>"
    assert token_ids(model, text) == tokenizer(text).input_ids
    expected = perplexity_by_transformers(folder)
    assert perplexity(model) == pytest.approx(expected, rel=0.003)

    back = converted(model, tmp_path / "back", "--to", "huggingface")
    loaded(transformers.AutoModelForCausalLM, back)
    assert perplexity_by_transformers(back) == pytest.approx(expected, rel=1e-4)
    again = transformers.AutoTokenizer.from_pretrained(back)
    assert again(text).input_ids == tokenizer(text).input_ids
    assert again.decode(again(text).input_ids, skip_special_tokens=True) == text
    assert (again.chat_template, again.eos_token) == (CHAT, tokenizer.eos_token)


@pytest.mark.parametrize("name", ["HuggingFaceTB/SmolLM2-135M-Instruct", "distilbert/distilgpt2"])
def test_real_models_keep_their_perplexity_and_tokens(name, tmp_path):
    folder = downloaded(name)
    model = tmp_path / "model.gguf"
    run("convert", folder, "-o", model)
    text = PROSE + AWKWARD + "<|im_start|><|endoftext|>"
    assert token_ids(model, text) == transformers.AutoTokenizer.from_pretrained(folder)(text).input_ids
    ours, theirs = perplexity(model), perplexity_by_transformers(folder)
    print(f"perplexity by llama.cpp: {ours}, by transformers: {theirs}")
    assert ours == pytest.approx(theirs, rel=0.01)


@torch.no_grad()
def test_a_sentence_encoder_gives_its_embedding_and_comes_back(tmp_path):
    folder = downloaded("sentence-transformers/all-MiniLM-L6-v2")
    model = tmp_path / "model.gguf"
    assert report("convert", folder, "-o", model)["warning_codes"] == ["left_out"]
    text = "Unbelievably, the CAFÉ's [MASK] weighs 12.5 kg in 東京."
    inputs = transformers.AutoTokenizer.from_pretrained(folder)(text, return_tensors="pt")
    assert token_ids(model, text) == inputs.input_ids[0].tolist()
    expected = loaded(transformers.AutoModel, folder)(**inputs).last_hidden_state
    printed = llama("embedding", "-m", model, "-p", text, "-t", 1, "--embd-output-format", "array").stdout
    assert torch.cosine_similarity(torch.tensor(json.loads(printed)), expected.mean(1)) > 0.9999

    back = converted(model, tmp_path / "back", "--to", "huggingface")
    inputs = transformers.AutoTokenizer.from_pretrained(back)(text, return_tensors="pt")
    assert torch.allclose(
        loaded(transformers.AutoModel, back)(**inputs).last_hidden_state, expected, atol=1e-5
    )
    assert keys_of(converted(back, tmp_path / "again.gguf"))["bert.pooling_type"][1] == gguf.PoolingType.MEAN
    embeddings = [SentenceTransformer(str(each)).encode(text) for each in (folder, back)]
    np.testing.assert_allclose(*embeddings, atol=1e-5)


WORD = r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]%s[\p{Ll}\p{Lm}\p{Lo}\p{M}]%s"
CASED_WORDS = [WORD % ("*", "+"), WORD % ("+", "*")]
CLITIC = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)?"
NO_WORD = r" ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
OTHER_RULES = {
    "dbrx": byte_pairs(TikTokenConverter().pattern),
    "tekken": byte_pairs("|".join([*CASED_WORDS, r"\p{N}", NO_WORD]), ignore_merges=True),
    "gpt-4o": byte_pairs("|".join([*(word + CLITIC for word in CASED_WORDS), r"\p{N}{1,3}", NO_WORD])),
}


@pytest.mark.parametrize("name", OTHER_RULES)
def test_pre_tokenizers_templates_and_stop_tokens_travel(name, tmp_path):
    folder = save_tiny(tmp_path / "model", "llama", OTHER_RULES[name])
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    tokenizer.chat_template = {"default": CHAT, "tool_use": "tools" + CHAT}
    tokenizer.save_pretrained(folder)
    stops = [tokenizer.eos_token_id, tokenizer.convert_tokens_to_ids("<tool>")]
    change_json(folder / "generation_config.json", lambda config: config.update(eos_token_id=stops))
    model = converted(folder, tmp_path / "model.gguf")
    assert keys_of(model)["tokenizer.ggml.pre"][1] == name
    back = converted(model, tmp_path / "back", "--to", "huggingface")
    again = transformers.AutoTokenizer.from_pretrained(back)
    text = PROSE[:2000] + AWKWARD
    assert token_ids(model, text) == tokenizer(text).input_ids == again(text).input_ids
    assert again.chat_template == tokenizer.chat_template
    assert transformers.AutoConfig.from_pretrained(back).eos_token_id == stops


def test_a_sentencepiece_model_will_do_without_a_tokenizer_json(tmp_path):
    import sentencepiece

    folder = tiny("mistral", tmp_path)
    (folder / "tokenizer.json").unlink()
    pieces = sentencepiece.SentencePieceProcessor(str(folder / "tokenizer.model"))
    text = PROSE[:2000] + AWKWARD
    assert token_ids(converted(folder, tmp_path / "model.gguf"), text) == pieces.encode(text, add_bos=True)


def test_phi3_turns_take_the_white_space_after_them(tmp_path):
    folder = tiny("phi3", tmp_path)
    model = converted(folder, tmp_path / "model.gguf")
    back = transformers.AutoTokenizer.from_pretrained(
        converted(model, tmp_path / "back", "--to", "huggingface")
    )
    chat = "<|user|>\nthe name<|end|>\n"
    assert token_ids(model, chat) == back(chat).input_ids == back(chat.replace("\n", "")).input_ids


def test_diff_pairs_a_folder_with_its_gguf(tmp_path):
    folder = tiny("llama2", tmp_path)
    model = converted(folder, tmp_path / "model.gguf")
    run("diff", folder, model)
    weights = load_file(folder / "model.safetensors")
    weights["model.layers.1.self_attn.k_proj.weight"][3, 5] += 1
    save_file(weights, folder / "model.safetensors")
    assert "blk.1.attn_k.weight" in json.dumps(diff(model, folder))


def test_a_gguf_file_is_rewritten_with_the_type_of_every_key(tmp_path):
    writer = gguf.GGUFWriter(tmp_path / "in.gguf", "unheard-of")
    for kind in [
        "uint8",
        "int8",
        "uint16",
        "int16",
        "uint32",
        "int32",
        "uint64",
        "int64",
        "float32",
        "float64",
    ]:
        getattr(writer, f"add_{kind}")(f"a.{kind}", 7)
    writer.add_key_value("a.list", [1, 2], gguf.GGUFValueType.ARRAY, gguf.GGUFValueType.UINT64)
    writer.add_tensor("kernel", np.arange(6, dtype=np.float32).reshape(2, 3))
    for step in (writer.write_header_to_file, writer.write_kv_data_to_file, writer.write_tensors_to_file):
        step()
    writer.close()
    assert (
        converted(tmp_path / "in.gguf", tmp_path / "out.gguf").read_bytes()
        == (tmp_path / "in.gguf").read_bytes()
    )
    for command in (
        ["cast", "--dtype", "fp16"],
        ["quantize", "--type", "q8_0"],
        ["convert", "--to", "huggingface"],
    ):
        assert "unheard-of" in refusal(*command, tmp_path / "in.gguf", "-o", tmp_path / "other")


def test_a_cast_leaves_a_file_that_llama_cpp_runs(tmp_path):
    model = converted(tiny("gpt2", tmp_path), tmp_path / "model.gguf")
    run("cast", model, "--dtype", "fp16", "-o", tmp_path / "half.gguf")
    assert keys_of(tmp_path / "half.gguf")["general.file_type"][1] == gguf.LlamaFileType.MOSTLY_F16
    assert perplexity(tmp_path / "half.gguf") == pytest.approx(perplexity(model), rel=0.01)


def test_edits_leave_a_file_that_llama_cpp_runs(tmp_path):
    folder = tiny("qwen2", tmp_path)
    model = converted(folder, tmp_path / "model.gguf")
    run("edit", folder, "--keep-layers", "1", "-o", tmp_path / "from_folder.gguf")
    run("edit", model, "--keep-layers", "1", "-o", tmp_path / "short.gguf")
    assert perplexity(tmp_path / "short.gguf") == perplexity(tmp_path / "from_folder.gguf")

    run("edit", model, "--set", "@metadata/qwen2.rope.freq_base=500", "-o", tmp_path / "set.gguf")
    assert perplexity(tmp_path / "set.gguf") != perplexity(model)


def test_shrink_rounds_nothing_that_stays_float32(tmp_path):
    model = converted(tiny("gpt2", tmp_path), tmp_path / "model.gguf")
    run("shrink", model, "-o", tmp_path / "small.gguf")
    before = {tensor.name: tensor.data for tensor in gguf.GGUFReader(model).tensors}
    wide = [
        each for each in gguf.GGUFReader(tmp_path / "small.gguf").tensors if each.data.dtype == np.float32
    ]
    assert 0 < len(wide) < len(before)
    assert all(np.array_equal(each.data, before[each.name]) for each in wide)


def test_the_sampling_defaults_come_along_and_back(tmp_path):
    folder = tiny("qwen2", tmp_path)
    sampling = {"temperature": 0.7, "top_k": 20, "top_p": 0.8, "repetition_penalty": 1.05}
    transformers.GenerationConfig(do_sample=True, **sampling).save_pretrained(folder)
    model = converted(folder, tmp_path / "model.gguf")
    log = llama("completion", "-m", model, "-p", "a", "-n", 1, "-no-cnv").stderr
    for setting in ("temp = 0.700", "top_k = 20", "top_p = 0.800", "repeat_penalty = 1.050"):
        assert setting in log

    back = converted(model, tmp_path / "back", "--to", "huggingface")
    found = transformers.GenerationConfig.from_pretrained(back)
    assert found.do_sample and {name: getattr(found, name) for name in sampling} == sampling
    assert found.eos_token_id == transformers.AutoTokenizer.from_pretrained(folder).eos_token_id


def test_an_old_template_is_not_left_to_override_the_new_model(tmp_path):
    model = converted(tiny("qwen2", tmp_path), tmp_path / "model.gguf")
    back = converted(model, tmp_path / "back", "--to", "huggingface")
    (back / "chat_template.jinja").write_text("old")
    assert "chat_template.jinja" in refusal("convert", model, "--to", "huggingface", "-o", back, "--force")


def test_what_llama_cpp_would_run_otherwise_is_refused(tmp_path):
    folder = tiny("qwen2", tmp_path)

    def refused(name, change):
        copy = shutil.copytree(folder, tmp_path / "copy", dirs_exist_ok=True)
        change_json(copy / name, change)
        return refusal("convert", copy, "-o", tmp_path / "out.gguf")

    for cause, settings in {
        "mixtral": {"model_type": "mixtral"},
        "dynamic": rope("dynamic", factor=2.0),
        "mscale": rope("yarn", factor=2.0, mscale=0.7),
        "hidden_act": {"hidden_act": "relu"},
        "use_sliding_window": {"use_sliding_window": True},
        "no place in a qwen2 model for layers.1.": {"num_hidden_layers": 1, "layer_types": None},
        "lacks layers.2.": {"num_hidden_layers": 3, "layer_types": None},
        "[96, 64]": {"intermediate_size": 128},
        "num_attention_heads": {"num_attention_heads": 0},
    }.items():
        assert cause in refused("config.json", lambda config, settings=settings: config.update(settings))
    for cause, parts in {
        "pre-tokenizer": {"pre_tokenizer": {"type": "Whitespace"}},
        "normalizer": {"normalizer": {"type": "Lowercase"}},
        "not the JSON of a tokenizer": {"added_tokens": [3]},
    }.items():
        assert cause in refused("tokenizer.json", lambda tokenizer, parts=parts: tokenizer.update(parts))
    assert "beyond the model's 608" in refused(
        "tokenizer.json", lambda it: it["model"]["vocab"].update(late=608)
    )
    (folder / "tokenizer.json").unlink()
    assert "no tokenizer.json" in refusal("convert", folder, "-o", tmp_path / "out.gguf")
    assert not (tmp_path / "out.gguf").exists()
