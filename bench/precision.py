"""Search in fp32 and int8 beside CTranslate2, and training in bf16 beside fp32, on the Multi30k recipe."""

import gzip
import itertools
import os
import re
import statistics
import subprocess
import sys
from pathlib import Path
from unittest import mock

import workloads
from measure import HERE, build, print_table
from trainers import case_parser, judged, launch, train_command

ROUNDS = 3
# A few hypotheses never end, and the two programs' own limits differ.
MAX_LENGTH = 60
#: For each type, ckpt's flags and how much faster it should be.
SEARCHES = {"float32": ("", 1.25), "int8": ("--quantize int8", 1.5)}


def search_by_ckpt(folder: Path, flags: str) -> tuple[float, float]:
    """Tokens a second, and BLEU."""
    command = f"generate multi30k --path translator.pt --beam 5 --max-len-b {MAX_LENGTH} --quiet {flags}"
    text = launch("ckpt", command, folder).text
    (rate,) = re.findall(r"([\d.]+) tokens a second", text)
    (bleu,) = re.findall(r"BLEU4 = ([\d.]+)", text)
    return float(rate), float(bleu)


def search_by_peer(folder: Path, compute_type: str, setting: tuple[int, int, int]) -> float:
    command = [sys.executable, str(HERE / "ctranslate2_peer.py"), "exported", "test.en", compute_type]
    return float(subprocess.check_output([*command, *map(str, [*setting, MAX_LENGTH])], cwd=folder))


def search(folder: Path) -> None:
    workloads.multi30k_data(folder)
    workloads.trained_translator(folder)
    launch("ckpt", "convert translator.pt --to ctranslate2 -o exported --force", folder)
    (folder / "test.en").write_bytes(
        gzip.decompress((workloads.corpus("multi30k") / "test.en.gz").read_bytes())
    )
    cores = len(os.sched_getaffinity(0))
    settings = [(*split, batch) for split, batch in itertools.product([(cores, 1), (1, cores)], [16, 32, 64])]
    rows = []
    for kind, (flags, target) in SEARCHES.items():
        rates = {setting: search_by_peer(folder, kind, setting) for setting in settings}
        best = max(rates, key=rates.__getitem__)
        turns = [(*search_by_ckpt(folder, flags), search_by_peer(folder, kind, best)) for _ in range(ROUNDS)]
        ours, bleu, theirs = map(statistics.median, zip(*turns, strict=True))
        rows.append(
            [
                kind,
                f"{ours:,.0f} tokens/s",
                f"{bleu:.2f}",
                f"{theirs:,.0f} tokens/s",
                "{} x {} threads, batches of {}".format(*best),
                judged(f"{ours / theirs:.2f}x", ours / theirs >= target),
            ]
        )
    print_table(["Beam 5", "ckpt", "Its BLEU", "CTranslate2", "Its best setting", "Faster by"], rows)


def training_rate(folder: Path, flags: str) -> list[float]:
    """The tokens a second of 20 updates, after a warm-up."""
    command = train_command(f"{workloads.multi30k(folder)} --no-save --disable-validation {flags}", 23)
    updates = launch("ckpt", command, folder).updates[2:]
    return [
        late.metrics["wpb"] / (late.seconds - early.seconds) for early, late in itertools.pairwise(updates)
    ]


def validation_loss(folder: Path, flags: str) -> float:
    model = workloads.trained_translator(folder, flags)
    text = launch(
        "ckpt", f"validate multi30k --path {model.name} --max-tokens 2048 --log-format json", folder
    ).text
    return float(re.findall(r'"loss":([\d.]+)', text)[-1])


def training(folder: Path) -> None:
    flags = {"fp32": "", "bf16": "--bf16"}
    rows = []
    avx2 = {"ATEN_CPU_CAPABILITY": "avx2", "MKL_ENABLE_INSTRUCTIONS": "AVX2"}
    for label, variables, target in (("as it is", {}, 1.5), ("kept to AVX2", avx2, 0.9)):
        rates: dict[str, list[float]] = {kind: [] for kind in flags}
        with mock.patch.dict(os.environ, variables):
            for _, kind in itertools.product(range(2), flags):
                rates[kind] += training_rate(folder, flags[kind])
        fp32, bf16 = (statistics.median(rates[kind]) for kind in flags)
        wanted = target if "avx512_bf16" in Path("/proc/cpuinfo").read_text() else 0.9
        rows.append(
            [label, f"{fp32:,.0f}", f"{bf16:,.0f}", judged(f"{bf16 / fp32:.2f}x", bf16 / fp32 >= wanted)]
        )
    print_table(["Tokens a second, with the processor", "fp32", "--bf16", "Ratio"], rows)


def quality(folder: Path) -> None:
    losses = [f"{validation_loss(folder, flags):.3f}" for flags in ("", "--bf16")]
    print_table(["", "fp32", "--bf16"], [["Validation loss after 3 epochs", *losses]])


def run(work: Path, *flags: str) -> None:
    cases = {"search": search, "training": training, "quality": quality}
    options = case_parser("precision", __doc__, cases).parse_args(flags)
    build("ckpt_cli", "ckpt_train")
    folder = work.resolve() / "speed"
    folder.mkdir(exist_ok=True)
    for name in options.cases:
        try:
            cases[name](folder)
            print()
        except workloads.Unavailable as cause:
            print(f"Skipped {name}: {cause}.")
