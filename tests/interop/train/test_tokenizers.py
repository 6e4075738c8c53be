"""Each tokenizer gives what its own library gives."""

import gzip
import json
import random
import re
import shutil
from pathlib import Path

import pytest
from conftest import download
from data_files import read_dictionary, sentences_in
from sacremoses import MosesDetokenizer, MosesTokenizer
from tokenizer_tools import (
    WORDS,
    learn_codes,
    learn_sentencepiece,
    pieces_of,
    prose,
    read_codes,
    save_m2m100_tokenizer,
    save_marian_tokenizer,
    symbols_in,
    write_lines,
    write_moses_prefixes,
    write_pairs,
)
from train_tools import ADAM, SMALL_MODEL, ckpt, refusal

ONE_TEXT = "preprocess --only-source --trainpref text"
MARKS = """. .. ... , , ' ' '' " „ “ ” ` - -- \u2013 ( ) [ ] { } < > & | ? ! : ; % \\ € ₹ ¿ @ 1 3. 1990's s
    Art. Jan. z.B. II. x. 北京 我们 これ 한국어 हिन्दी русский ½ 😀 &amp;"""


def awkward_prose(count=500):
    draw = random.Random(2)
    parts = [*WORDS.split(), *MARKS.split(), *[" "] * 70, "  ", "\t", "\u00a0", "\x02"]
    return ["".join(draw.choices(parts, k=draw.randrange(1, 16))) for _ in range(count)] + ["the end."]


def cut_by(flags, lines):
    write_lines(lines)
    shutil.rmtree("data-bin", ignore_errors=True)
    ckpt(f"{ONE_TEXT} {flags}")
    return symbols_in("data-bin/train", "data-bin/dict.txt")


@pytest.mark.parametrize(
    ("language", "flags"),
    [("en", ""), ("de", "--moses-no-escape"), ("fr", "--moses-no-dash-splits"), ("zh", ""), ("xx", "")],
)
def test_moses_splits_as_sacremoses(language, flags):
    write_moses_prefixes()
    lines = write_lines(awkward_prose(), f"text.{language}")
    ckpt(f"{ONE_TEXT} -s {language} --tokenizer moses --moses-prefixes prefixes {flags}")
    settings = {"aggressive_dash_splits": "dash" not in flags, "escape": "escape" not in flags}
    moses = MosesTokenizer(language)
    ours = symbols_in(f"data-bin/train.{language}-None.{language}", f"data-bin/dict.{language}.txt")
    assert ours == [" ".join(moses.tokenize(line, **settings)) for line in lines]


def test_the_built_in_abbreviations_serve_real_text(corpora):
    lines = gzip.decompress((corpora / "banking77/test.csv.gz").read_bytes()).decode().splitlines()
    lines = [line for line in lines if line.strip()]
    moses = MosesTokenizer("en")
    assert cut_by("--tokenizer moses", lines) == [" ".join(moses.tokenize(line, True)) for line in lines]


@pytest.mark.parametrize("language", ["en", "fr", "cs"])
def test_moses_joins_as_sacremoses(language):
    moses = MosesTokenizer(language)
    lines = [" ".join(moses.tokenize(line, True)) for line in awkward_prose(400) if len(line.strip()) > 2]
    # Not followed: sacremoses spaces `( ?` in French, and joins every Czech number if the line ends in one.
    quirk = {"fr": r"([(\[{¿$€₹]|&#91;|&quot;|&apos;|[„“`]) [?!:;%\\]", "cs": r"\d [.,]$"}.get(language, "^$")
    lines = [line for line in lines if not re.search(quirk, line)]
    write_lines(lines, f"text.{language}")
    write_lines(["a"] * len(lines), "text.xx")
    ckpt(f"preprocess -s xx -t {language} --trainpref text --testpref text")
    ckpt(f"train data-bin {SMALL_MODEL} {ADAM} --batch-size 2 --max-update 1 --disable-validation")
    generate = "generate data-bin --path checkpoints/checkpoint_last.pt --beam 1 --max-len-b 1"
    joined = ckpt(f"{generate} --tokenizer moses").lines("T")
    detokenizer = MosesDetokenizer(language)
    assert [joined[index][0][0] for index in range(len(lines))] == [
        detokenizer.detokenize(line.split()) for line in lines
    ]


def test_codes_of_each_format_cut_as_subword_nmt():
    lines = [*prose(), "aaaaaaa ZZ ü 日本語 thethethe"]
    bpe = learn_codes(lines)
    expected = [bpe.segment(line) for line in lines]
    assert "@@" in expected[0] and cut_by("--bpe subword_nmt --bpe-codes codes", lines) == expected
    assert cut_by("--bpe-codes codes --bpe-separator ++", lines) == [
        line.replace("@@", "++") for line in expected
    ]

    merges = Path("codes").read_text().splitlines()[1:]
    write_lines([f"{merge} {900 - rank}" for rank, merge in enumerate(merges)], "fast")
    assert cut_by("--bpe fastbpe --bpe-codes fast", lines) == expected

    write_lines(["t h", "e </w>", "th e</w>", "a a", "o g", "og </w>"], "first")
    assert cut_by("--bpe-codes first", lines) == [read_codes("first").segment(line) for line in lines]


