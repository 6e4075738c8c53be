"""Mistakes that people make with checkpoints, languages and lengths, each with its right result."""

import json
import shutil
import struct
import subprocess
from pathlib import Path

import pytest
import torch
from train_tools import (
    ADAM,
    DATA,
    DE_EN,
    MULTILINGUAL,
    SMALL_MODEL,
    SMALL_RUN,
    TRAINED,
    ckpt,
    edited,
    load,
    refusal,
    start,
)

VALIDATE = f"validate {DATA} --path {TRAINED}"
FINETUNE = f"train {DATA} {ADAM} --max-tokens 400 --max-update 1 --finetune-from-model"
TRAINED_LOSS = pytest.approx(2.395674, abs=1e-4)
TABLES = ["encoder.embed_tokens.weight", "decoder.embed_tokens.weight", "decoder.output_projection.weight"]


def loss_of(command):
    return ckpt(command).events("valid")[0]["loss"]


def make_data(train_lengths, valid_lengths):
    """Lengths are in words, without </s>."""
    for split, lengths in (("train", train_lengths), ("valid", valid_lengths)):
        Path(f"{split}.de").write_text("".join("wort " * length + "\n" for length in lengths))
        Path(f"{split}.en").write_text("word\n" * len(lengths))
    ckpt("preprocess -s de -t en --trainpref train --validpref valid")
    return f"train data-bin {SMALL_MODEL} {ADAM} --max-epoch 1"


def test_an_embedding_with_more_rows_than_the_dictionary_shows_the_sum_and_the_way_out():
    def add_rows(saved):
        table = torch.cat([saved["model"][TABLES[0]], torch.zeros(8, 16)])
        saved["model"].update(dict.fromkeys(TABLES, table))

    command = f"{VALIDATE} --path {edited(TRAINED, 'padded.pt', add_rows)}"
    error = refusal(command)
    assert "has 75 rows" in error
    assert "67 = 4 special symbols + 60 entries + 0 padding + 3 language tokens" in error
    assert "--resize-embeddings trims 8 rows" in error
    assert loss_of(f"{command} --resize-embeddings") == TRAINED_LOSS


def test_a_language_added_at_the_end_gets_a_fresh_row():
    command = f"{FINETUNE} {TRAINED} --langs en,de,fr,cs --lr 0"
    assert "--resize-embeddings pads it with 1 row" in refusal(command)
    ckpt(f"{command} --resize-embeddings")
    table = load("checkpoints/checkpoint_last.pt")["model"][TABLES[0]]
    assert torch.equal(table[:67], load(TRAINED)["model"][TABLES[0]])
    assert table.shape[0] == 68 and 0.05 < table[67].std() < 1


def test_a_checkpoint_whose_keys_all_differ_is_an_error():
    def wrap(saved):
        saved["model"] = {f"module.{name}": tensor for name, tensor in saved["model"].items()}

    assert "none of its keys matches" in refusal(f"{FINETUNE} {edited(TRAINED, 'wrapped.pt', wrap)}")


def test_flags_for_another_model_name_the_keys_that_do_not_fit():
    error = refusal(f"{FINETUNE} {TRAINED} {MULTILINGUAL} {SMALL_MODEL} --share-all-embeddings")
    assert "no place for decoder.layer_norm.bias" in error


def test_different_values_for_one_shared_weight_are_refused():
    def untie(saved):
        saved["model"][TABLES[2]] = saved["model"][TABLES[2]] + 1

    assert "differ, but the model shares them" in refusal(
        f"{VALIDATE} --path {edited(TRAINED, 'x.pt', untie)}"
    )


def test_a_missing_version_buffer_does_not_remove_the_final_norm():
    unversioned = edited(TRAINED, "x.pt", lambda saved: saved["model"].pop("decoder.version"))
    assert loss_of(f"{VALIDATE} --path {unversioned}") == TRAINED_LOSS


def test_a_damaged_weight_is_an_error():
    content = bytearray(TRAINED.read_bytes())
    content[content.index(load(TRAINED)["model"][TABLES[0]].numpy().tobytes()) + 100] ^= 1
    Path("damaged.pt").write_bytes(content)
    assert "damaged.pt" in refusal(f"{VALIDATE} --path damaged.pt")


@pytest.mark.parametrize("flag", ["--restore-file", "--finetune-from-model", "--continue-once"])
def test_a_missing_checkpoint_is_an_error_and_no_run_from_random_weights(flag):
    assert "absent.pt" in refusal(f"{SMALL_RUN} --max-update 1 {flag} absent.pt")


def test_commands_from_old_fairseq_work_and_the_summary_says_how():
    output = ckpt(f"train {DATA} {DE_EN} {SMALL_MODEL} --max-sentences 8 --min-lr 1e-9 --max-update 1")
    assert "--batch-size 8" in output.messages
    assert "nag (the default of old fairseq" in output.messages
    assert output.events("epoch")[0]["bsz"] == 8
    saved = load("checkpoints/checkpoint_last.pt")
    assert saved["optimizer_history"][-1]["optimizer_name"] == "FairseqNAG"
    assert saved["cfg"]["optimization"]["stop_min_lr"] == 1e-9


