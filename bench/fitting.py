"""What the memory options save, how close --dry-run comes, and whether memory holds still in a long run."""

import csv
import json
import random
import shutil
import sys
from collections.abc import Callable, Sequence
from itertools import accumulate
from pathlib import Path

from measure import build, print_table
from trainers import add_choice_of_program, case_parser, judged, launch, train_command
from workloads import preprocess, training_only

MIB = 1 << 20
MOST_ESTIMATE_ERROR = 0.2
MOST_SHARE_OF_FAIRSEQ = 0.25
MOST_GROWTH = 0.02

ADAM = "--optimizer adam --lr 1e-4"
RANKING = (
    "--task sentence_ranking --criterion sentence_ranking --num-classes 4 --init-token 0 --separator-token 2"
)
RECOMPUTING = "--checkpoint-activations --recompute-choices"
MEMORY_OPTIONS = ["", *RECOMPUTING.split(), RECOMPUTING]
# Weights, gradients and Adam's two moments.
STATE_BYTES_PER_PARAMETER = 16


def small(side: str) -> str:
    return f"--{side}-layers 2 --{side}-embed-dim 64 --{side}-ffn-embed-dim 256 --{side}-attention-heads 2"


FAMILIES = {
    "translation": f"pairs --arch transformer {small('encoder')} {small('decoder')} {ADAM} --max-tokens 400",
    "language_model": f"""lines --task language_modeling --sample-break-mode eos --arch transformer_lm_wiki103
        {small("decoder")} --adaptive-input-cutoff 200,600 --adaptive-softmax-cutoff 200,600
        --criterion adaptive_loss {ADAM} --max-tokens 400""",
    "roberta_masked": f"""lines --task masked_lm --criterion masked_lm --sample-break-mode eos
        --arch roberta_base {small("encoder")} {ADAM} --max-tokens 400""",
    "roberta_ranking": f"""choices {RANKING} {RECOMPUTING} --arch roberta_base {small("encoder")} {ADAM}
        --batch-size 2""",
    "fconv": """pairs --arch fconv_self_att_wp --encoder-embed-dim 32 --decoder-embed-dim 32
        --decoder-out-embed-dim 32 --encoder-layers '[(32, 3)]' --decoder-layers '[(32, 4)] * 2'
        --optimizer nag --lr 0.05 --clip-norm 0.1 --lr-scheduler reduce_lr_on_plateau --max-tokens 400""",
}


class Writer:
    """Makes up text whose words follow Zipf's law."""

    def __init__(self) -> None:
        self.random = random.Random(1)
        self.words = [f"w{rank}" for rank in range(1, 2000)]
        self.weights = list(accumulate(1 / rank for rank in range(1, 2000)))

    def line(self, length: int) -> str:
        return " ".join(self.random.choices(self.words, cum_weights=self.weights, k=length))

    def uneven_line(self) -> str:
        return self.line(min(1 + int(self.random.lognormvariate(3, 0.7)), 150))

    def write_choices(self, path: Path, rows: int, context: Callable[[], str]) -> None:
        with path.open("w", newline="") as file:
            csv.writer(file).writerows(
                [context(), *(self.line(self.random.randint(2, 12)) for _ in range(4)), row % 4]
                for row in range(rows)
            )


def preprocess_choices(folder: Path, name: str, flags: str) -> str:
    return preprocess(folder, name, f"--text-column 1 --option-columns 2-5 --label-column 6 {flags}")


def plan_of(command: str, folder: Path) -> dict[str, float]:
    lines = launch("ckpt", f"{command} --dry-run", folder).text.splitlines()
    return json.loads(next(line for line in lines if line.startswith("{")))


def describe_estimate(plan: dict[str, float], peak_mib: float) -> str:
    estimate = plan["memory_bytes"] / MIB
    error = estimate / peak_mib - 1
    return judged(f"{estimate:,.0f} MiB, {error:+.0%}", abs(error) <= MOST_ESTIMATE_ERROR)


