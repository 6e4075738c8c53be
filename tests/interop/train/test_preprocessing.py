import gzip
import io
import random
import tarfile
from pathlib import Path

import pytest
import sentencepiece
from data_files import assert_same_data, assert_same_files, files_in
from train_tools import ADAM, SMALL_MODEL, ckpt, fairseq, refusal

PAIR = "preprocess -s de -t en --trainpref train"


def write_awkward_text(path, lines, seed):
    draw = random.Random(seed)
    words = [f"w{number}" for number in range(40)]
    words += ["<unk>", "</s>", "<pad>", "madeupword0000", "é", "Z", "z", "日本語", "😀", "a\u200bb", "x\0y"]
    spaces = [" "] * 12 + ["  ", "\t", "\u00a0", "\u3000", "\u2028", "\u2003", "\x1c", "\x85", "\x0c"]
    text = [
        "".join(draw.choice(spaces) + draw.choice(words) for _ in range(draw.randrange(9)))
        for _ in range(lines)
    ]
    Path(path).write_bytes("\n".join([*text, "last line"]).encode())


@pytest.mark.parametrize(
    "flags",
    [
        "-s de -t en --validpref valid,valid --testpref valid",
        "-s de -t en --joined-dictionary --thresholdsrc 45 --padding-factor 16",
        "-s de -t en --nwordssrc 20 --thresholdtgt 24 --padding-factor 1 --workers 2",
        "-s de -t en --joined-dictionary --tgtdict given.txt",
        "-s de --only-source",
        "-s de -t en --dict-only",
        "--only-source --trainpref train.de --validpref valid.en",
    ],
)
def test_preprocess_writes_fairseqs_bytes(flags, tmp_path):
    for seed, name in enumerate(["train.de", "train.en", "valid.de", "valid.en"]):
        write_awkward_text(name, 300 if "train" in name else 20, seed)
    Path("given.txt").write_text("w3 7\nw1 9\ntwo words 1\n")
    ckpt(f"preprocess --trainpref train {flags} --destdir ours")
    fairseq(f"preprocess --trainpref train {flags} --workers 1 --destdir theirs", tmp_path)
    assert_same_files("ours", "theirs")


def test_a_large_vocabulary_over_many_blocks_gives_fairseqs_bytes(tmp_path):
    words = [f"a-rather-long-word-number-{number}" for number in range(70_000)]
    Path("train").write_text("".join(" ".join(words[at : at + 50]) + "\n" for at in range(0, 70_000, 25)))
    ckpt("preprocess --only-source --trainpref train --destdir ours")
    fairseq("preprocess --only-source --trainpref train --destdir theirs", tmp_path)
    assert_same_files("ours", "theirs")


def test_gzipped_multi30k_gives_fairseqs_bytes(multi30k, tmp_path):
    for path in multi30k.glob("*.[de][en].gz"):
        Path(path.stem).write_bytes(gzip.decompress(path.read_bytes()))
    command = """preprocess -s en -t de --trainpref {0}/train --validpref {0}/valid --testpref {0}/test
        --joined-dictionary --thresholdsrc 2 --thresholdtgt 2"""
    ckpt(f"{command.format(multi30k)} --destdir ours")
    fairseq(f"{command.format('.')} --destdir theirs", tmp_path)
    assert_same_files("ours", "theirs")


def test_gzipped_wikitext_gives_fairseqs_bytes_but_for_its_last_blank_line(corpora, tmp_path):
    for path in (corpora / "wikitext-2").glob("*.gz"):
        Path(path.stem).write_bytes(gzip.decompress(path.read_bytes()).rstrip())
    command = "preprocess --only-source --trainpref {0}/valid.txt --validpref {0}/test.txt"
    ckpt(f"{command.format(corpora / 'wikitext-2')} --destdir ours")
    fairseq(f"{command.format('.')} --destdir theirs", tmp_path)
    assert_same_files("ours", "theirs")


