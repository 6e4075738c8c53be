"""Training and translation by ckpt and by fairseq in turn, with the same cores, flags and data."""

import argparse
import re
import statistics
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path

import workloads
from measure import build, print_table
from products import Profile
from trainers import PROGRAMS, Transcript, add_choice_of_program, case_parser, judged, launch, train_command

TRAIN_ONLY = "--no-save --disable-validation"


@dataclass
class Result:
    #: Tokens a second, or seconds: one for each update or each repeat.
    figures: list[float]
    peak_mib: float
    #: What both programs must have done alike for their figures to compare.
    work: object
    product_share: float | None = None


@dataclass
class Job:
    name: str
    folder: Path
    options: argparse.Namespace

    def launch(self, program: str, command: str, profiled: range) -> tuple[Transcript, float | None]:
        if program != "ckpt":
            return launch(program, command, self.folder), None
        profile = Profile(self.folder / f"{self.name}.perf", profiled)
        return launch(program, command, self.folder, profile.watch), profile.product_share()

    def in_turns(self, repeats: int, once: Callable[[str], Result]) -> dict[str, Result]:
        results: dict[str, Result] = {}
        for _ in range(self.options.repeats or repeats):
            for program in self.options.only:
                result = once(program)
                if earlier := results.get(program):
                    result.figures += earlier.figures
                    result.peak_mib = max(result.peak_mib, earlier.peak_mib)
                results[program] = result
        return results


def training(
    prepare: Callable[[Path], str], warm_up: int, timed: int, job: Job, runs: int = 1
) -> dict[str, Result]:
    """The two draw the same batches. An update's time runs from the line before its own."""
    updates = range(warm_up, warm_up + (job.options.updates or timed))
    command = train_command(f"{prepare(job.folder)} {TRAIN_ONLY}", updates.stop)

    def once(program: str) -> Result:
        transcript, share = job.launch(program, command, profiled=updates)
        steps = pairwise(transcript.updates[warm_up - 1 :])
        rates = [update.metrics["wpb"] / (update.seconds - before.seconds) for before, update in steps]
        tokens = [update.metrics["wpb"] for update in transcript.updates]
        return Result(rates, transcript.peak_mib, tokens, share)

    return job.in_turns(runs, once)


def translation(job: Job) -> dict[str, Result]:
    """Each program's own rate, which leaves out its start. fairseq's leaves out making the text as well."""
    data = workloads.multi30k_data(job.folder)
    checkpoint = workloads.quoted(job.options.checkpoint or workloads.trained_translator(job.folder))
    command = f"generate {data} --path {checkpoint} --beam 5 --max-tokens 2048 --quiet"

    def once(program: str) -> Result:
        transcript, share = job.launch(
            program, command, profiled=range(1)
        )  # all of it, as it makes no update
        (rate,) = re.findall(r"([\d.]+) tokens(?:/s| a second)", transcript.text)
        (bleu,) = re.findall(r"BLEU4 = .*", transcript.text)
        return Result([float(rate)], transcript.peak_mib, bleu, share)

    return job.in_turns(3, once)


def first_update(job: Job) -> dict[str, Result]:
    command = train_command(f"{workloads.small_model(job.folder)} {TRAIN_ONLY}", 1)

    def once(program: str) -> Result:
        transcript = launch(program, command, job.folder)
        (update,) = transcript.updates
        return Result([update.seconds], transcript.peak_mib, update.metrics["wpb"])

    return job.in_turns(5, once)


@dataclass
class Case:
    title: str
    measure: Callable[[Job], dict[str, Result]]
    faster_by: float
    memory_share: float | None = None
    is_in_seconds: bool = False


CASES = {
    "multi30k": Case("Multi30k recipe", partial(training, workloads.multi30k, 3, 30, runs=3), 2, 0.6),
    "vocabulary": Case("With 256,000 words", partial(training, workloads.large_vocabulary, 1, 5), 1.7, 0.5),
    "adaptive": Case(
        "Adaptive language model", partial(training, workloads.adaptive_language_model, 2, 9), 1.25
    ),
    "roberta": Case("roberta-base finetuning", partial(training, workloads.roberta_finetuning, 2, 11), 1.25),
    "fconv": Case("fconv_self_att_wp", partial(training, workloads.story_model, 2, 9), 1.25),
    "translation": Case("Beam-5 translation", translation, 2.5),
    "start": Case("Time to the first update", first_update, 3, is_in_seconds=True),
}


def describe(case: Case, result: Result | None) -> str:
    if not result:
        return "not run"
    figure = statistics.median(result.figures)
    speed = f"{figure:.2f} s" if case.is_in_seconds else f"{figure:,.0f} tokens/s"
    return f"{speed}, {result.peak_mib:,.0f} MiB"


def compare(case: Case, ours: Result, theirs: Result) -> list[str]:
    if ours.work != theirs.work:
        print(f"{case.title}: ckpt gave {ours.work}, but fairseq {theirs.work}", file=sys.stderr)
        return ["not the same work", ""]
    speed = statistics.median(ours.figures) / statistics.median(theirs.figures)
    speed = 1 / speed if case.is_in_seconds else speed
    memory = ours.peak_mib / theirs.peak_mib
    return [
        judged(f"{speed:.2f}x", speed >= case.faster_by),
        judged(f"{memory:.2f}x", not case.memory_share or memory <= case.memory_share),
    ]


def row_of(case: Case, results: dict[str, Result]) -> list[str]:
    ours, theirs = (results.get(program) for program in PROGRAMS)
    return [
        case.title,
        describe(case, ours),
        describe(case, theirs),
        *(compare(case, ours, theirs) if ours and theirs else ["", ""]),
        f"{case.faster_by}x" + (f" in {case.memory_share}x" if case.memory_share else ""),
        "not measured" if not ours or ours.product_share is None else f"{ours.product_share:.0%}",
    ]


def run(work: Path, *flags: str) -> None:
    parser = case_parser("speed", __doc__, CASES)
    add_choice_of_program(parser)
    parser.add_argument("--updates", type=int, help="how many to time, after the warm-up")
    parser.add_argument("--repeats", type=int, help="how often each program runs a case")
    parser.add_argument(
        "--checkpoint", type=lambda name: Path(name).resolve(), help="the Multi30k recipe's, if you have one"
    )
    options = parser.parse_args(flags)
    build("ckpt_cli", "ckpt_train")
    folder = work.resolve() / "speed"
    folder.mkdir(exist_ok=True)

    rows = []
    for name in options.cases:
        try:
            rows.append(row_of(CASES[name], CASES[name].measure(Job(name, folder, options))))
            print(" | ".join(rows[-1]), file=sys.stderr)
        except workloads.Unavailable as cause:
            print(f"Skipped {name}: {cause}.")
    print_table(["Work", *PROGRAMS, "Faster by", "Memory", "Target", "ckpt's time in products"], rows)