def measure_ranking(folder: Path, programs: Sequence[str]) -> None:
    """The second update is the first to run beside the optimizer's state."""
    writer = Writer()
    writer.write_choices(folder / "long.csv", 4, lambda: writer.line(600))
    data = preprocess_choices(folder, "long", f"{training_only('long.csv')} --padding-factor 50264")
    command = train_command(
        f"""{data} {RANKING} --arch roberta_base --max-positions 512 --shorten-method truncate --batch-size 1
        {ADAM} --no-save --disable-validation""",
        2,
    )
    state = plan_of(command, folder)["parameters"] * STATE_BYTES_PER_PARAMETER / MIB
    theirs = launch("fairseq", command, folder).peak_mib if "fairseq" in programs else None
    rows = [["fairseq", f"{theirs:,.0f} MiB", f"{theirs - state:,.0f} MiB", "", ""]] if theirs else []
    for options in MEMORY_OPTIONS if "ckpt" in programs else []:
        peak = launch("ckpt", f"{command} {options}", folder).peak_mib
        share = (peak - state) / (theirs - state) if theirs else None
        rows.append(
            [
                f"`{options}`" if options else "ckpt",
                f"{peak:,.0f} MiB",
                f"{peak - state:,.0f} MiB",
                judged(f"{share:.2f}", options != RECOMPUTING or share <= MOST_SHARE_OF_FAIRSEQ)
                if share
                else "",
                describe_estimate(plan_of(f"{command} {options}", folder), peak),
            ]
        )
        print(" | ".join(rows[-1]), file=sys.stderr)
    print(f"roberta-base ranks 4 choices of 512 tokens, with {state:,.0f} MiB of state.\n")
    print_table(["Run", "Peak", "Beyond the state", "Share of fairseq's", "`--dry-run`"], rows)
    print(f"\nThe target for both options together is a share of {MOST_SHARE_OF_FAIRSEQ}.\n", flush=True)


def write_uneven_data(folder: Path) -> None:
    """An epoch is about 700 updates, so validation and saving are part of the second and the last quarter."""
    writer = Writer()
    for split, lines, rows in (("train", 7000, 1400), ("valid", 100, 20)):
        for suffix in (".from", ".to", ""):
            (folder / f"{split}{suffix}").write_text("\n".join(writer.uneven_line() for _ in range(lines)))
        writer.write_choices(folder / f"{split}.csv", rows, writer.uneven_line)
    preprocess(folder, "pairs", "-s from -t to --trainpref train --validpref valid")
    preprocess(folder, "lines", "--only-source --trainpref train --validpref valid")
    preprocess_choices(folder, "choices", "--trainpref train.csv --validpref valid.csv")


def long_run(name: str, folder: Path, updates: int) -> list[str]:
    shutil.rmtree(folder / "checkpoints", ignore_errors=True)
    command = train_command(f"{FAMILIES[name]} --no-epoch-checkpoints", updates)
    plan = plan_of(command, folder)
    transcript = launch("ckpt", command, folder)
    resident = [update.metrics["resident_bytes"] / MIB for update in transcript.updates]
    shapes = {(update.metrics["bsz"], update.metrics["wpb"]) for update in transcript.updates}
    second, last = max(resident[updates // 4 : updates // 2]), max(resident[updates * 3 // 4 :])
    growth = last / second - 1
    return [
        name,
        f"{len(shapes):,}",
        f"{second:.1f} MiB",
        f"{last:.1f} MiB",
        judged(f"{growth:+.1%}", abs(growth) <= MOST_GROWTH),
        f"{transcript.peak_mib:.0f} MiB",
        describe_estimate(plan, transcript.peak_mib),
    ]


def run(work: Path, *flags: str) -> None:
    parser = case_parser("fitting", __doc__, ["options", *FAMILIES])
    add_choice_of_program(parser)
    parser.add_argument("--updates", type=int, default=2000, help="the length of each family's run")
    options = parser.parse_args(flags)
    build("ckpt_cli", "ckpt_train")
    folder = work.resolve() / "fitting"
    folder.mkdir(exist_ok=True)

    if "options" in options.cases:
        measure_ranking(folder, options.only)
    if "ckpt" in options.only and (families := [name for name in options.cases if name in FAMILIES]):
        write_uneven_data(folder)
        print(f"The highest resident memory in two quarters of {options.updates:,} updates.\n")
        print_table(
            ["Family", "Batch shapes", "Second quarter", "Last quarter", "Growth", "Peak", "`--dry-run`"],
            [long_run(name, folder, options.updates) for name in families],
        )
        print(f"\nTargets: growth within {MOST_GROWTH:.0%}, estimates within {MOST_ESTIMATE_ERROR:.0%}.")
