import json
import os
import pty
import re
import struct
from argparse import Namespace
from pathlib import Path

import pytest
import torch
from train_tools import (
    ADAM,
    DATA,
    MULTILINGUAL,
    SMALL_MODEL,
    SMALL_RUN,
    ckpt,
    fairseq,
    load,
    refusal,
    start,
)


def test_a_dry_run_writes_nothing_and_foretells_the_run():
    train = f"""train {DATA} {MULTILINGUAL} --sampling-method temperature {SMALL_MODEL} {ADAM} --fp16
        --encoder-embed-dim 128 --max-tokens 400 --update-freq 2 --max-source-positions 10 --max-epoch 1
        --fp16-init-scale 1 --disable-validation"""
    assert "fr-en  12.3%: 112 drawn from 60" in ckpt(f"{train} --dry-run").text
    (plan,) = ckpt(f"{train} --dry-run --log-format json").events("plan")
    assert list(Path().iterdir()) == []

    output = ckpt(train)
    (epoch,) = output.events("epoch")
    assert plan["updates_per_epoch"] == epoch["num_updates"]
    assert plan["tokens_per_update"] == int(epoch["wpb"])
    assert f"warning: {plan['skipped_samples']} of 912 samples" in output.messages
    saved = Path("checkpoints/checkpoint_last.pt")
    assert plan["parameters"] == sum(
        value.numel() for value in load(saved)["model"].values() if len(value) > 1
    )
    assert plan["checkpoint_bytes"] == pytest.approx(saved.stat().st_size, rel=0.02)


@pytest.mark.parametrize(
    "arch",
    [
        "transformer",
        "transformer_wmt_en_de",
        "transformer_iwslt_de_en",
        "transformer_wmt_en_de_big",
        "transformer_tiny",
        "transformer_vaswani_wmt_en_de_big",
        "transformer_vaswani_wmt_en_fr_big",
        "transformer_wmt_en_de_big_t2t",
    ],
)
def test_a_preset_has_fairseqs_settings(arch):
    from fairseq.models import ARCH_CONFIG_REGISTRY

    theirs = Namespace(encoder_layers=0, decoder_layers=0)
    ARCH_CONFIG_REGISTRY[arch](theirs)
    train = f"train {DATA} -s de -t en --arch {arch} --encoder-layers 0 --decoder-layers 0 --max-tokens 40"
    ckpt(f"{train} --max-update 1 --disable-validation")
    ours = vars(load("checkpoints/checkpoint_last.pt")["cfg"]["model"])
    shared = ours.keys() & vars(theirs).keys()
    assert {"decoder_ffn_embed_dim", "encoder_attention_heads", "attention_dropout"} < shared
    assert {key: ours[key] for key in shared} == {key: getattr(theirs, key) for key in shared}


def test_first_weights_are_drawn_as_fairseq_draws_them(tmp_path):
    train = f"""{SMALL_RUN} --encoder-embed-dim 256 --encoder-ffn-embed-dim 512 --encoder-layers 1
        --decoder-layers 1 --decoder-learned-pos --lr 1e-30 --max-update 1 --disable-validation"""
    ckpt(f"{train} --save-dir ours")
    fairseq(f"{train} --save-dir theirs", tmp_path)
    ours, theirs = (load(f"{side}/checkpoint_last.pt")["model"] for side in ("ours", "theirs"))
    assert ours.keys() == theirs.keys()
    for name in (name for name in ours if len(ours[name]) > 1):
        assert ours[name].square().mean().sqrt() == pytest.approx(
            theirs[name].square().mean().sqrt(), rel=0.15
        ), name
    assert torch.count_nonzero(ours["decoder.embed_tokens.weight"][1]) == 0


def test_a_model_beyond_the_machines_memory_is_sized_without_being_made():
    output = ckpt(f"{SMALL_RUN} --encoder-embed-dim 100000 --dry-run")
    assert "TiB of state" in output.text and "this machine has" in output.messages


def test_a_terminal_gets_a_bar_with_the_time_left():
    screen, terminal = pty.openpty()
    with start(f"{SMALL_RUN} --max-epoch 1 --no-save", stdout=terminal, stderr=terminal) as process:
        os.close(terminal)
        shown = b""
        while b"stopped after" not in shown:
            shown += os.read(screen, 4096)
    os.close(screen)
    assert process.returncode == 0
    assert re.search(rb"epoch 1 \[=* *\] \d+/\d+ ETA \d+:\d\d:\d\d \| loss", shown)
    assert b"valid | epoch 1" in shown and b"{" not in shown


def test_tensorboard_and_the_log_file_get_what_is_printed():
    output = ckpt(
        f"{SMALL_RUN} --max-update 4 --log-interval 2 --log-file log.jsonl --tensorboard-logdir board"
    )
    assert [json.loads(line) for line in Path("log.jsonl").read_text().splitlines()] == output.records
    for folder, kind in (("train_inner", "update"), ("train", "epoch"), ("valid", "valid")):
        (events,) = Path("board", folder).glob("events.out.tfevents.*")
        losses = re.findall(rb"\x0a\x04loss\x15(....)", events.read_bytes(), re.DOTALL)
        assert [struct.unpack("<f", loss)[0] for loss in losses] == pytest.approx(
            [event["loss"] for event in output.events(kind)]
        )


def test_flags_that_change_nothing_are_reported():
    messages = ckpt(f"{SMALL_RUN} --dry-run --ddp-backend=no_c10d --num-workers 4 --ema-decay 0.9").messages
    assert "--num-workers, --ddp-backend have no effect" in messages
    assert "--ema-decay has no effect without --store-ema" in messages


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--max-token 5", "did you mean --max-tokens?"),
        ("--optimizer adamw", "did you mean adam?"),
        ("--momentum 0.9", "goes with --optimizer nag or --optimizer sgd"),
        ("--dropout 1.5", "--dropout: expected at most 1"),
        ("--quant-noise-pq 0.1", "--quant-noise-pq: this is not supported"),
        ("--distributed-rank 8", "below --distributed-world-size"),
        ("--encoder-attention-heads 3", "must be a multiple"),
        ("--fp16 --bf16", "one of fp16 and bf16"),
        ("--valid-subset dev", "no 'dev' data for de-en"),
        ("--best-checkpoint-metric bleu", "needs --eval-bleu"),
        ("--eval-bleu --eval-bleu-args '{\"beams\": 2}'", "'beams' is not a supported option"),
    ],
)
def test_a_bad_flag_is_refused_with_its_cause(flags, cause):
    assert cause in refusal(f"{SMALL_RUN} --max-update 1 {flags}")
