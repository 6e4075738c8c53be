"""The manual's commands run, and the flags and pages that it names exist.

tests/support/manual.py has the rules, and tests/interop/train/test_manual.py runs the trainer's pages.
"""

import functools
import re
import subprocess

import pytest
from manual import BIN, PAGES, ROOT, TRAINER_PAGES, run, run_pages, steps_of
from outside_project import succeed

UNLISTED = {"--help", "--version"}


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: str(page.relative_to(ROOT)))


@each([page for page in PAGES if page not in TRAINER_PAGES])
def test_the_commands_run_and_print_what_the_page_shows(page, tmp_path):
    run_pages([page], tmp_path)


@pytest.mark.parametrize(
    ("block", "cause"),
    [
        ("sh\nckpt verify samples/demo.sh\ntrue", "exited with 2"),
        ("sh\nhead -c 500000 samples/finetuned.pt > cut.pt\nckpt verify cut.pt", "exited with 1"),
        ("sh\nckpt diff samples/pretrained.pt samples/finetuned.pt | cat", "exited with 1"),
        ("sh\nckpt verify samples/finetuned.pt  # exits with 1", "exited with 0"),
        ("console\n$ ckpt verify samples/finetuned.pt\nsomething else", "did not print"),
        ("sh\nexit 0\nfalse", "ended early"),
        ("bash\nfalse", "opens with"),
        ("sh needs=time\nfalse", "none of"),
    ],
)
def test_a_wrong_page_fails(block, cause, tmp_path):
    with pytest.raises(AssertionError, match=cause):
        run(list(steps_of(f"```{block}\n```\n")), tmp_path)


def flags_in(text):
    return set(re.findall(r"(?<![\w-])--[a-z][\w-]*\w(?![\w-])", text))


@functools.cache
def flags_by_command():
    commands = re.findall(r"^  ([a-z-]+)", succeed(BIN / "ckpt", "--help"), re.MULTILINE)
    return {command: flags_in(succeed(BIN / "ckpt", command, "--help")) for command in commands}


@each(PAGES)
def test_the_commands_and_flags_in_the_text_exist(page):
    flags = flags_by_command()
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    for span in re.findall(r"`([^`]+)`", prose):
        if named := re.match(r"ckpt ([a-z][a-z-]+)|(?!ckpt )([a-z][a-z-]+) .*--", span):
            command = named[1] or named[2]
            assert command in flags or not span.startswith("ckpt "), span
            assert command not in flags or flags_in(span) <= flags[command] | UNLISTED, span
        elif span.startswith("--") and page.name not in ("architecture.md", "performance.md", "gpus.md"):
            assert flags_in(span) <= UNLISTED.union(*flags.values()), span
    for command in re.findall(r"\./dev ([a-z]+)", page.read_text()):
        assert re.search(rf"^  {command}\b", succeed(ROOT / "dev", "--help"), re.MULTILINE), command


@each([*PAGES, ROOT / "CHANGELOG.md"])
def test_the_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            ]


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in readme] == []


def test_the_pages_that_the_code_cites_exist():
    grep = [
        "grep",
        "-rIohE",
        r"docs/[a-z-]+\.md",
        "--exclude-dir=build",
        "--exclude-dir=.?*",
        "--exclude-dir=tests",
    ]
    cited = subprocess.check_output(grep, cwd=ROOT, text=True).split()
    assert {page for page in cited if not (ROOT / page).exists()} == set()
