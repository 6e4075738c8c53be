import csv
import gzip
import io
import random
from pathlib import Path

import pytest
from data_files import assert_same_files, files_in, read_dictionary, sentences_in
from train_tools import ckpt, fairseq, refusal

BY_NAME = "preprocess --trainpref train.csv --text-column text --label-column label"
TINY_ROBERTA = """--arch roberta_base --encoder-layers 1 --encoder-embed-dim 16 --encoder-ffn-embed-dim 16
    --encoder-attention-heads 2 --max-positions 32 --init-token 0 --separator-token 2 --dropout 0
    --attention-dropout 0 --optimizer adam --lr 1e-2 --batch-size 16 --max-epoch 3 --no-save"""
COLOURS = ["red", "dark blue", "grün", 'so-called "white", 2']


def table(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n"} | dialect).writerows(rows)
    return text.getvalue()


def write_table(path, rows):
    Path(path).write_text(table(rows, delimiter="\t" if path.endswith("tsv") else ","))


def text_in(folder, split="train"):
    symbols = read_dictionary(f"{folder}/dict.txt").symbols
    return [" ".join(symbols[token] for token in tokens) for tokens in sentences_in(f"{folder}/{split}")]


def noise(draw):
    return " ".join(draw.choices(["a,", '"b"', "c\nd", "e", "f;"], k=draw.randint(1, 3)))


def test_classes_and_two_texts_give_the_bytes_of_fairseqs_recipe(tmp_path):
    draw = random.Random(1)
    rows = [[draw.choice("xyyzzz"), noise(draw), number, noise(draw)] for number in range(50)]
    write_table("train.csv", [["label", "first", "id", "second"], *rows])
    ckpt("preprocess --trainpref train.csv --text-columns first,second --label-column 1 --destdir ours")
    for name, column in [("input0", 1), ("input1", 3), ("label", 0)]:
        Path(name).write_text("".join(row[column].replace("\n", " ") + "\n" for row in rows))
    Path("both").write_text(Path("input0").read_text() + Path("input1").read_text())
    fairseq("preprocess --only-source --trainpref both --dict-only", tmp_path)
    words = "--srcdict data-bin/dict.txt"
    for name, flags in [("input0", words), ("input1", words), ("label", "--padding-factor 1")]:
        fairseq(f"preprocess --only-source --trainpref {name} {flags} --destdir theirs/{name}", tmp_path)
    assert_same_files("ours", "theirs")


def learned_by_fairseq(rows, flags, tmp_path):
    """fairseq's last validation, after training on the task that preprocess names."""
    write_table("train.tsv", rows[:400])
    write_table("valid.tsv", rows[400:])
    messages = ckpt(f"preprocess --trainpref train.tsv --validpref valid.tsv {flags}").messages
    task = messages.splitlines()[-1].removeprefix("this is data for ")
    output = fairseq(f"train data-bin {task} --criterion {task.split()[1]} {TINY_ROBERTA}", tmp_path)
    return output.events("valid")[-1]


def test_fairseq_learns_classes_whose_names_survive(tmp_path):
    draw = random.Random(1)
    rows = [[f"{noise(draw)} colour{index % 4}", COLOURS[index % 4]] for index in range(440)]
    assert learned_by_fairseq(rows, "--text-column 1 --label-column 2", tmp_path)["accuracy"] > 90
    assert text_in("data-bin/label", "valid") == [label for _, label in rows[400:]]


def test_fairseq_learns_regression_values(tmp_path):
    rows = [[f"word{index % 3}", f"{index % 3 - 1:+}", f" {index % 3}e-1"] for index in range(440)]
    flags = "--text-column 1 --label-column 2,3 --regression-target"
    assert learned_by_fairseq(rows, flags, tmp_path)["loss"] < 0.1
    assert Path("data-bin/label/train.label").read_text().startswith("-1 0\n0 0.1\n1 0.2\n")


def test_fairseq_learns_multiple_choice(tmp_path):
    draw = random.Random(1)
    answers = draw.choices(range(3), k=440)
    rows = [
        [noise(draw), *("right" if option == answer else "wrong" for option in range(3)), answer]
        for answer in answers
    ]
    flags = "--text-column 1 --option-columns 2-4 --label-column 5"
    assert learned_by_fairseq(rows, flags, tmp_path)["accuracy"] > 90


@pytest.mark.parametrize(
    ("answers", "flags"), [(["1", "0.0"], ""), (["B", " a"], ""), (["2", "1"], "--first-answer 1")]
)
def test_answers_are_numbers_or_letters(answers, flags):
    write_table("train.csv", [["text", "a", "b", "label"], *(["q", "x", "y", answer] for answer in answers)])
    ckpt(f"{BY_NAME} --option-columns a,b {flags}")
    assert Path("data-bin/label/train.label").read_text() == "1\n0\n"
    assert [text_in(f"data-bin/input{index}") for index in range(3)] == [["q"] * 2, ["x"] * 2, ["y"] * 2]


ROWS = [["text", "label"], ['a, "b"\n\nc', "yes"], ["d;e", "no way"], ["f", "yes"]]


@pytest.mark.parametrize(
    "saved",
    [
        table(ROWS).replace("\n", "\r\n").encode(),
        table(ROWS).replace("\n", "\r").encode(),
        table(ROWS).encode("utf-8-sig"),
        gzip.compress(table(ROWS).encode()),
        table(ROWS).rstrip().encode(),
        table(ROWS, quoting=csv.QUOTE_ALL).encode(),
        table(ROWS, delimiter=";").encode(),
        table(ROWS, delimiter="\t").encode(),
        table([[], ROWS[0], ["", ""], *ROWS[1:], [" "], []]).encode(),
        table([[f" {label} ", "", text] for text, label in ROWS]).encode(),
    ],
    ids=["crlf", "cr", "bom", "gzip", "unended", "quoted", "semicolons", "tabs", "blank_rows", "reordered"],
)
def test_a_table_saved_another_way_gives_the_same_files(saved):
    write_table("train.csv", ROWS)
    ckpt(f"{BY_NAME} --destdir clean")
    assert text_in("clean/input0") == ['a, "b" c', "d;e", "f"]
    Path("train.csv").write_bytes(saved)
    ckpt(f"{BY_NAME} --destdir other")
    assert_same_files("other", "clean")


def test_quoted_cells_span_the_blocks_of_a_large_file():
    rows = [[f"w{number}\n" + "filler\n" * 40 + '"end"', number % 3] for number in range(12_000)]
    write_table("train.csv", [ROWS[0], *rows])
    ckpt(BY_NAME)
    assert text_in("data-bin/input0") == [text.replace("\n", " ") for text, _ in rows]
    assert text_in("data-bin/label") == [str(label) for _, label in rows]


def test_numbered_columns_have_no_header_unless_told():
    write_table("train.csv", ROWS)
    numbered = "preprocess --trainpref train.csv --text-column 1 --label-column 2"
    assert "give --header" in ckpt(numbered).messages
    ckpt(f"{numbered} --header --force")
    assert text_in("data-bin/label") == ["yes", "no way", "yes"]


def test_stray_quotes_are_refused_until_declared_plain_text():
    Path("train.tsv").write_text('"open\tyes\nmiddle\tno\nclose"\tyes\n')
    command = "preprocess --trainpref train.tsv --text-column 1 --label-column 2"
    assert "--no-quoting" in refusal(command)
    ckpt(f"{command} --no-quoting")
    assert text_in("data-bin/input0") == ['"open', "middle", 'close"']


@pytest.mark.parametrize("rows", [[["text"], ["f"]], [ROWS[0], ["f", ""]]], ids=["no_column", "empty_column"])
def test_a_test_table_may_lack_labels_and_then_keeps_none_of_an_earlier_run(rows):
    write_table("train.csv", ROWS)
    write_table("test.csv", rows)
    ckpt(f"{BY_NAME} --testpref train.csv")
    assert "label/test.bin" in files_in("data-bin")
    assert "1 example without labels" in ckpt(f"{BY_NAME} --testpref test.csv").messages
    assert text_in("data-bin/input0", "test") == ["f"]
    assert not list(Path("data-bin/label").glob("test*"))
    assert "test.csv: row" in refusal(f"{BY_NAME} --validpref test.csv")


def test_new_examples_reuse_the_dictionaries_of_training():
    write_table("train.csv", ROWS)
    write_table("new.csv", [ROWS[0], ["f g", "no way"]])
    ckpt(BY_NAME)
    command = """preprocess --testpref new.csv --text-column text --label-column label --destdir new
        --srcdict data-bin/input0/dict.txt"""
    assert "--labeldict" in refusal(command)
    ckpt(f"{command} --labeldict data-bin/label/dict.txt")
    assert sentences_in("new/label/test") == [[5]] and text_in("new/input0", "test") == ["f <unk>"]


@pytest.mark.parametrize(
    ("text", "flags", "cause"),
    [
        ('text,label\n"a\nb",yes\nc,maybe', "", "row 3 (line 4): the label 'maybe' is not among those of"),
        ("text,label\na,yes\nb, ", "", "row 3: its label is empty"),
        ("text,label\na,\nb,yes", "", "row 3: it has a label, but the first example has none"),
        ("text,label\na,<unk>", "", "row 2: the label '<unk>' is a special symbol"),
        ('text,label\na,"y\nes"', "", "holds a line break"),
        ("text,label\na,yes\nb,c,yes", "", "row 3: it has 3 cells, but the first row has 2"),
        ('text,label\n"a,yes\nb,yes', "", "row 2: the quote that opens cell 1 is never closed"),
        ('text,label\n"a" b,yes', "", "row 2: cell 1 goes on after its closing quote"),
        ("Txet,label\na,yes", "", "row 1: there is no column 'text' among its 2: 'Txet', 'label'"),
        ("text,text,label\na,b,yes", "", "two columns are named 'text'"),
        ("text,label\n", "", "no rows below its header"),
        ("", "", "no rows"),
        ("text,label\nf\xfcnf,yes", "", "line 2 is not UTF-8"),
        ("label,id,text\nyes,1,a", "--text-column 1 --label-column 2 --header", "it has 3 columns, but"),
    ],
)
def test_a_faulty_table_is_named_and_nothing_is_written(text, flags, cause):
    write_table("train.csv", ROWS)
    Path("test.csv").write_bytes(text.encode("latin-1"))
    error = refusal(f"{BY_NAME} --testpref test.csv {flags}")
    assert "test.csv: " in error and cause in error
    assert not Path("data-bin").exists()


@pytest.mark.parametrize(
    ("label", "flags", "cause"),
    [
        ("1,5", "--regression-target", "row 2: the label '1,5' is not a finite number"),
        ("nan", "--regression-target", "not a finite number"),
        ("2", "--option-columns a,b", "row 2: the answer '2' is none of the 2 options"),
        ("0", "--option-columns a,b --first-answer 1", "expected 1 to 2"),
        ("0", "--option-columns a", "at least two"),
        ("0", "--option-columns a,label", "as text and as label"),
        ("0", "--option-columns 0-1", "they count from 1"),
        ("0", "--text-column text,a,b", "one column or two"),
        ("0", "--label-column a,b", "only --regression-target"),
        ("0", "--delimiter comma", "expected one character"),
    ],
)
def test_labels_and_flags_that_do_not_fit_are_refused(label, flags, cause):
    write_table("train.csv", [["text", "a", "b", "label"], ["q", "x", "y", label]])
    assert cause in refusal(f"{BY_NAME} {flags}")


def rows_in(path, **dialect):
    with gzip.open(path, "rt", encoding="utf-8", newline="") as file:
        return list(csv.reader(file, **dialect))


def test_banking77_and_codah_are_read_as_they_are(corpora, roberta_base):
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(roberta_base)
    command = f"preprocess --hf-tokenizer {roberta_base} --trainpref"
    banking, codah = corpora / "banking77/train.csv.gz", corpora / "codah/train.tsv.gz"

    messages = ckpt(f"{command} {banking} --text-column text --label-column category --destdir b").messages
    assert "--num-classes 77" in messages
    texts, labels = zip(*rows_in(banking)[1:], strict=True)
    assert sentences_in("b/input0/train") == tokenizer(texts, add_special_tokens=False).input_ids
    assert text_in("b/label") == list(labels)

    ckpt(f"{command} {codah} --text-column 2 --option-columns 3-6 --label-column 7 --destdir c")
    _, *columns, answers = zip(*rows_in(codah, delimiter="\t"), strict=True)
    for index, texts in enumerate(columns):
        assert sentences_in(f"c/input{index}/train") == tokenizer(texts, add_special_tokens=False).input_ids
    assert Path("c/label/train.label").read_text().split() == list(answers)
