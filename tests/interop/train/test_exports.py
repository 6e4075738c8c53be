"""Models come from Hugging Face folders and go back, or on to CTranslate2, and compute the same."""

import json
import math
import shutil
from pathlib import Path

import ctranslate2
import pytest
import torch
import transformers
from conftest import download
from safetensors.torch import load_file, save_file
from tiny_folders import CORPUS, LANGUAGES, SENTENCES, TRANSLATORS, load_folder, make_folder
from train_tools import ckpt, edited, refusal, toolkit

FAMILIES = [*TRANSLATORS, "gpt2"]
TEXT = "".join(f"{sentence}\n" for sentence in SENTENCES)
TRAINING = "--optimizer adam --lr 1e-2 --max-tokens 800 --no-epoch-checkpoints --log-format json"


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("folders")
    return {family: make_folder(family, root / family) for family in FAMILIES}


def changed(folder, file="config.json", **changes):
    """A copy of the folder with other settings."""
    shutil.rmtree("changed", ignore_errors=True)
    copy = Path(shutil.copytree(folder, "changed"))
    (copy / file).write_text(json.dumps(json.loads((copy / file).read_text()) | changes))
    return copy


def direction(family):
    return "-s {} -t {}".format(*LANGUAGES[family]) if family in LANGUAGES else ""


def language_token(family, tokenizer):
    target = LANGUAGES[family][1]
    return tokenizer.get_lang_id(target) if family == "m2m100" else tokenizer.convert_tokens_to_ids(target)


def load_for(family, folder):
    model, tokenizer = load_folder(folder)
    if family in LANGUAGES:
        tokenizer.src_lang, tokenizer.tgt_lang = LANGUAGES[family]
    return model, tokenizer


def decoded(tokenizer, outputs):
    """M2M-100's tokenizer leaves the language's token in."""
    return [
        line.removeprefix("__de__").split()
        for line in tokenizer.batch_decode(outputs, skip_special_tokens=True)
    ]


def generated(model, tokenizer, sentences=SENTENCES, **options):
    outputs = [model.generate(**tokenizer(line, return_tensors="pt"), **options)[0] for line in sentences]
    return decoded(tokenizer, outputs)


def interactive(path, flags="", text=TEXT):
    lines = ckpt(f"interactive --path {path} --plain {flags}", stdin=text).text.split("\n")[:-1]
    return [line.split() for line in lines]


def write_corpus(source="en", target="de"):
    """The target is the source's first three words, which a tiny model starts to learn at once."""
    Path(f"text.{source}").write_text("".join(f"{line}\n" for line in CORPUS))
    Path(f"text.{target}").write_text("".join(" ".join(line.split()[:3]) + "\n" for line in CORPUS))
    return f"-s {source} -t {target} --trainpref text --validpref text"


@pytest.mark.parametrize("family", FAMILIES)
def test_a_folder_returns_from_fairseq_s_layout_bit_for_bit(family, folders):
    toolkit("convert", folders[family], "--to", "fairseq", "-o", "model.pt")
    toolkit("convert", "model.pt", "--to", "huggingface", "-o", "back")
    (model, tokenizer), (back, back_tokenizer) = load_folder(folders[family]), load_folder("back")
    assert type(back) is type(model) and type(back_tokenizer) is type(tokenizer)
    assert back.state_dict().keys() == model.state_dict().keys()
    assert all(torch.equal(back.state_dict()[name], tensor) for name, tensor in model.state_dict().items())
    assert back.num_parameters() == model.num_parameters()
    start = {"decoder_start_token_id": language_token(family, tokenizer)} if family == "mbart" else {}
    assert generated(back, back_tokenizer, **start) == generated(model, tokenizer, **start)


