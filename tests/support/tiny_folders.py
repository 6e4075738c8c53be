"""Hugging Face folders of every family, with random weights and real tokenizers."""

import importlib
import io
import json
import random

import sentencepiece
import torch
import transformers

import tokenizers

WORDS = ["the", "a", "red", "small", "old", "dog", "cat", "man", "woman", "bird", "house"]
WORDS += ["runs", "sees", "likes", "over", "under", "near", "quickly"]
_random = random.Random(0)
CORPUS = [" ".join(_random.choices(WORDS, k=_random.randint(3, 8))) for _ in range(200)]
SENTENCES = CORPUS[:4]

SPECIALS = ["<s>", "<pad>", "</s>", "<unk>"]
SIZES = {
    "d_model": 16,
    "encoder_layers": 2,
    "decoder_layers": 2,
    "encoder_attention_heads": 2,
    "decoder_attention_heads": 4,
    "encoder_ffn_dim": 24,
    "decoder_ffn_dim": 20,
    "max_position_embeddings": 64,
    "init_std": 0.5,
    "encoder_layerdrop": 0.0,
    "decoder_layerdrop": 0.0,
}
# The source's and the target's, as the tokenizer calls them.
LANGUAGES = {
    "mbart": ("en_XX", "de_DE"),
    "mbart50": ("en_XX", "de_DE"),
    "m2m100": ("en", "de"),
    "nllb": ("eng_Latn", "deu_Latn"),
}
TRANSLATORS = ["bart", "marian", *LANGUAGES]


def _byte_level(folder, specials_first, specials_last):
    tokenizer = tokenizers.ByteLevelBPETokenizer()
    tokenizer.train_from_iterator(CORPUS, vocab_size=300, special_tokens=specials_first, show_progress=False)
    tokenizer.save_model(str(folder))
    vocabulary = json.loads((folder / "vocab.json").read_text())
    vocabulary |= {token: len(vocabulary) + index for index, token in enumerate(specials_last)}
    (folder / "vocab.json").write_text(json.dumps(vocabulary))


def _sentencepiece(path, kind):
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(CORPUS), model_writer=model, vocab_size=40, model_type=kind, minloglevel=2
    )
    path.write_bytes(model.getvalue())
    pieces = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    return {pieces.id_to_piece(index): pieces.get_score(index) for index in range(3, len(pieces))}


def _numbered(symbols):
    return {symbol: index for index, symbol in enumerate(symbols)}


def _tokenizer(family, folder):
    if family == "gpt2":
        _byte_level(folder, [], ["<|endoftext|>"])
        return transformers.GPT2Tokenizer.from_pretrained(folder)
    if family in ("bart", "roberta"):
        _byte_level(folder, SPECIALS, ["<mask>"])
        return transformers.RobertaTokenizer.from_pretrained(folder)
    if family == "marian":
        _sentencepiece(folder / "source.spm", "unigram")
        symbols = ["</s>", "<unk>", *reversed(_sentencepiece(folder / "target.spm", "unigram")), "<pad>"]
        (folder / "vocab.json").write_text(json.dumps(_numbered(symbols)))
        return transformers.MarianTokenizer.from_pretrained(folder)

    pieces = _sentencepiece(
        folder / "sentencepiece.bpe.model", "bpe" if family in ("m2m100", "nllb") else "unigram"
    )
    if family == "xlmr":
        return transformers.XLMRobertaTokenizer(
            vocab=list((dict.fromkeys(SPECIALS, 0.0) | pieces | {"<mask>": 0.0}).items())
        )
    if family == "m2m100":
        (folder / "vocab.json").write_text(json.dumps(_numbered([*SPECIALS, *reversed(pieces)])))
        return transformers.M2M100Tokenizer.from_pretrained(folder)
    codes = importlib.import_module(
        f"transformers.models.{family}.tokenization_{family}"
    ).FAIRSEQ_LANGUAGE_CODES
    scores = dict.fromkeys(SPECIALS, 0.0) | pieces | dict.fromkeys([*codes, "<mask>"], 0.0)
    if family != "nllb":
        kind = transformers.MBartTokenizer if family == "mbart" else transformers.MBart50Tokenizer
        return kind(vocab=list(scores.items()))
    halves = [(piece[:cut], piece[cut:]) for piece in pieces for cut in range(1, len(piece))]
    merges = [(left, right) for left, right in halves if left in pieces and right in pieces]
    return transformers.NllbTokenizer(vocab=_numbered(scores), merges=merges)


def _model(family, tokenizer, **changes):
    symbols = (
        max(tokenizer.lang_code_to_id.values() if family == "m2m100" else tokenizer.get_vocab().values()) + 1
    )
    if family == "gpt2":
        sizes = {"n_embd": 16, "n_layer": 2, "n_head": 2, "n_positions": 64, "initializer_range": 0.5}
        ends = {"bos_token_id": symbols - 1, "eos_token_id": symbols - 1}
        return transformers.GPT2LMHeadModel(
            transformers.GPT2Config(vocab_size=symbols, **sizes | ends | changes)
        )
    if family in ("roberta", "xlmr"):
        kind = transformers.RobertaConfig if family == "roberta" else transformers.XLMRobertaConfig
        sizes = {
            "hidden_size": 16,
            "intermediate_size": 16,
            "num_hidden_layers": 1,
            "num_attention_heads": 2,
            "max_position_embeddings": 66,
        }
        config = kind(
            vocab_size=symbols,
            type_vocab_size=1,
            layer_norm_eps=1e-5,
            initializer_range=0.5,
            **sizes | changes,
        )
        return transformers.AutoModelForMaskedLM.from_config(config)
    if family == "marian":
        ids = {"pad_token_id": symbols - 1, "decoder_start_token_id": symbols - 1}
        config = transformers.MarianConfig(
            vocab_size=symbols, activation_function="swish", scale_embedding=True, **SIZES | ids | changes
        )
        model = transformers.MarianMTModel(config)
        model.final_logits_bias.normal_()
        model.generation_config.bad_words_ids = [[symbols - 1]]
        return model
    if family == "bart":
        config = transformers.BartConfig(vocab_size=symbols, **SIZES | changes)
    elif family.startswith("mbart"):
        start = {"decoder_start_token_id": 2} if family == "mbart50" else {}
        config = transformers.MBartConfig(vocab_size=symbols, scale_embedding=True, **SIZES | start | changes)
    else:
        config = transformers.M2M100Config(vocab_size=symbols + 8, **SIZES | changes)
    return transformers.AutoModelForSeq2SeqLM.from_config(config)


def make_folder(family, folder, **changes):
    """`changes` go into its config."""
    folder.mkdir()
    torch.manual_seed(0)
    tokenizer = _tokenizer(family, folder)
    tokenizer.save_pretrained(folder)
    model = _model(family, tokenizer, **changes)
    with torch.no_grad():
        for parameter in model.parameters():
            if parameter.dim() == 1:  # norms and biases start alike, and would hide a mix-up
                parameter.add_(torch.randn_like(parameter) / 4)
        if family in LANGUAGES:  # so that it writes words, of which there are few beside the languages
            model.get_input_embeddings().weight[[0, 3, *range(41, model.config.vocab_size)]] /= 20
    model.save_pretrained(folder)
    return folder


def load_folder(folder):
    """The model, which must find every weight in the folder and use every one, and its tokenizer."""
    (name,) = transformers.AutoConfig.from_pretrained(folder).architectures
    model, report = getattr(transformers, name).from_pretrained(folder, output_loading_info=True)
    assert not any(report.values()), report
    return model.eval(), transformers.AutoTokenizer.from_pretrained(folder)
