"""Real fairseq validates, translates with and resumes what we write."""

import pytest
import torch
from train_tools import (
    ADAM,
    DATA,
    DE_EN,
    FIXTURES,
    MULTILINGUAL,
    SMALL_MODEL,
    assert_same_translations,
    assert_same_updates,
    ckpt,
    fairseq,
    load,
)

SMOOTHED = "--criterion label_smoothed_cross_entropy --label-smoothing 0.1"
SHARDS = f"{FIXTURES}/multi_shards/data-bin:{FIXTURES}/multi_shards/data-bin1"

# The data, the task's flags, and the others. Between them they use every optimizer and schedule.
RUNS = {
    "post_norm_adam": (DATA, DE_EN, f"{ADAM} --clip-norm 0.5 --weight-decay 0.01"),
    "pre_norm_shared_nag_cosine": (
        DATA,
        DE_EN,
        f"""{SMOOTHED} --encoder-normalize-before --decoder-normalize-before --share-all-embeddings
        --optimizer nag --momentum 0.9 --weight-decay 0.01 --lr 0.1 --lr-scheduler cosine --min-lr 0.01
        --warmup-updates 2 --lr-period-updates 4 --t-mult 2 --lr-shrink 0.8 --sentence-avg --clip-norm 1""",
    ),
    "learned_positions_sgd_polynomial": (
        DATA,
        f"{DE_EN} --max-source-positions 40 --max-target-positions 30",
        """--encoder-learned-pos --decoder-learned-pos --layernorm-embedding --no-scale-embedding
        --activation-fn gelu --share-decoder-input-output-embed --optimizer sgd --momentum 0.8 --lr 0.3
        --weight-decay 0.01 --lr-scheduler polynomial_decay --warmup-updates 3 --total-num-update 15
        --power 2 --end-learning-rate 0.01 --update-freq 2""",
    ),
    "unequal_widths_fixed_ema": (
        DATA,
        "-s en -t de",
        f"""{SMOOTHED} --report-accuracy --decoder-embed-dim 24 --decoder-output-dim 12 --decoder-layers 1
        --optimizer adam --lr 1e-2,5e-3 --warmup-updates 3 --force-anneal 3 --lr-shrink 0.5 --batch-size 60
        --store-ema --ema-decay 0.5 --ema-fp32""",
    ),
    "shards_plateau": (
        SHARDS,
        DE_EN,
        "--optimizer nag --lr 0.05 --lr-scheduler reduce_lr_on_plateau --lr-threshold 0.9 --lr-shrink 0.5",
    ),
    "multilingual_temperature": (
        DATA,
        f"{MULTILINGUAL} --sampling-method temperature --sampling-temperature 3",
        f"{ADAM} {SMOOTHED} --ignore-prefix-size 1",
    ),
    "multilingual_uniform_mbart": (
        DATA,
        """--task translation_multi_simple_epoch --lang-pairs fr-en,en-de,de-en --encoder-langtok tgt
        --lang-tok-style mbart --sampling-method uniform --left-pad-source False --left-pad-target True""",
        ADAM,
    ),
    "fp16": (DATA, DE_EN, f"{ADAM} --share-all-embeddings --fp16 --fp16-init-scale 4"),
    "fp16_with_unaligned_sizes": (
        DATA,
        DE_EN,
        f"{ADAM} --fp16 --fp16-init-scale 4 --encoder-ffn-embed-dim 27",
    ),
    "fp16_unflattened": (DATA, DE_EN, f"{ADAM} --fp16 --fp16-no-flatten-grads --fp16-init-scale 4"),
    "memory_efficient_fp16": (DATA, DE_EN, f"{ADAM} --memory-efficient-fp16 --fp16-init-scale 4"),
}