def test_settings_in_an_old_namespace_are_read():
    def make_old(saved):
        saved["args"] = saved.pop("cfg")["model"]
        del saved["args"].max_source_positions, saved["args"].activation_fn
        saved["args"].max_positions, saved["args"].lr = 512, 0.1

    assert loss_of(f"{VALIDATE} --path {edited(TRAINED, 'old.pt', make_old)}") == TRAINED_LOSS


def test_memory_stays_flat_over_three_shards_and_ten_epochs():
    # Planning a shard takes about 20 MB. Only its first few pairs are short enough to be trained on.
    Path("train.de").write_text("a\n" * 8 + "a a a a\n" * 400_000)
    shutil.copy("train.de", "train.en")
    ckpt("preprocess -s de -t en --trainpref train --destdir a")
    for shard in "bc":
        shutil.copytree("a", shard)

    command = (
        f"train a:b:c {SMALL_MODEL} --batch-size 8 --max-source-positions 3 --no-save --disable-validation"
    )
    peaks = []
    with start(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        while len(peaks) < 10:
            assert json.loads(process.stdout.readline())["epoch"] == len(peaks) + 1
            status = Path(f"/proc/{process.pid}/status").read_text()
            peaks.append(int(status.split("VmHWM:")[1].split()[0]))
        process.kill()
    assert peaks[-1] - peaks[2] < 8 * 1024


def test_a_validation_line_beyond_max_tokens_is_found_before_training_and_skips_are_counted():
    train = make_data([5, 200, 200, 7], [3, 200]) + " --max-tokens 200"
    failed = ckpt(train, status=2)
    assert failed.records == []
    assert "1 of 2 samples in 'valid' is too long: line 2 of de-en has 201 tokens" in failed.messages

    output = ckpt(f"{train} --skip-invalid-size-inputs-valid-test")
    assert "2 of 4 samples in 'train'" in output.messages and "1 of 2 samples in 'valid'" in output.messages
    assert output.events("valid")[0]["bsz"] == 1


def test_a_line_as_long_as_the_limit_is_explained_and_truncation_leaves_room_for_the_end():
    train = make_data([3], [1024]) + " --max-tokens 2000 --encoder-learned-pos"
    assert "1,025 tokens, counting </s>" in refusal(train)
    ckpt(f"{train} --truncate-source")
    output = ckpt("generate data-bin --path checkpoints/checkpoint_last.pt --gen-subset valid --max-len-b 3")
    assert len(output.lines("S")[0][0][0].split()) == 1023


def test_an_evaluation_that_scores_no_token_is_an_error():
    assert "leaves no sample" in refusal(f"{VALIDATE} --max-tokens 2 --skip-invalid-size-inputs-valid-test")
    assert "no token of 'valid' was scored" in refusal(f"{VALIDATE} --ignore-prefix-size 99")


def test_language_flags_that_are_left_out_come_from_the_checkpoint():
    assert loss_of(VALIDATE) == TRAINED_LOSS
    assert (
        loss_of(f"{VALIDATE} --task translation_multi_simple_epoch --lang-pairs de-en,fr-en,en-de")
        == TRAINED_LOSS
    )
    generate = f"generate {DATA} --path {TRAINED} {DE_EN} --gen-subset valid --max-len-b 30 --quiet"
    assert "BLEU4 = 42.56" in ckpt(generate).text


@pytest.mark.parametrize("flags", ["--langs de,en,fr", "--encoder-langtok tgt", "--lang-tok-style mbart"])
@pytest.mark.parametrize("command", [VALIDATE, f"{FINETUNE} {TRAINED}"])
def test_language_flags_that_contradict_the_checkpoint_are_an_error(command, flags):
    error = refusal(f"{command} {flags}")
    assert "it was trained with" in error and flags.split()[0] in error


def test_languages_and_pairs_may_be_files_and_the_checkpoint_does_not_need_them():
    Path("languages.txt").write_bytes(b"\xef\xbb\xbfen\r\n de \r\nfr\r\n\r\n")
    Path("pairs.txt").write_text("de-en,fr-en\nen-de\n")
    assert loss_of(f"{VALIDATE} --lang-dict languages.txt --lang-pairs pairs.txt") == TRAINED_LOSS
    ckpt(f"{FINETUNE} {TRAINED} --lang-dict languages.txt --lang-pairs pairs.txt --lr 0")
    Path("languages.txt").unlink()
    Path("pairs.txt").unlink()
    assert loss_of(f"validate {DATA} --path checkpoints/checkpoint_last.pt") == TRAINED_LOSS


def test_data_made_with_a_larger_dictionary_is_an_error():
    shutil.copytree(DATA, "data-bin", copy_function=shutil.copyfile)
    with open("data-bin/valid.de-en.de.bin", "r+b") as data:
        data.write(struct.pack("<H", 900))
    assert "valid.de-en.de.bin: sentence 0 holds token 900" in refusal(f"validate data-bin --path {TRAINED}")


def test_further_training_files_are_appended_and_the_first_can_be_repeated():
    train = make_data([1, 2, 3], [4, 5]) + " --batch-size 100"
    for path in list(Path("data-bin").glob("valid.*")):
        shutil.copy(path, path.with_name(path.name.replace("valid", "train1")))
    assert (
        ckpt(f"{train} --upsample-primary 2 --required-batch-size-multiple 1").events("epoch")[0]["bsz"] == 8
    )
