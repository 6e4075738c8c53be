"""interactive, score, constraints and alignments, judged by fairseq's commands."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from train_tools import DATA, DE_EN, FIXTURES, MULTILINGUAL, SMALL_RUN, TRAINED, ckpt, fairseq, refusal, start

INTERACTIVE = f"interactive {DATA} --path {TRAINED} {DE_EN} {MULTILINGUAL} --max-len-b 20"
LINES = ["d1 d2 d3", "d7", "d4 nonsense d2 d9 d1 d5", " d3  d3 "]


def text_of(lines):
    return "".join(f"{line}\n" for line in lines)


def assert_as_in_fairseq(command, lines, folder):
    Path("input").write_text(text_of(lines))
    ours, theirs = ckpt(command, stdin=text_of(lines)), fairseq(f"{command} --input input", folder)
    assert len(ours.lines("H")) == len(lines)
    for found, expected in zip(ours.text.splitlines(), theirs.text.splitlines(), strict=True):
        (name, *fields), (their_name, *their_fields) = found.split("\t"), expected.split("\t")
        assert name == their_name
        if name[0] in "HDP":
            scores, their_scores = (list(map(float, each.pop(0).split())) for each in (fields, their_fields))
            assert scores == pytest.approx(their_scores, abs=1e-3), found
        assert fields == their_fields or name[0] == "W"
    return ours


@pytest.fixture(scope="module")
def bilingual(tmp_path_factory):
    """fairseq's multilingual task takes no constraints, and its interactive forces no language token."""
    folder = tmp_path_factory.mktemp("bilingual")
    ckpt(f"{SMALL_RUN} --max-epoch 12 --no-epoch-checkpoints --dropout 0 --save-dir {folder}")
    return f"{DATA} --path {folder}/checkpoint_last.pt {DE_EN} --max-len-b 20"


@pytest.mark.parametrize(
    "flags", ["--nbest 2 --remove-bpe", "--print-alignment --batch-size 4 --buffer-size 4"]
)
def test_it_prints_fairseqs_lines(bilingual, flags, tmp_path):
    assert_as_in_fairseq(f"interactive {bilingual} {flags}", LINES, tmp_path)


@pytest.mark.parametrize("kind", ["ordered", "unordered"])
def test_constraints_give_fairseqs_hypotheses(bilingual, kind, tmp_path):
    phrases = [["e9 e8", "e13"], [], ["e5", "e5 e6", "e10 e1 e12"], ["e11", "e11"]]
    lines = ["\t".join([line.strip(), *own]) for line, own in zip(LINES, phrases, strict=True)]
    ours = assert_as_in_fairseq(f"interactive {bilingual} --constraints {kind} --beam 6", lines, tmp_path)
    for index, own in enumerate(phrases):
        assert all(f" {phrase} " in f" {ours.lines('H')[index][0][1]} " for phrase in own)


def test_constraints_are_met_after_a_language_token_and_beyond_the_usual_length():
    output = ckpt(f"{INTERACTIVE} --constraints --max-len-b 2 --plain", stdin="d1\te9 e8 e7\te13\n")
    assert output.text == "e9 e8 e7 e13\n"


@pytest.mark.parametrize("kind", ["hard", "soft"])
def test_generate_prints_fairseqs_alignments(bilingual, kind, tmp_path):
    command = f"generate {bilingual} --gen-subset valid --nbest 2 --print-alignment {kind}"
    ours, theirs = ckpt(command).lines("A"), fairseq(command, tmp_path).lines("A")

    def numbers(lines):
        texts = [text for index in sorted(lines) for (text,) in lines[index]]
        return [float(part) for text in texts for part in text.replace(",", " ").replace("-", " ").split()]

    assert numbers(ours) and numbers(ours) == pytest.approx(numbers(theirs), abs=1e-4)


def test_a_language_model_goes_on_with_a_prompt_as_in_fairseq(tmp_path):
    model = FIXTURES / "lm_adaptive"
    words = [line.split()[0] for line in (model / "data-bin/dict.txt").read_text().splitlines()]
    command = f"interactive {model}/data-bin --task language_modeling --path {model}/checkpoint_last.pt"
    assert_as_in_fairseq(f"{command} --beam 3 --max-len-b 12", [" ".join(words[:3]), words[9]], tmp_path)