@pytest.mark.parametrize("name", RUNS)
def test_fairseq_computes_the_same_from_our_checkpoint(name, tmp_path):
    data, task, flags = RUNS[name]
    train = f"train {data} {task} {SMALL_MODEL} --dropout 0 --max-tokens 400 --log-interval 1 {flags}"
    ckpt(f"{train} --max-update 13 --save-dir first")
    saved = tmp_path / "first/checkpoint_last.pt"

    task_name = "" if "--task" in task else "--task translation"
    validate = f"validate {data} --path {saved} --max-tokens 400"
    (theirs,) = fairseq(f"{validate} {task_name} {task}", tmp_path).events("valid")
    (ours,) = ckpt(validate).events("valid")
    for key in theirs.keys() & {"loss", "nll_loss", "accuracy"}:
        assert ours[key] == pytest.approx(theirs[key], abs=1e-3 if key == "accuracy" else 1e-4)

    generate = f"generate {data} --path {saved} --gen-subset valid --beam 3 --max-len-b 10"
    generate += f" {DE_EN}" if "--task" in task else ""
    assert_same_translations(ckpt(generate), fairseq(f"{generate} {task}", tmp_path))

    # Far enough to cross the end of an epoch.
    resume = f"{train} --restore-file {saved} --max-update 25"
    ours, theirs = ckpt(f"{resume} --save-dir ours"), fairseq(f"{resume} --save-dir theirs", tmp_path)
    assert_same_updates(ours, theirs, 12, 5e-2 if "fp16" in name else 1e-3)

    if "--store-ema" in flags:
        ours, theirs = (load(tmp_path / side / "checkpoint_last.pt") for side in ("ours", "theirs"))
        for key in ("encoder.layers.0.fc1.weight", "decoder.output_projection.weight"):
            averages = (side["extra_state"]["ema"][key] for side in (ours, theirs))
            torch.testing.assert_close(*averages, atol=1e-4, rtol=0)
            assert not torch.allclose(ours["extra_state"]["ema"][key], ours["model"][key], atol=1e-4)


def test_a_flattened_state_has_none_of_the_gaps_that_align_parameters():
    train = f"train {DATA} {DE_EN} {SMALL_MODEL} {ADAM} --max-tokens 400 --encoder-ffn-embed-dim 27 --fp16"
    states = []
    for name, flags in {"flat": "", "apart": "--fp16-no-flatten-grads"}.items():
        for updates in (2, 4):
            ckpt(f"{train} --fp16-init-scale 4 --max-update {updates} --save-dir {name} {flags}")
        states.append(load(f"{name}/checkpoint_last.pt")["last_optimizer_state"]["state"])
    flat, apart = states
    assert len(flat) == 1 < len(apart)
    assert torch.equal(flat[0]["exp_avg"], torch.cat([each["exp_avg"].flatten() for each in apart.values()]))


@pytest.mark.parametrize("precision", ["--bf16", "--memory-efficient-bf16"])
def test_fairseq_validates_our_bf16_checkpoint(precision, tmp_path):
    ckpt(f"train {DATA} {DE_EN} {SMALL_MODEL} {ADAM} --max-tokens 400 --max-update 8 {precision}")
    validate = (
        f"validate {DATA} {DE_EN} --task translation --path checkpoints/checkpoint_last.pt --max-tokens 400"
    )
    (ours,), (theirs,) = ckpt(validate).events("valid"), fairseq(validate, tmp_path).events("valid")
    assert ours["loss"] == pytest.approx(theirs["loss"], abs=1e-4)


def test_eval_bleu_gives_fairseqs_score(tmp_path):
    train = f"""train {DATA} {DE_EN} {SMALL_MODEL} {ADAM} --dropout 0 --max-tokens 400 --eval-bleu
        --eval-bleu-args '{{"beam": 2, "max_len_a": 1.2, "max_len_b": 4}}' --eval-bleu-remove-bpe
        --best-checkpoint-metric bleu --maximize-best-checkpoint-metric --no-epoch-checkpoints"""
    ckpt(f"{train} --max-epoch 30 --disable-validation --save-interval 30")
    resume = f"{train} --max-epoch 31 --restore-file checkpoints/checkpoint_last.pt --save-dir next"
    (ours,), (theirs,) = ckpt(resume).events("valid"), fairseq(resume, tmp_path).events("valid")
    assert ours["bleu"] > 5
    assert ours["bleu"] == pytest.approx(theirs["bleu"], abs=0.01)


def test_from_pretrained_translates_with_our_checkpoint(tmp_path, monkeypatch):
    from fairseq.models.transformer import TransformerModel

    monkeypatch.setenv("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", "1")
    ckpt(f"train {DATA} {DE_EN} {SMALL_MODEL} {ADAM} --max-tokens 400 --max-epoch 8 --no-epoch-checkpoints")
    model = TransformerModel.from_pretrained(str(tmp_path / "checkpoints"), "checkpoint_last.pt", str(DATA))
    ours = ckpt(f"generate {DATA} --path checkpoints/checkpoint_last.pt --input -", stdin="d1 d2 d3\n")
    assert model.eval().translate("d1 d2 d3") == ours.lines("D")[0][0][1]
