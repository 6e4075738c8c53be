"""Runs llama.cpp's programs, and makes tiny models of each family with the tokenizers that they come with."""

import json
import math
import re
import subprocess
import sys
from pathlib import Path
from pydoc_data.topics import topics

import pytest
import sentencepiece
import torch
import transformers

import tokenizers
from tokenizers import Regex, decoders, pre_tokenizers, processors

PROSE = " ".join(topics["execmodel"].split())
AWKWARD = "It's 12345 o'Clock:  naïve\tcafé, 東京 🙂\n\n    def f(x):\n        return x**2  # WE'LL see/end"
CHAT = "{% for message in messages %}[{{ message.role }}] {{ message.content }}\n{% endfor %}"
CONTEXT = 128


def llama(program, *arguments):
    command = [Path(sys.executable).with_name(f"llama-{program}"), *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=600)
    assert result.returncode == 0, result.stderr[-2000:]
    return result


def text_file(model, text):
    path = model.with_suffix(".txt")
    path.write_text(text)
    return path


def token_ids(model, text):
    return json.loads(
        llama("tokenize", "-m", model, "-f", text_file(model, text), "--ids", "--no-escape").stdout
    )


def reading(model, chunks):
    return (
        "-m",
        model,
        "-f",
        text_file(model, PROSE),
        "-c",
        CONTEXT,
        "-b",
        CONTEXT,
        "--chunks",
        chunks,
        "-t",
        1,
    )


def perplexity(model, chunks=1):
    result = llama("perplexity", *reading(model, chunks), "--no-warmup", "-fit", "off", "-fa", "off")
    return float(re.search(r"PPL = ([\d.]+)", result.stdout + result.stderr).group(1))


@torch.no_grad()
def perplexity_by_transformers(folder, chunks=1):
    """As llama-perplexity does it: the second half of each chunk counts."""
    model = transformers.AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float32, attn_implementation="eager"
    )
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    ids = torch.tensor(tokenizer(PROSE).input_ids[: chunks * CONTEXT]).view(chunks, CONTEXT)
    if opening := tokenizer("").input_ids:
        ids[:, 0] = opening[0]
    logits = model(ids).logits[:, CONTEXT // 2 : -1]
    return math.exp(
        torch.nn.functional.cross_entropy(logits.flatten(0, 1), ids[:, CONTEXT // 2 + 1 :].flatten())
    )


def downloaded(name):
    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(name, allow_patterns=["*.json", "*.txt", "model.safetensors"]))
    except OSError as error:
        pytest.skip(f"{name} cannot be downloaded: {error}")


def training_lines():
    return (topics["execmodel"] + topics["specialnames"] + 20 * AWKWARD.replace("東京 🙂", "")).splitlines()


def save_pieces(folder, kind=transformers.LlamaTokenizer, **options):
    """Leaves the tokenizer.model, and the tokenizer.json that transformers makes of it."""
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(training_lines()),
        model_prefix=str(folder / "tokenizer"),
        model_type="bpe",
        vocab_size=600,
        byte_fallback=True,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        allow_whitespace_only_pieces=True,
        num_threads=1,
        minloglevel=2,
        **options,
    )
    (folder / "tokenizer.vocab").unlink()
    return kind.from_pretrained(folder, add_bos_token=True)


def gemma_pieces(folder):
    specials = {
        "pad_id": 0,
        "eos_id": 1,
        "bos_id": 2,
        "unk_id": 3,
        "bos_piece": "<bos>",
        "eos_piece": "<eos>",
    }
    return save_pieces(folder, transformers.GemmaTokenizer, add_dummy_prefix=False, **specials)


def phi3_pieces(folder):
    tokenizer = save_pieces(folder)
    turns = [tokenizers.AddedToken(text, rstrip=True, special=True) for text in ("<|user|>", "<|end|>")]
    tokenizer.add_special_tokens({"eos_token": "<|endoftext|>", "additional_special_tokens": turns})
    return tokenizer


def byte_pairs(pattern=None, opens=False, **options):
    """A maker of a byte-level tokenizer."""

    def make(_):
        tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(**options))
        steps = [pre_tokenizers.Split(Regex(pattern), "isolated")] if pattern else []
        steps.append(pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=not pattern))
        tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.Sequence(steps), decoders.ByteLevel()
        trainer = tokenizers.trainers.BpeTrainer(
            vocab_size=600, initial_alphabet=pre_tokenizers.ByteLevel.alphabet(), show_progress=False
        )
        tokenizer.train_from_iterator(training_lines(), trainer)
        tokenizer.add_special_tokens(["<|begin|>", "<|endoftext|>"])
        tokenizer.add_tokens(["<tool>"])
        if opens:
            opening = ("<|begin|>", tokenizer.token_to_id("<|begin|>"))
            tokenizer.post_processor = processors.TemplateProcessing("<|begin|> $A", special_tokens=[opening])
        return transformers.PreTrainedTokenizerFast(
            tokenizer_object=tokenizer, bos_token="<|begin|>", eos_token="<|endoftext|>"
        )

    return make


@torch.no_grad()
def save_tiny(folder, model_type, make_tokenizer, dtype=torch.float32, **settings):
    """Every weight is random, and large enough that a misplaced one shows in the perplexity."""
    folder.mkdir()
    tokenizer = make_tokenizer(folder)
    tokenizer.chat_template = CHAT
    tokenizer.save_pretrained(folder)
    sizes = {
        "hidden_size": 64,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "max_position_embeddings": 256,
    }
    if model_type != "gpt2":
        sizes |= {"intermediate_size": 96, "num_key_value_heads": 2}
    ids = {f"{role}_token_id": getattr(tokenizer, f"{role}_token_id") for role in ("bos", "eos", "pad")}
    config = transformers.AutoConfig.for_model(model_type, vocab_size=608, **ids, **sizes | settings)
    model = transformers.AutoModelForCausalLM.from_config(config)
    for name, weight in model.named_parameters():
        if weight.ndim == 1:
            weight += 0.3 * torch.randn_like(weight)
        else:
            weight.normal_(std=(2 if re.search("embed|wte|lm_head", name) else 1.5) / config.hidden_size**0.5)
    model.to(dtype).save_pretrained(folder)
    return folder
