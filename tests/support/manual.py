"""Runs the commands of the manual as they are written.

Every `sh` and `console` block runs, a page's in one shell, in a folder that holds samples/. A command must
exit with 0, unless it ends in `# exits with N`. In a `console` block it must also print the lines below it,
in their order; `...` stands for those left out. A block that cannot run here opens as ```sh needs=WHAT.
"""

import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import httpx
import huggingface_hub
import pytest

ROOT = Path(__file__).resolve().parents[2]
BIN = Path(os.environ.get("CKPT_BIN", ROOT / "build/bin"))
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("samples/**/*.md"))]
# These go on from each other, in this order.
TRAINER_PAGES = [
    ROOT / f"docs/{name}.md" for name in ("training", "training-data", "models", "scale", "fairseq")
]
NEEDS = {"build", "install", "cluster", "gpu", "bucket"}
NO_COMMANDS = {"text", "cpp", "cmake", "python", "json"}


@dataclass
class Step:
    command: str
    shown: list[str]

    @property
    def status(self):
        said = re.search(r"# exits with (\d+)", self.command)
        return int(said[1]) if said else 0


def blocks_of(text):
    """(language, what it needs or None, lines)"""
    for indent, opening, body in re.findall(r"^( *)```(.*?)\n(.*?)^\1```$", text, re.MULTILINE | re.DOTALL):
        language, _, needs = opening.partition(" needs=")
        assert language in {"sh", "console", *NO_COMMANDS}, f"a block opens with ```{opening}:\n{body}"
        assert not needs or needs in NEEDS, f"a block needs {needs}, which is none of {NEEDS}"
        yield language, needs or None, re.sub(f"(?m)^{indent}", "", body).replace("\\\n", "")


def steps_of(text, needs=None):
    for language, needed, body in blocks_of(text):
        if needed == needs and language == "sh":
            yield from (Step(line, []) for line in body.splitlines() if line and not line.startswith("#"))
        elif needed == needs and language == "console":
            assert body.startswith("$ "), f"output without a command:\n{body}"
            for step in re.split(r"^\$ ", body, flags=re.MULTILINE)[1:]:
                command, *shown = step.splitlines()
                yield Step(command, [line for line in shown if line not in ("", "...")])


def run(steps, folder):
    shutil.copytree(ROOT / "samples", folder / "samples", dirs_exist_ok=True)
    script = "set -o pipefail\n" + "".join(
        f"{{ {step.command}\n}} 2>&1\n"
        f"status=$?; printf '\\0%d\\0' $status; ((status == {step.status})) || exit\n"
        for step in steps
    )
    path = f"{BIN}:{Path(sys.executable).parent}:{os.environ['PATH']}"
    result = subprocess.run(
        ["bash", "-c", script],
        cwd=folder,
        env=os.environ | {"PATH": path, "OMP_NUM_THREADS": "1"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    fields = result.stdout.split("\0")
    for step, printed, status in zip(steps, fields[::2], fields[1::2], strict=False):
        assert int(status) == step.status, f"$ {step.command}\n{printed}exited with {status}"
        rest = iter(printed.splitlines())
        for line in step.shown:
            assert line in rest, f"$ {step.command}\n{printed}did not print: {line}"
    assert len(fields) == 2 * len(steps) + 1, f"the shell ended early: {result.stderr}"


def run_pages(pages, folder):
    """If the Hub cannot be reached, runs the commands before its first model, and skips the rest."""
    steps = [step for page in pages for step in steps_of(page.read_text())]
    for index, step in enumerate(steps):
        if model := re.search(r"(?:hf://|hf download --quiet )([\w.-]+/[\w.-]+)", step.command):
            try:
                huggingface_hub.model_info(model[1])
            except (OSError, httpx.HTTPError) as error:
                run(steps[:index], folder)
                pytest.skip(f"{model[1]} cannot be reached: {error}")
    run(steps, folder)
