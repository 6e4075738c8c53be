import re
import shutil
import struct
from collections import Counter
from pathlib import Path

import pytest
from batches import PAIRS, RACE, ROBERTA_MARKS, TEXT, our_samples, probe_error
from train_tools import ADAM, DATA, DE_EN, FIXTURES, SMALL_MODEL, SMALL_RUN, ckpt, load, refusal

SHARD = FIXTURES / "multi_shards/data-bin"
MIXED = "--task translation_multi_simple_epoch --lang-pairs de-en,fr-en --encoder-langtok src"
TRAIN = f"{SMALL_MODEL} {ADAM} --max-tokens 400"


def contents(rows):
    return Counter(repr(row[1:]) for row in rows)


def folder_of(name, *patterns):
    Path(name).mkdir()
    for pattern in patterns:
        for path in SHARD.glob(pattern):
            shutil.copy(path, name)
    return name


def write_empty_lines(prefix, count):
    """A sparse pair of files, which takes no room on the disk."""
    with Path(f"{prefix}.idx").open("wb") as index:
        index.write(b"MMIDIDX\0\0" + struct.pack("<QBQ", 1, 8, count))
        index.truncate(index.tell() + 12 * count)
    Path(f"{prefix}.bin").touch()


@pytest.mark.parametrize(
    ("data", "flags"),
    [
        (DATA, DE_EN),
        (SHARD, MIXED),
        (TEXT, "--task language_modeling --sample-break-mode eos"),
        (PAIRS, f"--task sentence_prediction {ROBERTA_MARKS}"),
        (RACE, "--task sentence_prediction --regression-target"),
        (RACE, f"--task sentence_ranking {ROBERTA_MARKS}"),
    ],
    ids=["translation", "multilingual", "language_modeling", "classes", "regression", "ranking"],
)
def test_a_streamed_epoch_holds_each_sample_of_each_folder_once(data, flags):
    once = contents(our_samples(f"{data} {flags}"))
    assert contents(our_samples(f"{data}:{data} {flags} --streaming")) == once + once


@pytest.mark.parametrize("mode", ["none", "complete", "complete_doc"])
def test_streamed_blocks_hold_each_token_once(mode):
    def predicted(flags):
        rows = our_samples(
            f"{flags} --task language_modeling --tokens-per-sample 24 --sample-break-mode {mode}"
        )
        return Counter(token for row in rows for token in row.target)

    assert predicted(f"{TEXT}:{TEXT} --streaming") == predicted(TEXT) + predicted(TEXT)


def test_streamed_lines_get_the_masks_of_planned_ones():
    flags = f"{TEXT} --task masked_lm --sample-break-mode eos --epoch 2"
    assert our_samples(f"{flags} --streaming") == our_samples(flags)


@pytest.mark.parametrize("form", ["{:06}\n", "{}\n"], ids=["equal_widths", "unequal_widths"])
def test_each_line_of_a_long_text_of_labels_is_found(form):
    count = 66_000
    for name in ("input0", "label"):
        Path("data", name).mkdir(parents=True)
    shutil.copy(TEXT / "dict.txt", "data/input0")
    write_empty_lines("data/input0/train", count)
    Path("data/label/train.label").write_text("".join(map(form.format, range(count))))
    rows = our_samples("data --task sentence_prediction --regression-target --streaming")
    assert [row.label for row in rows] == [[number] for number in range(count)]


def test_folders_may_hold_different_pairs_and_the_temperature_spans_them_all():
    german = folder_of("german", "*.de-en.*", "dict.de.txt", "dict.en.txt")
    french = folder_of("french", "*.fr-en.*", "dict.fr.txt", "dict.en.txt")
    sizes = [
        len(our_samples(f"{folder} {pair}")) for folder, pair in ((german, DE_EN), (french, "-s fr -t en"))
    ]
    sampling = "--sampling-method temperature --sampling-temperature 3"
    flags = f"{german}:{french}:{german} {MIXED} --streaming {sampling}"

    tags = Counter(row.inputs[0][0] for row in our_samples(flags))
    weights = [(2 * sizes[0]) ** (1 / 3), sizes[1] ** (1 / 3)]
    assert [tags[tag] / tags.total() for tag in sorted(tags)] == pytest.approx(
        [weight / sum(weights) for weight in weights], rel=0.01
    )
    assert our_samples(f"{flags} --subset valid") == our_samples(f"{SHARD} {MIXED} --subset valid")


