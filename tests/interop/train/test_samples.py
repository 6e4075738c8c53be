import csv
import gzip
import os
import re
import subprocess
import sys

from train_tools import BIN, ONE_THREAD, ROOT


def run_recipe(name, folder):
    recipe = [ROOT / "samples" / name / "run.sh", BIN / "ckpt", folder]
    result = subprocess.run(recipe, env=os.environ | ONE_THREAD, capture_output=True, encoding="utf-8")
    assert result.returncode == 0, result.stderr
    return result


def column(path, name, delimiter):
    with path.open(newline="") as file:
        return [row[name] for row in csv.DictReader(file, delimiter=delimiter)]


def test_the_translator_learns_prices(tmp_path):
    assert float(re.search(r"BLEU4 = ([\d.]+)", run_recipe("translation", tmp_path).stdout)[1]) > 85
    assert (tmp_path / "prices.pt").stat().st_size < 1.05 * (tmp_path / "released.pt").stat().st_size


def test_the_language_model_learns_where_the_last_line_ended(tmp_path):
    messages = run_recipe("language_model", tmp_path).stderr
    alone, with_context = map(float, re.findall(r"Loss \(base 2\): ([\d.]+)", messages))
    # A line of 8 tokens has 7 bits of chance, and 4 more for a model that forgets the town.
    assert 6.9 / 8 < with_context < 8 / 8 and with_context < alone


def test_roberta_learns_topics_and_replies(tmp_path):
    assert run_recipe("roberta", tmp_path).stdout.splitlines()[-1].startswith("0\tbilling\t")
    topics = column(tmp_path / "text/topics.test.csv", "topic", ",")
    replies = [
        str("ABCD".index(answer)) for answer in column(tmp_path / "text/replies.test.csv", "answer", ",")
    ]
    for name, expected in (("topics", topics), ("replies", replies)):
        found = column(tmp_path / f"{name}.tsv", "prediction", "\t")
        assert sum(ours == right for ours, right in zip(found, expected, strict=True)) > 0.9 * len(expected)


def test_three_runtimes_translate_multi30k_alike(multi30k, tmp_path):
    """On a slice of the text, which is still enough for the recipe's vocabulary."""
    for ours, theirs, count in (
        ("train", "train", 6000),
        ("valid", "val", 20),
        ("test", "test_2016_flickr", 20),
    ):
        for language in ("en", "de"):
            lines = gzip.decompress((multi30k / f"{ours}.{language}.gz").read_bytes()).splitlines(
                keepends=True
            )
            (tmp_path / f"{theirs}.{language}.gz").write_bytes(gzip.compress(b"".join(lines[:count])))
    recipe = [ROOT / "samples/multi30k/run.sh", tmp_path, BIN / "ckpt", tmp_path / "work"]
    settings = {"UPDATES": "80", "PYTHON": sys.executable}
    result = subprocess.run(recipe, env=os.environ | ONE_THREAD | settings, capture_output=True, text=True)
    assert result.stdout.count("20 of 20 translations are ckpt's") == 2, result.stdout + result.stderr
