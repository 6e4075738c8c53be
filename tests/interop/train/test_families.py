"""Each family of models trains, scores and searches as real fairseq's does, from one checkpoint."""

import pytest
import torch
from train_tools import (
    DATA,
    DE_EN,
    FIXTURES,
    SMALL_MODEL,
    assert_same_translations,
    assert_same_updates,
    ckpt,
    edited,
    fairseq,
    load,
    refusal,
)

pytestmark = pytest.mark.fairseq

TEXT = FIXTURES / "lm_adaptive/data-bin"
PAIRS = FIXTURES / "roberta_cls/data-bin"
SIZES = """--encoder-layers 2 --decoder-layers 2 --encoder-embed-dim 16 --encoder-ffn-embed-dim 32
    --encoder-attention-heads 2 --decoder-attention-heads 2"""
CONVOLUTIONS = "--encoder-embed-dim 16 --decoder-embed-dim 16 --decoder-out-embed-dim 16"
RECIPE = """--dropout 0 --optimizer adam --lr 5e-3 --max-tokens 400 --log-format json --log-interval 1
    --no-epoch-checkpoints"""
LM = "--task language_modeling --tokens-per-sample 24"

# The data, the task's flags, the model's and the criterion's, and the flags of a search if it translates.
FAMILIES = {
    "bart": (DATA, f"--task translation {DE_EN}", f"--arch bart_base {SIZES}", ""),
    "bart_classifier": (
        PAIRS,
        """--task sentence_prediction --criterion sentence_prediction --num-classes 2 --init-token 0
        --separator-token 2 --add-prev-output-tokens""",
        f"--arch bart_large {SIZES}",
        None,
    ),
    "mbart": (
        DATA,
        f"--task translation_from_pretrained_bart --langs fr,en,de {DE_EN} --prepend-bos",
        f"--arch mbart_large {SIZES} --encoder-normalize-before --decoder-normalize-before",
        "",
    ),
    "multilingual": (
        DATA,
        "--task multilingual_translation --lang-pairs de-en,fr-en,en-de",
        f"--arch multilingual_transformer {SIZES} --share-decoder-input-output-embed",
        "-s fr -t en",
    ),
    "multilingual_shared": (
        DATA,
        "--task multilingual_translation --lang-pairs de-en,fr-en,en-de --encoder-langtok tgt "
        "--decoder-langtok",
        f"""--arch multilingual_transformer {SIZES} --share-decoders --share-encoder-embeddings
        --criterion label_smoothed_cross_entropy --label-smoothing 0.1""",
        "-s en -t de",
    ),
    "fconv": (
        DATA,
        f"--task translation {DE_EN}",
        f"""--arch fconv_iwslt_de_en {CONVOLUTIONS}
        --encoder-layers '[(16, 3), (24, 2), (8, 1, 0), (16, 3, 3)]'
        --decoder-layers '[(16, 3), (24, 4), (24, 3)]' --decoder-attention '[True, False, True]'""",
        "",
    ),
    "fconv_shared": (
        DATA,
        f"--task translation {DE_EN}",
        f"""--arch fconv {CONVOLUTIONS} --encoder-layers '[(16, 3)]' --decoder-layers '[(16, 3)] * 2'
        --share-input-output-embed --criterion label_smoothed_cross_entropy --label-smoothing 0.1""",
        "",
    ),
    "fconv_lm": (
        TEXT,
        f"{LM} --criterion adaptive_loss --ddp-backend legacy_ddp",
        """--arch fconv_lm --decoder-embed-dim 12 --decoder-layers '[(16, 4), (8, 1, 0), (32, 3, 2)]'
        --adaptive-softmax-cutoff 10,30""",
        None,
    ),
    "fconv_lm_plain": (TEXT, LM, "--arch fconv_lm --decoder-embed-dim 12 --decoder-layers '[(16, 4)]'", None),
}


def validation_loss(output):
    return output.events("valid")[-1]["loss"]


@pytest.mark.parametrize("family", FAMILIES)
def test_fairseq_resumes_our_run_with_the_same_losses_and_finds_the_same_hypotheses(family, tmp_path):
    data, task, model, search = FAMILIES[family]
    train = f"train {data} {task} {model} {RECIPE}"
    ckpt(f"{train} --max-update 40 --save-dir start")
    resume = f"{train} --max-update 43 --restore-file start/checkpoint_last.pt"
    ours, theirs = ckpt(f"{resume} --save-dir ours"), fairseq(f"{resume} --save-dir theirs", tmp_path)
    assert_same_updates(ours, theirs, 3)
    print("difference of the losses:", validation_loss(ours) - validation_loss(theirs))
    assert validation_loss(ours) == pytest.approx(validation_loss(theirs), abs=1e-4)

    if search is not None:
        generate = f"""generate {data} {task} {search} --path theirs/checkpoint_last.pt --gen-subset valid
            --max-tokens 400 --beam 3 --max-len-b 12"""
        ours, theirs = ckpt(generate), fairseq(generate, tmp_path)
        if family == "mbart":  # fairseq's BLEU takes </s> and the language's token for words
            ours.text = ours.text.rsplit("Generate", 1)[0] + theirs.text.splitlines()[-1]
        assert_same_translations(ours, theirs)


