"""What `cmake --install` leaves is whole: programs, libraries, man pages and completions."""

import re
import shutil
import subprocess

import pytest
from outside_project import ROOT, check_sample, succeed

CMAKE = (ROOT / "dev", "run", "cmake")


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    succeed(*CMAKE, "--install", ROOT / "build", "--prefix", folder)
    yield folder
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def helps(prefix):
    commands = re.findall(r"^  (\S+)  ", succeed(prefix / "bin/ckpt", "--help"), re.MULTILINE)
    assert {"inspect", "shrink", "gui", "train", "generate"} <= set(commands)
    return {command: succeed(prefix / "bin/ckpt", command, "--help", env={}) for command in commands}


def test_every_program_runs_and_has_one_version(prefix):
    versions = {succeed(program, "--version", env={}).split()[-1] for program in (prefix / "bin").iterdir()}
    assert len(versions) == 1 and re.fullmatch(r"\d+\.\d+\.\d+", versions.pop())


def test_the_sample_project_builds_against_it(prefix, tmp_path):
    check_sample(tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}", cmake=CMAKE)


def test_so_does_the_one_that_trains_and_translates(prefix, tmp_path):
    shutil.copytree(ROOT / "samples/trainer", tmp_path, dirs_exist_ok=True)
    include = next(prefix.glob("include/*"))
    with (tmp_path / "learner.cpp").open("a") as source:
        source.writelines(f"#include <{path.relative_to(include)}>\n" for path in include.rglob("*.h"))
    succeed(*CMAKE, "-S", tmp_path, "-B", tmp_path / "build", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}")
    succeed(*CMAKE, "--build", tmp_path / "build")

    for side, words in (("en", ["one", "two", "three"]), ("de", ["eins", "zwei", "drei"])):
        (tmp_path / f"text.{side}").write_text("".join(f"{word}\n" for word in words) * 200)
    texts = ["-s", "en", "-t", "de", "--trainpref", "text", "--validpref", "text"]
    succeed(prefix / "libexec/ckpt/fairseq/fairseq-preprocess", *texts, cwd=tmp_path)
    learner = (tmp_path / "build/learner", "data-bin", "run")
    assert succeed(*learner, cwd=tmp_path, input="three\none\n") == "drei\neins\n"


def test_each_command_has_a_man_page_with_every_flag(prefix, helps):
    for command, text in helps.items():
        page = (prefix / f"share/man/man1/ckpt-{command}.1").read_text().replace("\\-", "-")
        assert set(re.findall(r"--[\w-]+", text)) <= set(re.findall(r"--[\w-]+", page)), command


@pytest.mark.skipif(not shutil.which("groff"), reason="groff is not installed")
def test_the_man_pages_are_sound_roff(prefix):
    for page in prefix.glob("share/man/man1/*"):
        result = subprocess.run(
            ["groff", "-man", "-Tutf8", "-P-cbou", "-ww", page], capture_output=True, text=True
        )
        assert "SYNOPSIS" in result.stdout and not result.stderr, page


COMPLETIONS = [
    ("ckpt shr", "shrink"),
    ("ckpt shrink a.pt --keep-o", "--keep-optimizer"),
    ("ckpt cast --dtype b", "bf16"),
    ("ckpt train --label-sm", "--label-smoothing"),
    ("ckpt train --lr-scheduler inv", "inverse_sqrt"),
    ("ckpt gui --scr", "--screenshot"),
]


@pytest.mark.parametrize(("typed", "completed"), COMPLETIONS)
def test_bash_completes(prefix, typed, completed):
    script = 'source "$0"; COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)); _ckpt; echo "${COMPREPLY[@]}"'
    assert succeed(
        "bash", "-c", script, prefix / "share/bash-completion/completions/ckpt", *typed.split()
    ).split() == [completed]


@pytest.mark.skipif(not shutil.which("zsh"), reason="zsh is not installed")
def test_zsh_completes(prefix, tmp_path):
    """Types each line into a real shell, with a tab, where `ckpt` only records its arguments."""
    script = """zmodload zsh/zpty
        zpty shell zsh -f
        zpty -w shell "fpath=($0 \\$fpath); autoload compinit; compinit -u -D"
        zpty -w shell "ckpt() { print -r -- \\$@[-1] >>typed }"
        for line in "$@"; do zpty -w shell "$line"$'\\t'; done
        zpty -w shell exit
        zpty -r shell >/dev/null"""
    lines = [typed for typed, _ in COMPLETIONS]
    succeed("zsh", "-fc", script, prefix / "share/zsh/site-functions", *lines, cwd=tmp_path, timeout=600)
    assert (tmp_path / "typed").read_text().split() == [completed for _, completed in COMPLETIONS]