@pytest.mark.parametrize("family", TRANSLATORS)
def test_a_translator_s_folder_has_the_loss_that_transformers_gives_it(family, folders):
    source, target = LANGUAGES.get(family, ("en", "de"))
    ckpt(f"preprocess {write_corpus(source, target)} --hf-tokenizer {folders[family]}")
    ours = ckpt(
        f"validate data-bin --path {folders[family]} -s {source} -t {target} --max-tokens 800 "
        "--log-format json"
    )

    model, tokenizer = load_for(family, folders[family])
    targets = Path(f"text.{target}").read_text().splitlines()
    batch = tokenizer(CORPUS, text_target=targets, padding=True, return_tensors="pt")
    batch["labels"][batch["labels"] == tokenizer.pad_token_id] = -100
    theirs = model(**batch).loss.item() / math.log(2)
    assert ours.events("valid")[0]["loss"] == pytest.approx(theirs, abs=1e-4)


def test_gpt2_s_folder_gives_no_probability_to_the_symbols_that_fairseq_adds(folders):
    Path("text").write_text(TEXT)
    ckpt(f"preprocess --only-source --trainpref text --validpref text --hf-tokenizer {folders['gpt2']}")
    ours = ckpt(f"validate data-bin --path {folders['gpt2']} --max-tokens 800 --log-format json")

    model, tokenizer = load_folder(folders["gpt2"])
    tokens = tokenizer(tokenizer.eos_token.join(["", *SENTENCES, ""]), return_tensors="pt").input_ids
    theirs = model(tokens, labels=tokens).loss.item() / math.log(2)
    assert ours.events("valid")[0]["loss"] == pytest.approx(theirs, abs=1e-4)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(
    "search", [{}, {"num_beams": 3, "max_length": 16, "min_length": 14, "no_repeat_ngram_size": 2}]
)
def test_interactive_prints_what_transformers_generates(family, search, folders):
    if search and family == "gpt2":  # the other two lengths count the prompt
        search = search | {"max_length": None, "min_length": 0, "max_new_tokens": 12}
    folder = changed(folders[family], "generation_config.json", **search)
    model, tokenizer = load_for(family, folder)
    first = "decoder_start_token_id" if family == "mbart" else "forced_bos_token_id"
    options = {first: language_token(family, tokenizer)} if family in LANGUAGES else {}
    assert interactive(folder, direction(family)) == generated(model, tokenizer, **options)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_finetuned_folder_translates_alike_in_all_three(family):
    make_folder(family, Path("base"), init_std=0.05, initializer_range=0.05)
    source, target = LANGUAGES.get(family, ("en", "de"))
    corpus = write_corpus(source, target)
    if family == "gpt2":
        corpus = "--only-source --trainpref text.de --validpref text.de"
    ckpt(f"preprocess {corpus} --hf-tokenizer base")
    ckpt(f"train data-bin --finetune-from-model base {direction(family)} {TRAINING} --max-update 120")
    shutil.rmtree("data-bin")
    prompts = ["the", "a red", "dog"] if family == "gpt2" else SENTENCES
    ours = interactive("checkpoints/checkpoint_last.pt", text="".join(f"{line}\n" for line in prompts))
    assert all(ours)

    toolkit("convert", "checkpoints/checkpoint_last.pt", "--to", "huggingface", "-o", "hf")
    model, tokenizer = load_for(family, "hf")
    assert generated(model, tokenizer, prompts) == ours

    toolkit("convert", "checkpoints/checkpoint_last.pt", "--to", "ctranslate2", "-o", "ct2")
    tokens = [tokenizer.convert_ids_to_tokens(tokenizer(line).input_ids) for line in prompts]
    if family == "gpt2":
        outputs = [
            result.sequences_ids[0]
            for result in ctranslate2.Generator("ct2").generate_batch(tokens, max_length=60)
        ]
    else:
        first = (
            [[tokenizer.convert_ids_to_tokens(language_token(family, tokenizer))]]
            if family in LANGUAGES
            else []
        )
        results = ctranslate2.Translator("ct2").translate_batch(
            tokens, first * len(tokens), beam_size=1, max_decoding_length=60
        )
        outputs = [tokenizer.convert_tokens_to_ids(result.hypotheses[0]) for result in results]
    assert decoded(tokenizer, outputs) == ours


