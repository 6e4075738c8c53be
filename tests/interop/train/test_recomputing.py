"""The options that trade time for memory leave the gradients as they were, dropout included."""

import pytest
import torch
from train_tools import DATA, DE_EN, FIXTURES, SMALL_MODEL, ckpt, load

ROBERTA = """--arch roberta_base --encoder-layers 2 --encoder-embed-dim 16 --encoder-ffn-embed-dim 32
    --encoder-attention-heads 2 --max-positions 40 --batch-size 4"""
RANKING = f"""{FIXTURES}/roberta_race/data-bin --task sentence_ranking --init-token 0 --separator-token 2
    --shorten-method truncate --pooler-dropout 0.2 {ROBERTA}"""
LANGUAGE_MODEL = f"""{FIXTURES}/lm_adaptive/data-bin --task language_modeling --arch transformer_lm_wiki103
    --decoder-layers 3 --decoder-embed-dim 32 --decoder-ffn-embed-dim 48 --adaptive-input-cutoff 20,60
    --adaptive-softmax-cutoff 20,60 --tokens-per-sample 32 --max-tokens 128 --decoder-layerdrop 0.3"""
MASKED = f"{FIXTURES}/roberta_mlm/data-bin --task masked_lm --tokens-per-sample 40 {ROBERTA}"


def gradients(run, folder):
    """With a momentum of 1 and a rate near 0, SGD's velocity is the sum of the gradients."""
    ckpt(
        f"""train {run} --dropout 0.2 --attention-dropout 0.2 --activation-dropout 0.2 --optimizer sgd
        --momentum 1 --lr 1e-30 --update-freq 2 --max-update 2 --disable-validation --save-dir {folder}"""
    )
    state = load(f"{folder}/checkpoint_last.pt")["last_optimizer_state"]["state"]
    return {index: moments["momentum_buffer"] for index, moments in state.items()}


@pytest.mark.parametrize(
    ("run", "options"),
    [
        (f"{DATA} {DE_EN} {SMALL_MODEL} --max-tokens 400 --share-all-embeddings", "--checkpoint-activations"),
        (LANGUAGE_MODEL, "--checkpoint-activations"),
        (MASKED, "--checkpoint-activations"),
        (RANKING, "--checkpoint-activations"),
        (RANKING, "--recompute-choices"),
        (RANKING, "--checkpoint-activations --recompute-choices"),
    ],
    ids=["translation", "language_model", "masked", "ranking_layers", "ranking_choices", "ranking_both"],
)
def test_gradients_are_unchanged(run, options):
    expected = gradients(run, "plain")
    largest = max(gradient.abs().max().item() for gradient in expected.values())
    assert largest > 1e-3
    torch.testing.assert_close(
        gradients(f"{run} {options}", "lean"), expected, rtol=1e-4, atol=1e-5 * largest
    )
