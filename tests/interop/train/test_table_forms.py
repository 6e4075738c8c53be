"""Tables as spreadsheets and data libraries save them give what a clean one does."""

import csv
import gzip
import io
import json
from pathlib import Path

import pytest
from data_files import assert_same_files
from train_tools import ADAM, ckpt, refusal

EXAMPLES = [(f"word{n} is here", ("pos", "neg", "7")[n % 3]) for n in range(30)]
NAMED = "--text-column text --label-column label"
NUMBERED = "--text-column 1 --label-column 2"


def rows(form, examples=EXAMPLES):
    return "".join(form.format(*example) + "\n" for example in examples)


def json_lines(**extra):
    labels = {"7": 7}
    return "".join(
        json.dumps({"text": text, "label": labels.get(name, name)} | extra) + "\n" for text, name in EXAMPLES
    )


def halves(header, between=""):
    return header + rows("{},{}", EXAMPLES[:9]) + between + header + rows("{},{}", EXAMPLES[9:])


FORMS = {
    "case.csv": ("Text,LABEL\n" + rows("{},{}"), NAMED),
    "exact.csv": ("Text,text,label\n" + rows("x,{},{}"), NAMED),
    "sep.csv": ("\ufeffsep=|\r\ntext|label\r\n" + rows("{}|{}\r"), NAMED),
    "semicolon.csv": ("text;price, EUR;label\n" + rows("{};1,5;{}"), NAMED),
    "headless.csv": (rows("{};{}"), NUMBERED),
    "title.csv": ('Survey; March,\n"a ""note""",\n\ntext,label\n' + rows("{},{}"), NAMED),
    "joined.csv": (halves('\ufeff"text","label"\n'), NAMED),
    "numbered.csv": (halves("text,label\n"), f"{NUMBERED} --header"),
    "named.jsonl": (json_lines(more={"a": [1, None]}) + "\n", NAMED),
    "numbered.txt": (json_lines(), NUMBERED),
    "packed.json.gz": (json_lines(), NAMED),
}


@pytest.mark.parametrize("name", FORMS)
def test_each_form_gives_the_clean_tables_data(name):
    text, flags = FORMS[name]
    Path(name).write_bytes(gzip.compress(text.encode()) if name.endswith(".gz") else text.encode())
    Path("clean.csv").write_text("text,label\n" + rows("{},{}"))
    ckpt(f"preprocess --trainpref clean.csv {NAMED} --destdir clean")
    ckpt(f"preprocess --trainpref {name} {flags}")
    assert_same_files("data-bin", "clean")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("t.csv", b"text,label\n" + rows("{},{}").encode(), "seems to be a header"),
        ("t.csv", halves("text,label\n").encode(), "seems to be a header"),
        ("t.parquet", b"PAR1\x15\x04\xff\x00PAR1", "it is a Parquet file"),
        ("t.xlsx", b"PK\x03\x04\x00", "it is a workbook"),
        ("t.json", b'[\n{"text": "a", "label": "b"}\n]', "not one object a line"),
        ("t.jsonl", b'{"text": "a", "label": "b"}\n{"text": "a", "lab', "row 2: it is not one JSON object"),
        ("t.jsonl", b'{"text": "a", "label": "b"}\n{"text": "a"}', "row 2: its label is empty"),
    ],
)
def test_what_would_be_misread_is_named(name, content, cause):
    Path(name).write_bytes(content)
    assert cause in refusal(f"preprocess --trainpref {name} {NUMBERED}")


def test_a_rare_class_in_the_first_row_can_be_vouched_for():
    Path("t.csv").write_text("odd one,rare\n" + rows("{},{}"))
    ckpt(f"preprocess --trainpref t.csv {NUMBERED} --no-header")
    assert "rare 1" in Path("data-bin/label/dict.txt").read_text()


def test_decimal_commas_go_with_semicolons():
    Path("t.csv").write_text("text;label\na;1,5\nb;-2\n")
    ckpt(f"preprocess --trainpref t.csv {NAMED} --regression-target")
    assert Path("data-bin/label/train.label").read_text() == "1.5\n-2\n"


def test_predictions_with_quotes_are_one_row_each():
    names = ['"Big" screen', "small", '"odd']
    with open("t.csv", "w", newline="") as file:
        csv.writer(file).writerows([("text", "label"), *(("a b", name) for name in names)])
    ckpt(f"preprocess --trainpref t.csv --testpref t.csv {NAMED}")
    model = "--arch roberta_base --encoder-layers 1 --encoder-embed-dim 24 --encoder-ffn-embed-dim 8"
    one_update = f"{ADAM} --batch-size 8 --max-update 1 --disable-validation"
    ckpt(f"train data-bin --task sentence_prediction {model} {one_update}")
    table = ckpt("predict data-bin --path checkpoints/checkpoint_last.pt").text
    assert [row["label"] for row in csv.DictReader(io.StringIO(table), delimiter="\t")] == names