def test_the_first_fconv_decoders_normed_their_kernels_along_another_axis(tmp_path):
    data, task, model, _ = FAMILIES["fconv"]
    ckpt(f"train {data} {task} {model} {RECIPE} --max-update 5")

    def age(checkpoint):
        weights = checkpoint["model"]
        del weights["decoder.version"]
        for layer in range(3):
            taps = weights[f"decoder.convolutions.{layer}.weight_v"].shape[0]
            weights[f"decoder.convolutions.{layer}.weight_g"] = torch.rand(taps, 1, 1) + 3

    edited("checkpoints/checkpoint_last.pt", "old.pt", age)
    ours = ckpt(f"validate {data} --path old.pt --max-tokens 400 --log-format json")

    def renorm(checkpoint):
        weights = checkpoint["model"]
        weights["decoder.version"] = torch.tensor([2.0])
        for name in (f"decoder.convolutions.{layer}.weight" for layer in range(3)):
            kernel = torch._weight_norm(weights[f"{name}_v"], weights[f"{name}_g"], 0)
            weights[f"{name}_v"], weights[f"{name}_g"] = kernel, torch.norm_except_dim(kernel, 2, 2)

    edited("old.pt", "new.pt", renorm)
    theirs = fairseq(f"validate {data} {task} --path new.pt --max-tokens 400", tmp_path)
    assert validation_loss(ours) == pytest.approx(validation_loss(theirs), abs=1e-4)


def test_a_pretrained_bart_loses_its_mask_row_for_translation_and_keeps_its_positions(tmp_path):
    bart = f"train {DATA} {DE_EN} --arch bart_base {SIZES} {RECIPE}"
    ckpt(f"{bart} --max-update 1 --max-source-positions 64 --max-target-positions 64 --save-dir first")

    def add_mask(checkpoint):
        weights = checkpoint["model"]
        table = torch.cat([weights["encoder.embed_tokens.weight"], torch.ones(1, 16)])
        del weights["decoder.output_projection.weight"]
        weights["encoder.embed_tokens.weight"] = weights["decoder.embed_tokens.weight"] = table

    edited("first/checkpoint_last.pt", "pretrained.pt", add_mask)
    finetune = f"{bart} --max-update 1 --finetune-from-model pretrained.pt --max-target-positions 64"
    ours = ckpt(f"{finetune} --max-source-positions 50")
    assert_same_updates(ours, fairseq(f"{finetune} --max-source-positions 64 --save-dir theirs", tmp_path), 1)
    validate = f"validate {DATA} --task translation --path checkpoints/checkpoint_last.pt --max-tokens 400"
    assert validation_loss(fairseq(validate, tmp_path)) == pytest.approx(validation_loss(ours), abs=1e-4)
    assert "lower --max-source-positions" in refusal(f"{finetune} --max-source-positions 65 --save-dir more")


def test_layers_to_keep_prune_a_model_once(tmp_path):
    ckpt(f"train {DATA} {DE_EN} {SMALL_MODEL} {RECIPE} --max-update 60 --save-dir whole")
    trained = "whole/checkpoint_last.pt"
    kept = "{'encoder_layers_to_keep': '1', 'decoder_layers_to_keep': '1'}"
    validate = f"validate {DATA} --task translation {DE_EN} --max-tokens 400 --log-format json --path"
    ours = validation_loss(ckpt(f'{validate} {trained} --model-overrides "{kept}"'))
    theirs = validation_loss(fairseq(f'{validate} {trained} --model-overrides "{kept}"', tmp_path))
    assert ours == pytest.approx(theirs, abs=1e-4)
    assert abs(ours - validation_loss(ckpt(f"{validate} {trained}"))) > 0.01

    train = f"train {DATA} {RECIPE} --finetune-from-model {trained} --lr 1e-9 --decoder-layers-to-keep"
    ckpt(f"{train} 1 --max-update 1")
    resumed = ckpt(f"{train} 1 --max-update 2")
    pruned, whole = load("checkpoints/checkpoint_last.pt")["model"], load(trained)["model"]
    assert "decoder.layers.1.fc1.weight" not in pruned and "encoder.layers.1.fc1.weight" in pruned
    assert torch.allclose(pruned["decoder.layers.0.fc1.weight"], whole["decoder.layers.1.fc1.weight"])
    theirs = validation_loss(fairseq(f"{validate} checkpoints/checkpoint_last.pt", tmp_path))
    assert theirs == pytest.approx(validation_loss(resumed), abs=1e-4)
    assert "has 2 layers" in refusal(f"{train} 2 --max-update 1 --save-dir other")
    assert "different numbers" in refusal(f"{train} 0,0 --max-update 1 --save-dir other")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (
            f"--task multilingual_translation --lang-pairs de-en,fr-en {SMALL_MODEL}",
            "--arch multilingual_transformer",
        ),
        (f"{DE_EN} --arch multilingual_transformer", "does not suit this --task"),
        (
            "--task multilingual_translation --lang-pairs de-en,fr-en "
            "--arch multilingual_transformer -s en -t fr",
            "not among",
        ),
        (
            f"--task multilingual_translation --lang-pairs de-en,fr-en "
            f"--arch multilingual_transformer {SIZES} --eval-bleu",
            "one direction",
        ),
        (f"--task translation_from_pretrained_bart {DE_EN} --arch mbart_base", "--langs"),
        (
            f"--task translation_from_pretrained_bart --langs en,fr {DE_EN} --arch mbart_base",
            "de is not among",
        ),
        (f"{DE_EN} --arch fconv --encoder-layers '[(8, 3, 2)]'", "how many layers back"),
        (f"{DE_EN} --arch fconv --decoder-attention False", "never read"),
    ],
)
def test_flags_that_make_no_model_are_refused(flags, cause):
    assert cause in refusal(f"train {DATA} {flags} {RECIPE} --max-update 1")