PRE_NORM = "--encoder-normalize-before --decoder-normalize-before"
# The flags of a model that starts here, and the class that can hold it.
BUILDS = {
    "": "Marian",
    "--share-all-embeddings --activation-fn gelu": "Marian",
    f"{PRE_NORM} --share-decoder-input-output-embed": "M2M100",
    "--layernorm-embedding --no-scale-embedding --encoder-learned-pos --max-target-positions 40": "Bart",
    f"{PRE_NORM} --layernorm-embedding --share-all-embeddings --activation-fn gelu_accurate": "MBart",
    "--arch marian --share-all-embeddings": "Marian",
    f"{PRE_NORM} --encoder-learned-pos --decoder-embed-dim 24 --decoder-output-dim 12": None,
}


@pytest.mark.parametrize("flags", BUILDS)
def test_any_transformer_goes_to_the_class_that_can_hold_it_and_to_ctranslate2(flags):
    ckpt(f"preprocess {write_corpus()} --joined-dictionary --learn-sentencepiece 40")
    ckpt(
        f"""train data-bin --arch transformer --encoder-layers 1 --decoder-layers 2 --encoder-embed-dim 16
        --encoder-ffn-embed-dim 32 --encoder-attention-heads 2
        --decoder-attention-heads 4 {flags} {TRAINING} --max-update 80"""
    )
    shutil.rmtree("data-bin")
    path = "checkpoints/checkpoint_last.pt"
    if BUILDS[flags]:
        toolkit("convert", path, "--to", "huggingface", "-o", "hf")
        model, tokenizer = load_folder("hf")
        assert type(model).__name__.startswith(BUILDS[flags])
        assert generated(model, tokenizer) == interactive(path) == interactive("hf")
    else:
        message = toolkit("convert", path, "--to", "huggingface", "-o", "hf", status=2)
        assert "learned positions" in message and "not as wide" in message

    output = ckpt(f"interactive --path {path} --beam 1", stdin=TEXT)
    sources = [line.split() for ((line,),) in output.lines("S").values()]
    targets = [line.split() for ((_, line),) in output.lines("H").values()]
    ours = [[float(score) for score in line.split()] for ((line,),) in output.lines("P").values()]
    toolkit("convert", path, "--to", "ctranslate2", "-o", "ct2")
    for result, expected in zip(
        ctranslate2.Translator("ct2").score_batch(sources, targets), ours, strict=True
    ):
        assert [score / math.log(2) for score in result.log_probs] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("direction", ["-s en -t de", "-s de -t en"])
def test_vocabularies_of_two_sizes_are_searched_alike(direction):
    write_corpus()
    Path("text.de").write_text(Path("text.de").read_text().replace("dog", "cat").replace("red", "old"))
    ckpt(f"preprocess {direction} --trainpref text --validpref text --padding-factor 1")
    ckpt(f"train data-bin --arch transformer_tiny {TRAINING} --lr 2e-3 --max-update 40")
    toolkit("convert", "checkpoints/checkpoint_last.pt", "--to", "huggingface", "-o", "hf")
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained("hf").eval()
    source, target = (
        ["<s>", "<pad>", "</s>", "<unk>", *Path(f"data-bin/dict.{language}.txt").read_text().split()[::2]]
        for language in direction.split()[1::2]
    )
    lines = ["the old cat", "man sees bird"]
    outputs = [
        model.generate(torch.tensor([[*map(source.index, line.split()), 2]]))[0, 1:-1] for line in lines
    ]
    ours = interactive("checkpoints/checkpoint_last.pt", text="\n".join(lines))
    assert [[target[token] for token in output] for output in outputs] == ours


