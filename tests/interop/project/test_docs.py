"""The manual's commands run, and the flags and pages that it names exist.

A page opts in with a block that opens as ```console tested. Each `$ ` line of it must succeed, and print
the lines below it in their order; `...` skips ahead. A page's blocks share a folder that holds samples/.
tests/interop/train/test_manual.py runs the trainer's pages.
"""

import functools
import os
import re
import shutil
import subprocess

import pytest
from outside_project import ROOT, succeed

BIN = ROOT / "build/bin"
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("samples/**/*.md"))]


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: str(page.relative_to(ROOT)))


def sessions(page, opening):
    """Each command of the page's blocks, with the lines that it is shown to print."""
    for block in re.findall(rf"^```{opening}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL):
        for step in re.split(r"^\$ ", block.replace("\\\n", ""), flags=re.MULTILINE)[1:]:
            command, *shown = step.splitlines()
            yield command, [line for line in shown if line and line != "..."]


def printed_by(command, folder):
    environment = os.environ | {"PATH": f"{BIN}:{os.environ['PATH']}", "OMP_NUM_THREADS": "1"}
    result = subprocess.run(
        ["bash", "-c", command],
        cwd=folder,
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert result.returncode in ((0, 1) if command.startswith(("ckpt diff", "ckpt verify")) else (0,)), (
        result.stdout
    )
    return result.stdout


@each([page for page in PAGES if "```console tested" in page.read_text()])
def test_commands_print_what_the_page_shows(page, tmp_path):
    shutil.copytree(ROOT / "samples", tmp_path / "samples")
    for command, shown in sessions(page, "console tested"):
        printed = printed_by(command, tmp_path)
        rest = iter(printed.splitlines())
        for line in shown:
            assert line in rest, f"$ {command}\n{printed}"


def test_the_readmes_commands_run_on_the_samples(tmp_path):
    """The files that it shows are far too large to keep, so the samples stand in for them."""
    steps = [
        command
        for command, _ in sessions(ROOT / "README.md", "console")
        if re.match(r"ckpt (?!train|gui|generate|preprocess|validate|eval-lm|predict)", command)
    ]
    assert steps
    for number, command in enumerate(steps):
        folder = tmp_path / str(number)
        folder.mkdir()
        for name, sample in zip(
            re.findall(r"\S+\.pt", command.split(" -o ")[0])[::-1], ("finetuned", "pretrained"), strict=False
        ):
            shutil.copy(ROOT / f"samples/{sample}.pt", folder / name)
        printed_by(command, folder)


@functools.cache
def flags_of(command):
    return set(re.findall(r"--[\w-]+", succeed(BIN / "ckpt", command, "--help"))) | {"--help"}


@each(PAGES)
def test_the_commands_flags_and_links_on_a_page_exist(page):
    text = page.read_text().replace("\\\n", "")
    for command, arguments in re.findall(
        r"(?:^|\$ |`)ckpt ([a-z][a-z-]+)\b([^`\n]*--[^`\n]*)", text, re.MULTILINE
    ):
        if not arguments.rstrip().endswith((".", ",")):  # a sentence that starts with the project's name
            assert set(re.findall(r"(?<![\w-])--[\w-]+", arguments.split(" | ")[0])) <= flags_of(command), (
                command
            )
    for command in re.findall(r"\./dev ([a-z]+)", text):
        assert re.search(rf"^  {command}\b", succeed(ROOT / "dev", "--help"), re.MULTILINE), command
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            ]
