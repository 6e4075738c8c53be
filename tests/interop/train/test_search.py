import math
from collections import Counter
from itertools import pairwise

import pytest
from train_tools import (
    DATA,
    DE_EN,
    FIXTURES,
    MULTILINGUAL,
    TRAINED,
    assert_same_translations,
    ckpt,
    edited,
    fairseq,
    refusal,
)

TRANSLATE = f"generate {DATA} --path {TRAINED} {DE_EN}"
GENERATE = f"{TRANSLATE} --gen-subset valid --max-len-b 20"


@pytest.mark.parametrize(
    "flags",
    [
        "--beam 1",
        "--beam 4 --nbest 3 --lenpen 0.4 --unkpen 2 --batch-size 5",
        "--unnormalized --min-len 6 --temperature 1.7",
        "--max-len-a 0.5 --max-len-b 1 --nbest 2 --batch-size 1",
        "--prefix-size 3",
        "--remove-bpe sentencepiece",
        "--scoring sacrebleu",
        "--remove-bpe",
        f"--path {TRAINED}:{FIXTURES}/multi_shards/checkpoint_last.pt --nbest 2",
    ],
)
def test_search_options_act_as_in_fairseq(flags, tmp_path):
    command = f"{GENERATE} {MULTILINGUAL} {flags}"
    assert_same_translations(ckpt(command), fairseq(command, tmp_path))


def test_no_ngram_is_repeated_on_request():
    def repeats(flags):
        texts = [found[0][1].split() for found in ckpt(f"{GENERATE} --min-len 9 {flags}").lines("H").values()]
        return sum(len(words) - 1 - len(set(pairwise(words))) for words in texts)

    assert repeats("") > 0
    assert repeats("--no-repeat-ngram-size 2") == 0


def test_the_language_token_is_shown_on_request():
    assert ckpt(f"{GENERATE} --keep-inference-langtok").lines("H")[0][0][1] == "__en__ e2 e7 e2"


@pytest.mark.parametrize("narrowing", ["--sampling-topk 1", "--sampling-topp 0.0001"])
def test_sampling_from_the_likeliest_token_alone_is_greedy(narrowing):
    sampled = ckpt(f"{GENERATE} --sampling {narrowing} --beam 1").lines("H")
    assert sampled == ckpt(f"{GENERATE} --beam 1").lines("H")


def test_samples_come_as_often_as_their_probability_says():
    draws = 4000
    command = f"{TRANSLATE} --input - --sampling --unnormalized --beam {draws} --nbest {draws} --max-len-b 20"
    samples = ckpt(command, stdin="d1 d2\n").lines("H")[0]
    assert len(samples) == draws
    scores = {text: float(score) for score, text in reversed(samples)}
    # The forced language token is scored, but not drawn.
    forced = float(ckpt(f"{TRANSLATE} --input -", stdin="d1 d2\n").lines("P")[0][0][0].split()[0])
    for text, count in Counter(text for _, text in samples).most_common(3):
        chance = 2 ** (scores[text] - forced)
        assert abs(count - draws * chance) < 4 * math.sqrt(draws * chance)


def test_sampling_follows_the_seed():
    first, again, other = (ckpt(f"{GENERATE} --sampling --seed {seed}").text for seed in (1, 1, 2))
    assert first == again != other


def test_raw_text_gives_the_translations_of_the_data_bin_in_its_own_order(tmp_path):
    binarised = ckpt(GENERATE)
    sources = [binarised.lines("S")[index][0][0].removeprefix("__de__ ") for index in range(12)]
    (tmp_path / "input.txt").write_text("\n".join(sources))
    raw = ckpt(f"{TRANSLATE} --input input.txt --max-len-b 20 --buffer-size 5").lines("H")
    assert list(raw) == list(range(12))
    assert [raw[index][0][1] for index in raw] == [binarised.lines("H")[index][0][1] for index in raw]


def test_a_blank_line_of_input_keeps_later_lines_in_step():
    sources = ckpt(f"{TRANSLATE} --input -", stdin="d1\n\nd2\n").lines("S")
    assert sources == {0: [["__de__ d1"]], 1: [["__de__"]], 2: [["__de__ d2"]]}


def test_results_path_gets_what_would_have_been_printed(tmp_path):
    assert ckpt(f"{GENERATE} --results-path out").text == ""
    assert (tmp_path / "out/generate-valid.txt").read_text() == ckpt(GENERATE).text


def test_precision_comes_from_the_flags_and_never_from_the_checkpoint():
    validate = f"validate {DATA} --path {FIXTURES}/mt_mefp16/checkpoint_last.pt"
    full, half = (ckpt(f"{validate} {flag}").events("valid")[0]["loss"] for flag in ("", "--fp16"))
    assert full == pytest.approx(2.716538, abs=1e-5)
    assert 0 < abs(half - full) < 1e-2


def test_model_overrides_change_the_model_and_idle_ones_are_reported():
    overrides = "{'activation_fn': 'tanh', 'no_such_setting': 1}"
    output = ckpt(f'validate {DATA} --path {TRAINED} --model-overrides "{overrides}"')
    assert output.events("valid")[0]["loss"] > 2.5
    assert "'no_such_setting' has no effect" in output.messages
    assert "activation_fn" not in output.messages


def test_weights_that_hold_nan_give_an_error_and_no_translation():
    broken = edited(
        TRAINED, "nan.pt", lambda saved: saved["model"]["decoder.layer_norm.bias"].fill_(math.nan)
    )
    assert "NaN" in refusal(f"{GENERATE} --path {broken}")