def test_plain_lines_keep_in_step_with_the_input():
    lines = [LINES[0], "", "d1 " * 9, LINES[1], ""]
    limits = "--max-source-positions 8 --skip-invalid-size-inputs-valid-test"
    output = ckpt(f"{INTERACTIVE} {limits} --plain", stdin=text_of(lines))
    full = ckpt(INTERACTIVE, stdin=text_of(lines)).lines("D")
    assert output.text == text_of([full[0][0][1], "", "", full[3][0][1], ""])
    assert "line 3 has 11 tokens" in output.messages


def test_each_line_is_answered_before_the_next_is_read():
    with start(
        f"{INTERACTIVE} --plain --buffer-size 99", stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as process:
        for line in LINES:
            print(line, file=process.stdin, flush=True)
            assert process.stdout.readline().startswith("e")
    assert process.returncode == 0


@pytest.mark.parametrize("flags", ["--max-len-a 0.5 --max-len-b 1", "--sampling --beam 2 --nbest 2"])
def test_a_sentences_output_does_not_depend_on_its_batch(flags):
    def texts(batching):
        found = ckpt(f"generate {DATA} --path {TRAINED} {DE_EN} --gen-subset valid {flags} {batching}").lines(
            "H"
        )
        return {index: [text for _, text in hypotheses] for index, hypotheses in found.items()}

    assert texts("--batch-size 1") == texts("--batch-size 5") == texts("")


def test_max_target_positions_filters_references_and_cuts_no_hypothesis(bilingual):
    command = f"generate {bilingual} --gen-subset valid --min-len 18 --skip-invalid-size-inputs-valid-test"
    hypotheses = ckpt(f"{command} --max-target-positions 10").lines("H")
    assert hypotheses and all(len(found[0][1].split()) >= 18 for found in hypotheses.values())


def test_validate_saves_the_predictions_that_fairseq_saves():
    run = FIXTURES / "roberta_race"
    command = f"""validate {run}/data-bin --path {run}/checkpoint_last.pt --batch-size 1
        --task sentence_ranking --criterion sentence_ranking --save-predictions"""
    ckpt(f"{command} ours")
    script = "from fairseq_cli.validate import cli_main; cli_main()"  # it writes the file only as it exits
    trusting = os.environ | {"TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD": "1"}
    subprocess.run([sys.executable, "-c", script, *command.split()[1:], "theirs"], env=trusting, check=True)
    ours, theirs = (sorted(Path(name).read_text().splitlines()) for name in ("ours", "theirs"))
    assert ours and ours == theirs


REFERENCES = ["Über den Fluss fährt ein Boot .", "Ein <unk> bellt , laut und lange", "Gar nichts"]
HYPOTHESES = ["über den Fluss fährt ein Kahn .", "Ein <unk> bellt , laut und oft", "Nichts"]


@pytest.fixture
def scored():
    Path("ref").write_text(text_of(REFERENCES))
    Path("sys").write_text(text_of(HYPOTHESES))
    return "score --sys sys --ref ref"


@pytest.mark.parametrize("flags", ["", "--ignore-case --order 2"])
def test_score_prints_fairseqs_line(scored, flags, tmp_path):
    expected = fairseq(f"{scored} {flags}", tmp_path).text.splitlines()[-1]
    assert ckpt(f"score -r ref {flags}", stdin=text_of(HYPOTHESES)).text == f"{expected}\n"


def test_score_agrees_with_sacrebleu_and_with_fairseqs_smoothing(scored):
    import sacrebleu
    from fairseq.data import Dictionary
    from fairseq.scoring import bleu

    assert ckpt(f"{scored} --sacrebleu").text == f"{sacrebleu.corpus_bleu(HYPOTHESES, [REFERENCES])}\n"
    words, scorer = Dictionary(), bleu.Scorer(bleu.BleuConfig())
    scorer.reset(one_init=True)
    scorer.add(words.encode_line(REFERENCES[0]), words.encode_line(HYPOTHESES[0]))
    assert ckpt(f"{scored} --sentence-bleu").text.splitlines()[0] == f"0 {scorer.result_string()}"


def test_a_blank_translation_has_no_words(scored):
    Path("sys").write_text(text_of([*HYPOTHESES[:2], ""]))
    assert "syslen=14, reflen=16" in ckpt(scored).text


def test_score_refuses_files_of_different_lengths(scored):
    Path("sys").write_text(text_of(HYPOTHESES[:1]))
    assert "ref: it has 3 lines, but sys has 1" in refusal(scored)
