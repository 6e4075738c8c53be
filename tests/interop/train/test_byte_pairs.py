import gzip
import json
import random
import shutil
from pathlib import Path

import pytest
from data_files import assert_same_data, read_dictionary, sentences_in
from train_tools import ADAM, DATA, FIXTURES, SMALL_MODEL, TRAINED, ckpt, fairseq, refusal

from tokenizers import AddedToken, ByteLevelBPETokenizer, normalizers

ONE_TEXT = "preprocess --only-source --trainpref text"
FILES = "--gpt2-encoder-json {0}/vocab.json --gpt2-vocab-bpe {0}/merges.txt"
SPECIALS = ["<s>", "<pad>", "</s>", "<unk>"]
LATIN = "the then there cat Cat CAT 's 'S 't 're 've 'm 'll 'd ' '' \u2019s 1 20 2024 ½ ² ٣ Ⅷ . ... ?! \\E"
OTHERS = "é e\u0301 ß İ 日本語 한국어 русский עברית हिन्दी ไทย 😀 👩\u200d👩\u200d👧 🇩🇪 # ## _"
PARTS = [
    *LATIN.split(),
    *OTHERS.split(),
    *["\ufffd", "\ufeff", "\u00ad", "\U0010ffff"],
    *["<s>", "</s>", "<unk>", "<mask>", "<pad>", "<|endoftext|>", "<mas", "aaaaa", "\x00", "\x7f", "\u200b"],
    *[" "] * 30,
    *["  ", "\t", "\x0b", "\x0c", "\x1c", "\x1f", "\x85", "\u00a0", "\u180e", "\u2003", "\u2028", "\u3000"],
]


def awkward_lines(count=1500):
    draw = random.Random(1)
    lines = ["".join(draw.choices(PARTS, k=draw.randrange(14))) for _ in range(count)]
    return ["first line", *lines, "a" * 3000 + " " * 3000 + "the" * 1000, "last line"]


def write_lines(lines, path="text"):
    Path(path).write_bytes("\n".join(lines).encode())
    return lines


def train_tokenizer(folder, specials, **settings):
    """Hugging Face's own byte-level BPE, saved as vocab.json and merges.txt."""
    tokenizer = ByteLevelBPETokenizer(**settings)
    tokenizer.train_from_iterator(awkward_lines()[:-2], 600, special_tokens=specials, show_progress=False)
    Path(folder).mkdir()
    tokenizer.save_model(folder)
    return tokenizer


def ids_of(tokenizer, lines):
    return [encoding.ids for encoding in tokenizer.encode_batch(lines)]


def test_a_vocabulary_like_robertas_keeps_its_ids():
    tokenizer = train_tokenizer("bpe", [*SPECIALS, AddedToken("<mask>", lstrip=True)])
    lines = write_lines(awkward_lines())
    messages = ckpt(f"{ONE_TEXT} --bpe gpt2 {FILES.format('bpe')} --thresholdsrc 5").messages
    assert "--thresholdsrc has no effect" in messages
    assert sentences_in("data-bin/train") == ids_of(tokenizer, lines)
    assert read_dictionary("data-bin/dict.txt").indices == tokenizer.get_vocab()
    ckpt(f"{ONE_TEXT} --hf-tokenizer bpe --srcdict data-bin/dict.txt --destdir again")
    assert_same_data("again", "data-bin")


def test_tokenizer_json_brings_added_tokens_and_a_leading_space():
    tokenizer = train_tokenizer("bpe", SPECIALS, add_prefix_space=True)
    tokenizer.add_tokens(["\\E", "<mas", AddedToken("<|endoftext|>", rstrip=True), "<mask>"])
    tokenizer.save("bpe/tokenizer.json")
    lines = write_lines(awkward_lines())
    ckpt(f"{ONE_TEXT} --hf-tokenizer bpe")
    assert sentences_in("data-bin/train") == ids_of(tokenizer, lines)
    assert len(read_dictionary("data-bin/dict.txt")) == tokenizer.token_to_id("<mask>")

    tokenizer.normalizer = normalizers.NFC()
    tokenizer.save("bpe/tokenizer.json")
    assert "tokenizer.json: this tokenizer does not cut text as" in refusal(f"{ONE_TEXT} --hf-tokenizer bpe")