def test_a_folder_with_another_dictionary_is_refused():
    other = Path(folder_of("other", "*")) / "dict.en.txt"
    other.write_text("".join(reversed(other.read_text().splitlines(keepends=True))))
    assert "other/dict.en.txt: it differs from" in probe_error(f"{SHARD}:other {MIXED} --streaming")


def test_a_language_does_not_borrow_the_dictionary_of_another():
    (Path(folder_of("data", "*")) / "dict.fr.txt").unlink()
    assert "data/dict.fr.txt: there is no such dictionary" in probe_error(f"data {MIXED}")


def test_dictionaries_that_differ_only_far_from_their_start_are_refused():
    for name, last in (("first", "one"), ("second", "two")):
        with (Path(folder_of(name, "*")) / "dict.en.txt").open("a") as dictionary:
            dictionary.writelines([*(f"word{number} 1\n" for number in range(9000)), f"{last} 1\n"])
    assert "second/dict.en.txt: it differs from" in probe_error(f"first:second {MIXED} --streaming")


def test_a_folder_that_adds_nothing_to_a_stream_is_named():
    folders = f"{SHARD}:{folder_of('held_out', 'valid.*', 'dict.*')}"
    messages = ckpt(f"train {folders} {DE_EN} {TRAIN} --streaming --dry-run").messages
    assert re.findall(r"warning: (\S+) has no 'train' data", messages) == ["held_out"]


def sparse_folder(count):
    folder_of("sparse", "valid.de-en.*", "dict.*")
    for language in ("de", "en"):
        write_empty_lines(f"sparse/train.de-en.{language}", count)
    return f"sparse {DE_EN} {TRAIN}"


@pytest.mark.parametrize(
    ("count", "flags", "streams"),
    [(5_000_000, "", False), (5_000_001, "", True), (5_000_001, "--no-streaming", False)],
)
def test_streaming_is_chosen_and_announced_above_five_million_samples(count, flags, streams):
    output = ckpt(f"train {sparse_folder(count)} {flags} --dry-run --log-format json")
    assert ("streaming, as 'train' has about 5,000,001 samples" in output.messages) == streams
    assert output.events("plan")[0]["samples"] == pytest.approx(count, rel=1e-4)


def test_training_starts_and_resumes_on_over_four_billion_samples():
    train = f"train {sparse_folder(2**32 + 1000)} --log-interval 1"
    unbroken = ckpt(f"{train} --max-update 3 --no-save")
    assert "4,294,968,296 drawn" in unbroken.messages and "sentences without any token" in unbroken.messages
    ckpt(f"{train} --max-update 2")
    (resumed,) = ckpt(f"{train} --max-update 3").events("update")
    assert resumed["loss"] == unbroken.events("update")[-1]["loss"]
    assert load("checkpoints/checkpoint_last.pt")["extra_state"]["ckpt"]["cursor"][:3] == [16385, 0, 3]


@pytest.mark.parametrize(
    ("before", "after", "warning"),
    [
        ("", "--streaming", "--no-streaming keeps the order"),
        ("--streaming", "", "; --streaming keeps the order"),
        ("--streaming", "--streaming --seed 2", "have changed since the checkpoint"),
    ],
)
def test_resuming_in_another_order_is_pointed_out(before, after, warning):
    ckpt(f"{SMALL_RUN} {before} --max-update 2")
    assert warning in ckpt(f"{SMALL_RUN} {after} --max-update 3").messages
    assert "warning" not in ckpt(f"{SMALL_RUN} {after} --max-update 4").messages


def test_a_streamed_masked_model_resumes_with_the_same_batches_and_masks():
    train = f"""train {TEXT}:{TEXT} --task masked_lm --criterion masked_lm --tokens-per-sample 32 --streaming
        --arch roberta_base --encoder-layers 1 --encoder-embed-dim 8 --encoder-ffn-embed-dim 8
        --encoder-attention-heads 1 {ADAM} --batch-size 8 --log-interval 1"""
    unbroken = ckpt(f"{train} --max-update 4 --no-save").events("update")
    broken = [each for limit in (2, 4) for each in ckpt(f"{train} --max-update {limit}").events("update")]
    assert [each["loss"] for each in broken] == [each["loss"] for each in unbroken]


def test_both_flags_at_once_are_refused():
    assert "only one of" in refusal(f"{SMALL_RUN} --streaming --no-streaming")