@pytest.mark.parametrize("algorithm", ["unigram", "bpe"])
def test_a_learned_model_has_the_ids_of_its_dictionary(algorithm):
    import sentencepiece

    english, german = write_pairs()
    ckpt(f"preprocess -s en -t de --trainpref text --learn-sentencepiece 76 --sentencepiece-type {algorithm}")
    processor = sentencepiece.SentencePieceProcessor("data-bin/tokenizer.de/sentencepiece.model")
    assert len(processor) == 76
    assert sentences_in("data-bin/train.en-de.en") == processor.encode(english)
    assert sentences_in("data-bin/train.en-de.de") == processor.encode(german)
    dictionary = read_dictionary("data-bin/dict.en.txt")
    assert dictionary == read_dictionary("data-bin/dict.de.txt") and len(dictionary) == 80
    assert sum(dictionary.count[4:]) == sum(map(len, processor.encode(english + german)))


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--learn-sentencepiece 5000", "pieces to learn, not 5000; ask for fewer"),
        ("--learn-sentencepiece 9", "9 pieces are too few"),
        ("--learn-sentencepiece 80 --bpe-codes text", "name no others"),
        ("--bpe-codes text", "text: line 1: expected two pieces"),
        ("--sentencepiece-model text", "text: this is not a SentencePiece model"),
        ("--tokenizer moses --moses-prefixes nowhere", "nonbreaking_prefix.en: cannot open"),
    ],
)
def test_what_cannot_be_learned_or_read_is_named(flags, cause):
    write_lines(prose())
    assert cause in refusal(f"{ONE_TEXT} {flags}")
    assert not Path("data-bin").exists()


def assert_gives_transformers_ids(folder, lines):
    from transformers import AutoTokenizer

    write_lines(lines)
    ckpt(f"{ONE_TEXT} --hf-tokenizer {folder} --force")
    tokenizer = AutoTokenizer.from_pretrained(folder)
    assert sentences_in("data-bin/train") == tokenizer(lines, add_special_tokens=False).input_ids
    return tokenizer


def test_xlm_r_from_either_of_its_files():
    folder = download("FacebookAI/xlm-roberta-base", ["config.json", "tokenizer.json"])
    lines = [*prose(50), "日本語 русский ½ ﬁn  naïve <mask> 😀 हिन्दी"]
    Path("json").mkdir()
    for name in ("config.json", "tokenizer.json"):
        shutil.copy(folder / name, "json")
    assert_gives_transformers_ids("json", lines)
    assert len(read_dictionary("data-bin/dict.txt")) == 250_001

    download("FacebookAI/xlm-roberta-base", ["sentencepiece.bpe.model"])
    expected = sentences_in("data-bin/train")
    Path("json/tokenizer.json").unlink()
    shutil.copy(folder / "sentencepiece.bpe.model", "json")
    ckpt(f"{ONE_TEXT} --hf-tokenizer json")
    assert sentences_in("data-bin/train") == expected


def test_m2m100s_languages_follow_its_vocabulary():
    save_m2m100_tokenizer("m2m")
    tokenizer = assert_gives_transformers_ids("m2m", [*prose(50), "ZZ unseen"])
    assert read_dictionary("data-bin/dict.txt").index("__zu__") == tokenizer.get_lang_id("zu")


def test_mbart_and_nllb_from_tokenizer_json():
    from transformers import MBart50Tokenizer, NllbTokenizer

    unigram = learn_sentencepiece("unigram")
    MBart50Tokenizer([(unigram.id_to_piece(i), unigram.get_score(i)) for i in range(80)]).save_pretrained(
        "mbart"
    )
    tokenizer = assert_gives_transformers_ids("mbart", prose(50))
    assert read_dictionary("data-bin/dict.txt").index("[de_DE]") == tokenizer.convert_tokens_to_ids("de_DE")

    pieces = pieces_of(learn_sentencepiece("bpe", model_type="bpe", vocab_size=120))
    ids = {symbol: index for index, symbol in enumerate(["<s>", "<pad>", "</s>", "<unk>", *pieces])}
    merges = [
        (p[:cut], p[cut:]) for p in pieces for cut in range(len(p)) if p[:cut] in ids and p[cut:] in ids
    ]
    NllbTokenizer(ids, merges).save_pretrained("nllb")
    tokenizer = assert_gives_transformers_ids("nllb", prose(50))
    german = tokenizer.convert_tokens_to_ids("deu_Latn")
    assert read_dictionary("data-bin/dict.txt").index("__deu_Latn__") == german


def test_marian_has_a_model_for_each_side():
    tokenizer = save_marian_tokenizer("marian")
    sources = write_lines([f">>fra<< {line}" for line in prose(30)], "text.en")
    targets = write_lines([line.upper() for line in prose(30)], "text.de")
    ckpt("preprocess -s en -t de --trainpref text --hf-tokenizer marian")
    expected = tokenizer(sources, text_target=targets, add_special_tokens=False)
    for language, ids in (("en", expected.input_ids), ("de", expected.labels)):
        ours = symbols_in(f"data-bin/train.en-de.{language}", f"data-bin/dict.{language}.txt")
        assert ours == [" ".join(tokenizer.convert_ids_to_tokens(line)) for line in ids]


def test_other_tokenizers_are_refused():
    write_lines(prose(3))
    Path("bert").mkdir()
    write_lines(["[UNK]"], "bert/vocab.txt")
    assert "vocab.txt: ckpt cannot run this" in refusal(f"{ONE_TEXT} --hf-tokenizer bert")
    steps = {"normalizer": {"type": "Lowercase"}, "pre_tokenizer": {"type": "Metaspace"}, "added_tokens": []}
    Path("bert/tokenizer.json").write_text(
        json.dumps(steps | {"model": {"vocab": [["<unk>", 0]], "unk_id": 0}})
    )
    assert "a step that SentencePiece lacks" in refusal(f"{ONE_TEXT} --hf-tokenizer bert")