def test_a_sentencepiece_model_is_applied_as_spm_encode_would(tmp_path):
    draw = random.Random(1)
    lines = [
        " ".join("".join(draw.choices("abcdé", k=draw.randint(2, 7))) for _ in range(4)) for _ in range(200)
    ]
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(lines), model_prefix="pieces", vocab_size=40, minloglevel=2
    )
    model = sentencepiece.SentencePieceProcessor("pieces.model")
    for language in ("de", "en"):
        Path(f"train.{language}").write_text("\n".join(lines))
        Path(f"cut.{language}").write_text("\n".join(" ".join(model.encode(line, str)) for line in lines))
    ckpt(f"{PAIR} --bpe sentencepiece --sentencepiece-model pieces.model --destdir ours")
    fairseq("preprocess -s de -t en --trainpref cut --destdir theirs", tmp_path)
    assert_same_data("ours", "theirs")

    ckpt(f"train ours {SMALL_MODEL} {ADAM} --max-tokens 400 --max-update 20 --disable-validation")
    translate = "generate ours --path checkpoints/checkpoint_last.pt --input - --max-len-b 9 --min-len 4"
    output = ckpt(f"{translate} --sentencepiece-model pieces.model", stdin=lines[0])
    assert output.lines("S")[0] == [[lines[0]]]
    assert output.lines("D")[0][0][1].split() == model.decode(output.lines("H")[0][0][1].split()).split()


CLEAN = b"eins zwei\n\ndrei zwei\n"


def write_pair(source=CLEAN, target=CLEAN):
    Path("train.de").write_bytes(source)
    Path("train.en").write_bytes(target)


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace(b"\n", b"\r\n"),
        lambda text: b"\xef\xbb\xbf" + text,
        lambda text: text + b"\n \n",
        lambda text: text.rstrip(),
        gzip.compress,
    ],
    ids=["crlf", "bom", "trailing_blank_lines", "no_final_newline", "gzip"],
)
def test_text_and_dictionaries_saved_another_way_give_the_same_files(save):
    write_pair()
    ckpt(f"{PAIR} --destdir clean")
    write_pair(source=save(CLEAN))
    Path("given.txt").write_bytes(save(Path("clean/dict.en.txt").read_bytes()))
    ckpt(f"{PAIR} --tgtdict given.txt --destdir other")
    assert_same_files("other", "clean")


def test_a_blank_last_line_counts_where_the_other_side_has_text():
    write_pair(source=b"eins\n\n", target=b"one\ntwo\n")
    assert ckpt(PAIR).messages.count("2 sentences") == 2


def test_a_lone_carriage_return_is_named_and_nothing_is_written():
    write_pair(source=b"eins\nzwei\rdrei\nvier\n", target=b"one\ntwo three\nfour\n\n")
    error = refusal(PAIR)
    assert "has 4 lines" in error and "train.en has 3" in error and "line 2 of train.de" in error
    assert files_in("data-bin") == {}


def tarball():
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w:gz") as archive:
        archive.addfile(tarfile.TarInfo("dict.txt"))
    return stream.getvalue()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"version https://git-lfs.github.com/spec/v1\nsize 5\n", "Git LFS"),
        (b"<!DOCTYPE html>\n<html>", "HTML"),
        (tarball(), "tar archive"),
        ("eins 1\n".encode("utf-16"), "UTF-16"),
        ("eins 1\nfünf 1\n".encode("latin-1"), "line 2 is not UTF-8"),
        (gzip.compress(b"eins 1\n" * 50)[:-12], "truncated"),
        (b"", "empty"),
    ],
)
def test_a_file_that_is_no_dictionary_is_called_what_it_is(content, cause):
    write_pair()
    Path("dict.txt").write_bytes(content)
    error = refusal(f"{PAIR} --srcdict dict.txt")
    assert "dict.txt" in error and cause in error


def test_a_different_dictionary_is_replaced_only_by_force():
    write_pair()
    ckpt(PAIR)
    before = files_in("data-bin")
    write_pair(source=b"a\nb\nc\n")
    assert "--force" in refusal(PAIR)
    assert files_in("data-bin") == before
    ckpt(f"{PAIR} --force")
    assert files_in("data-bin") != before


def test_the_overwrite_mark_keeps_fairseqs_numbering_and_survives(tmp_path):
    write_pair(source=b"eins <unk> neu\n", target=b"one\n")
    Path("given.txt").write_text("<unk> 0 #fairseq:overwrite\neins 3\n")
    ckpt(f"{PAIR} --srcdict given.txt --destdir ours")
    fairseq(f"{PAIR} --srcdict given.txt --destdir theirs", tmp_path)
    assert files_in("ours")["train.de-en.de.bin"] == files_in("theirs")["train.de-en.de.bin"]
    assert Path("ours/dict.de.txt").read_text() == Path("given.txt").read_text()