def test_int8_is_the_very_model_that_ctranslate2_s_own_converter_makes(folders):
    # That converter needs the first of these, and gives the decoder the encoder's heads.
    folder = changed(folders["bart"], normalize_before=False, decoder_attention_heads=2)
    toolkit("convert", folder, "--to", "ctranslate2", "--quantize", "int8", "-o", "ours")
    ctranslate2.converters.TransformersConverter(str(folder)).convert("theirs", quantization="int8")
    tokenizer = load_folder(folders["bart"])[1]
    tokens = [tokenizer.convert_ids_to_tokens(tokenizer(line).input_ids) for line in SENTENCES]
    ours, theirs = (ctranslate2.Translator(name) for name in ("ours", "theirs"))
    assert ours.compute_type.startswith("int8")
    for found, wanted in zip(
        ours.score_batch(tokens, tokens), theirs.score_batch(tokens, tokens), strict=True
    ):
        assert found.log_probs == pytest.approx(wanted.log_probs, abs=1e-4)
    assert "does not apply" in toolkit(
        "convert", folders["bart"], "--quantize", "int8", "-o", "a.pt", status=2
    )


@pytest.mark.parametrize(
    "flags", ["", "--decoder-learned-pos --no-scale-embedding --share-decoder-input-output-embed"]
)
def test_a_language_model_that_starts_here_becomes_a_gpt2(flags):
    write_corpus()
    ckpt("preprocess --only-source --trainpref text.de --validpref text.de --learn-sentencepiece 40")
    ckpt(
        f"train data-bin --task language_modeling --arch transformer_lm_gpt2_tiny "
        f"--tokens-per-sample 64 {flags} {TRAINING} --max-update 40"
    )
    toolkit("convert", "checkpoints/checkpoint_last.pt", "--to", "huggingface", "-o", "hf")
    toolkit("convert", "checkpoints/checkpoint_last.pt", "--to", "ctranslate2", "-o", "ct2")
    model, tokenizer = load_folder("hf")
    prompts = ["the", "a red"]
    # Beams would differ, since only fairseq counts the prompt in a hypothesis's length.
    theirs = generated(model, tokenizer, prompts, num_beams=1)
    for path in ("checkpoints/checkpoint_last.pt", "hf"):
        assert interactive(path, "--beam 1", "the\na red\n") == theirs

    tokens = tokenizer(SENTENCES[0], return_tensors="pt").input_ids
    (theirs,) = ctranslate2.Generator("ct2").score_batch([tokenizer.convert_ids_to_tokens(tokens[0])])
    ours = model(tokens).logits[0, :-1].log_softmax(1).gather(1, tokens[:, 1:].T)
    assert theirs.log_probs == pytest.approx(ours.flatten().tolist(), abs=1e-3)


@pytest.mark.parametrize(
    ("family", "change"),
    [
        ("gpt2", {"scale_attn_by_inverse_layer_idx": True}),
        ("gpt2", {"scale_attn_weights": False}),
        ("gpt2", {"layer_norm_epsilon": 1e-6}),
        ("gpt2", {"n_layer": 3}),
        ("bart", {"decoder_start_token_id": 0}),
        ("bart", {"pad_token_id": 0}),
        ("bart", {"auto_map": {"AutoModel": "own.Model"}}),
        ("m2m100", {"quantization_config": {"quant_method": "bitsandbytes"}}),
        ("marian", {"decoder_start_token_id": 0}),
    ],
)
def test_a_config_field_that_cannot_be_honoured_is_refused_by_name(family, change, folders):
    (field,) = change
    assert field in toolkit(
        "convert", changed(folders[family], **change), "--to", "fairseq", "-o", "a.pt", status=2
    )