def test_a_deeply_nested_tokenizer_is_refused():
    Path("bpe").mkdir()
    Path("bpe/tokenizer.json").write_text("[" * 1_000_000 + "]" * 1_000_000)
    write_lines(["text"])
    assert "tokenizer.json: values are nested deeper" in refusal(f"{ONE_TEXT} --hf-tokenizer bpe")


def test_input_is_not_cut_into_pieces_that_the_model_does_not_know():
    train_tokenizer("bpe", [])
    classes = FIXTURES / "roberta_cls"
    predict = f"predict {classes}/data-bin --path {classes}/checkpoint_last.pt --hf-tokenizer bpe"
    for command in (predict, f"generate {DATA} --path {TRAINED} --hf-tokenizer bpe"):
        assert "are pieces of this BPE" in refusal(f"{command} --input -")
    assert "--hf-tokenizer has no effect without --input" in ckpt(f"{predict} --gen-subset valid").messages


def fairseqs_encoder(folder):
    from fairseq.data.encoders.gpt2_bpe_utils import get_encoder

    return get_encoder(f"{folder}/vocab.json", f"{folder}/merges.txt")


def test_other_vocabularies_become_decimal_words_as_in_fairseq(tmp_path):
    train_tokenizer("bpe", ["<|endoftext|>"])
    encoder = fairseqs_encoder("bpe")
    lines = write_lines(awkward_lines())
    write_lines([" ".join(map(str, encoder.encode(line))) for line in lines], "cut")
    ckpt(f"{ONE_TEXT} --bpe gpt2 {FILES.format('bpe')} --destdir ours")
    fairseq("preprocess --only-source --trainpref cut --destdir theirs", tmp_path)
    assert_same_data("ours", "theirs")


def test_generate_encodes_input_and_decodes_even_broken_characters():
    train_tokenizer("bpe", [])
    encoder = fairseqs_encoder("bpe")
    lines = ["the cat's  日本語 😀", "русский é?!", "ไทย 2024"]
    every_character = "".join(map(chr, [*range(0xA1, 0x800, 7), *range(0x800, 0xD000, 511), 0x1F600]))
    for language in ("de", "en"):
        write_lines([*lines, *every_character], f"text.{language}")
    bpe = FILES.format("bpe")
    ckpt(f"preprocess -s de -t en --trainpref text {bpe}")
    ckpt(f"train data-bin {SMALL_MODEL} {ADAM} --max-tokens 400 --max-update 1 --disable-validation")
    translate = (
        "generate data-bin --path checkpoints/checkpoint_last.pt --input - --max-len-b 40 --min-len 40"
    )
    output = ckpt(f"{translate} --sampling --unkpen 100 --beam 20 --nbest 20 {bpe}", stdin="\n".join(lines))
    rows = [line.split("\t") for line in output.text.split("\n")]
    assert [row[1] for row in rows if row[0].startswith("S-")] == lines
    decoded = [row[2] for row in rows if row[0].startswith("D-")]
    expected = [
        encoder.decode([int(word) if word.isdigit() else word for word in row[2].split()])
        for row in rows
        if row[0].startswith("H-")
    ]
    assert len(decoded) == 60 and "\ufffd" in "".join(decoded) and decoded == expected