def test_a_generation_setting_that_cannot_be_honoured_stops_only_generation(folders):
    folder = changed(folders["bart"], "generation_config.json", repetition_penalty=1.3)
    assert "repetition_penalty" in toolkit("convert", folder, "--to", "fairseq", "-o", "a.pt")
    assert "repetition_penalty" in refusal("interactive --path a.pt")
    toolkit("convert", "a.pt", "--to", "huggingface", "-o", "back")
    assert transformers.GenerationConfig.from_pretrained("back").repetition_penalty == 1.3


def test_weights_that_fairseq_has_no_place_for_are_refused(folders):
    folder = changed(folders["bart"])
    weights = load_file(folder / "model.safetensors")
    save_file(weights | {"final_logits_bias": weights["final_logits_bias"] + 1}, folder / "model.safetensors")
    assert "final_logits_bias is not zero" in toolkit(
        "convert", folder, "--to", "fairseq", "-o", "a.pt", status=2
    )

    folder = changed(folders["marian"])
    weights = load_file(folder / "model.safetensors")
    save_file(
        weights | {"model.encoder.embed_positions.weight": torch.ones(64, 16)}, folder / "model.safetensors"
    )
    assert "not the usual sinusoids" in toolkit("convert", folder, "--to", "fairseq", "-o", "a.pt", status=2)


@pytest.mark.parametrize(("family", "field"), [("bart", "decoder_layers"), ("gpt2", "n_layer")])
def test_a_config_that_builds_fewer_layers_than_the_file_has_is_followed(family, field, folders):
    folder = changed(folders[family], **{field: 1})
    model = getattr(
        transformers, "AutoModelForCausalLM" if family == "gpt2" else "AutoModelForSeq2SeqLM"
    ).from_pretrained(folder)
    assert interactive(folder) == generated(model, transformers.AutoTokenizer.from_pretrained(folder))


def test_a_checkpoint_of_fairseq_s_own_takes_the_dictionaries_beside_it():
    ckpt(f"preprocess {write_corpus()}")
    ckpt(f"train data-bin --arch transformer_tiny {TRAINING} --max-update 30")
    Path("release").mkdir()
    edited("checkpoints/checkpoint_last.pt", "release/model.pt", lambda checkpoint: checkpoint.pop("text"))
    Path("data-bin").rename("elsewhere")
    assert "vocabulary" in toolkit(
        "convert", "release/model.pt", "--to", "ctranslate2", "-o", "ct2", status=2
    )
    assert "no tokenizer" in toolkit("convert", "release/model.pt", "--to", "huggingface", "-o", "hf")

    for language in ("en", "de"):
        shutil.copy(f"elsewhere/dict.{language}.txt", "release")
    assert "release/dict.de.txt" in toolkit("convert", "release/model.pt", "--to", "ctranslate2", "-o", "ct2")
    results = ctranslate2.Translator("ct2").translate_batch([line.split() for line in SENTENCES], beam_size=1)
    assert [result.hypotheses[0] for result in results] == interactive(
        "checkpoints/checkpoint_last.pt", "--beam 1"
    )


@pytest.mark.parametrize(
    ("name", "kind"),
    [("facebook/bart-base", "AutoModelForSeq2SeqLM"), ("distilbert/distilgpt2", "AutoModelForCausalLM")],
)
def test_interactive_on_a_published_model_prints_what_transformers_generates(name, kind):
    files = ["config.json", "vocab.json", "merges.txt", "tokenizer.json", "model.safetensors"]
    folder = download(
        name, files + (["generation_config.json", "tokenizer_config.json"] if "gpt2" in name else [])
    )
    lines = ["The committee will meet in <mask> to discuss the budget.", "Once upon a time, there was a"]
    model = getattr(transformers, kind).from_pretrained(folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    outputs = [model.generate(**tokenizer(line, return_tensors="pt"))[0] for line in lines]
    theirs = "".join(f"{line}\n" for line in tokenizer.batch_decode(outputs, skip_special_tokens=True))
    assert ckpt(f"interactive --path {folder} --plain", stdin="\n".join(lines)).text == theirs