def test_a_dictionary_of_the_other_numbering_is_refused():
    train_tokenizer("roberta", SPECIALS)
    train_tokenizer("gpt2", [])
    write_lines(awkward_lines())
    for name in ("roberta", "gpt2"):
        ckpt(f"{ONE_TEXT} --hf-tokenizer {name} --destdir {name}-bin")
    for name, other in [("roberta", "gpt2"), ("gpt2", "roberta")]:
        error = refusal(f"{ONE_TEXT} --hf-tokenizer {name} --srcdict {other}-bin/dict.txt")
        assert f"{other}-bin/dict.txt" in error and "pieces of this BPE" in error


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("vocab.json", '{"a": 0, "b"', "vocab.json: this is not the JSON"),
        ("vocab.json", "[1]", "vocab.json: expected an object"),
        ("vocab.json", '{"a": 0, "b": 7}', "'b' has 7"),
        ("vocab.json", '{"a": 0, "b": 0}', "'a' and 'b' have the same id"),
        ("vocab.json", "version https://git-lfs.github.com/spec/v1", "Git LFS"),
        ("merges.txt", "#version: 0.2\na b c", "merges.txt: line 2: expected two tokens"),
        ("merges.txt", "a b\nb a", "merges.txt: line 2: 'ba' is not in"),
        ("merges.txt", "#version: 0.2\n", "no merges"),
        ("text", "abc", "no token for the byte 0x63"),
    ],
)
def test_faulty_files_are_named(name, content, cause):
    Path("vocab.json").write_text(json.dumps({"a": 0, "b": 1, "ab": 2}))
    Path("merges.txt").write_text("a b\n")
    write_lines(["abab"])
    Path(name).write_text(content)
    assert cause in refusal(f"{ONE_TEXT} --hf-tokenizer .")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--gpt2-vocab-bpe merges.txt", "needs both"),
        ("--hf-tokenizer . --sentencepiece-model m", "only one of"),
        ("--hf-tokenizer FacebookAI/roberta-base", "no such folder"),
        ("--hf-tokenizer .", "neither vocab.json"),
    ],
)
def test_incomplete_flags_are_refused(flags, cause):
    assert cause in refusal(f"{ONE_TEXT} {flags}")


def real_lines(corpora):
    names = ["wikitext-2/valid.txt.gz", "multi30k/valid.cs.gz", "codah/dev.tsv.gz", "banking77/test.csv.gz"]
    return [
        line
        for name in names
        for line in gzip.decompress((corpora / name).read_bytes()).decode().splitlines()
    ]


@pytest.fixture(params=["awkward", "real"])
def lines(request):
    is_real = request.param == "real"
    return write_lines(real_lines(request.getfixturevalue("corpora")) if is_real else awkward_lines())


def transformers_ids(folder, lines):
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(folder)(lines, add_special_tokens=False, verbose=False).input_ids


def test_roberta_base_gives_transformers_ids(roberta_base, lines):
    ckpt(f"{ONE_TEXT} --hf-tokenizer {roberta_base}")
    assert sentences_in("data-bin/train") == transformers_ids(roberta_base, lines)
    dictionary = read_dictionary("data-bin/dict.txt")
    assert dictionary.add_symbol("<mask>") == 50264
    assert dictionary.indices == json.loads((roberta_base / "vocab.json").read_bytes())
    ckpt(f"{ONE_TEXT} {FILES.format(roberta_base)} --destdir by-files")
    assert_same_data("by-files", "data-bin")


def test_gpt2_gives_transformers_ids_as_words(gpt2_tokenizer):
    lines = write_lines(awkward_lines())
    shutil.copytree(gpt2_tokenizer, "gpt2", ignore=shutil.ignore_patterns("tokenizer.json", "*.safetensors"))
    ckpt(f"{ONE_TEXT} --hf-tokenizer gpt2")
    symbols = read_dictionary("data-bin/dict.txt").symbols
    symbols[2] = "50256"
    ours = [[int(symbols[token]) for token in sentence] for sentence in sentences_in("data-bin/train")]
    assert ours == transformers_ids(gpt2_tokenizer, lines)
    ckpt(f"{ONE_TEXT} --hf-tokenizer {gpt2_tokenizer} --destdir by-tokenizer-json")
    assert_same_data("by-tokenizer-json", "data-bin")
