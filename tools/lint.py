"""Run clang-format, clang-tidy, ruff and mypy, which `./dev lint` provides, and check types and layers.

clang-tidy is slow, so it takes a folder at a time, as the compiler does, and skips one that passed until its
files, the headers that they include or their flags change.
"""

import argparse
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build"


def project_files(paths: list[str], *suffixes: str) -> list[str]:
    command = ["git", "ls-files", "--cached", "--others", "--exclude-standard", "--", *paths]
    names = subprocess.run(command, cwd=ROOT, check=True, capture_output=True, text=True).stdout.splitlines()
    return sorted(name for name in set(names) if name.endswith(suffixes) and (ROOT / name).exists())


def passes(command: list[str], files: list[str]) -> bool:
    return not files or subprocess.run([*command, *files], cwd=ROOT, check=False).returncode == 0


@cache
def all_headers() -> list[str]:
    return project_files([], ".h")


@cache
def direct_includes(name: str) -> list[str]:
    wanted = re.findall(r'^#include "(.+)"', (ROOT / name).read_text(), re.MULTILINE)
    return [header for header in all_headers() for path in wanted if f"/{header}".endswith(f"/{path}")]


def fingerprint(sources: list[str], command: str) -> str:
    inputs, pending = {*sources, ".clang-tidy"}, list(sources)
    while pending:
        fresh = set(direct_includes(pending.pop())) - inputs
        inputs |= fresh
        pending += fresh
    digest = hashlib.sha256(command.replace(str(ROOT), "").encode())
    for path in sorted(inputs):
        digest.update(path.encode() + (ROOT / path).read_bytes())
    return digest.hexdigest()


def sources_in(unit: str) -> list[str]:
    """The files that one run of the compiler takes."""
    if not unit.endswith(".cxx"):
        return [unit]
    included = re.findall(r'^#include "(.+\.cpp)"', (ROOT / unit).read_text(), re.MULTILINE)
    return [os.path.relpath(ROOT / path, ROOT) for path in included]


def tidy_commands() -> dict[str, str]:
    """Write the compile commands without GCC's precompiled headers, which clang cannot read."""
    entries = json.loads((BUILD / "compile_commands.json").read_text())
    if (cuda := BUILD / "cuda" / "compile_commands.json").exists():
        entries += [entry for entry in json.loads(cuda.read_text()) if "train_nccl" in entry["output"]]
    for entry in entries:
        entry["command"] = re.sub(r"-Winvalid-pch|-include \S*cmake_pch\S*|-Werror\b", "", entry["command"])
        # Warnings are the compiler's business, and only conda's GCC knows its environment's headers.
        compiler = Path(entry["command"].split()[0])
        entry["command"] += f" -w -idirafter {compiler.parents[1]}/include"
    (BUILD / "tidy").mkdir(exist_ok=True)
    (BUILD / "tidy" / "compile_commands.json").write_text(json.dumps(entries))
    return {os.path.relpath(entry["file"], ROOT): entry["command"] for entry in entries}


def tidy(files: list[str], passed: Path) -> bool:
    commands = tidy_commands()
    passed.mkdir(parents=True, exist_ok=True)

    units = {unit: sources for unit in commands if set(sources := sources_in(unit)) & set(files)}

    def check(name: str) -> bool:
        stamp = passed / fingerprint(units[name], commands[name])
        if stamp.exists():
            return True
        command = ["clang-tidy", "--quiet", "-p", str(BUILD / "tidy"), name]
        result = subprocess.run(command, cwd=ROOT, check=False, capture_output=True, text=True)
        if result.returncode == 0:
            stamp.touch()
        else:
            print(shlex.join(command), result.stdout, result.stderr, sep="\n", flush=True)
        return result.returncode == 0

    for name in sorted(set(files).difference(*units.values())):
        print(f"clang-tidy skips {name}, which this build does not compile")
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return all(list(pool.map(check, units)))


def types_are_unique() -> bool:
    """Of two types of one name, the linker keeps the constructors of either, and says nothing."""
    homes = defaultdict(list)
    for header in all_headers():
        text = (ROOT / header).read_text()
        for part in re.split(r"^namespace ", text, flags=re.MULTILINE)[1:]:
            for name in re.findall(r"^(?:struct|class) (\w+) [^;\n]*\{", part, re.MULTILINE):
                homes[f"{part.split()[0]}::{name}"].append(header)
    clashes = {name: headers for name, headers in homes.items() if len(set(headers)) > 1}
    for name, headers in clashes.items():
        print(f"{name} is defined in {' and '.join(headers)}")
    return not clashes


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cache", type=Path, required=True, help="where to remember the files that passed")
    parser.add_argument("--fix", action="store_true", help="reformat, and apply ruff's fixes")
    parser.add_argument("paths", nargs="*", help="files or folders (default: all)")
    args = parser.parse_args()

    python = project_files(args.paths, ".py", ".pyi")
    ruff = str(Path(sys.executable).with_name("ruff"))
    results = {
        "clang-format": passes(
            ["clang-format", *(["-i"] if args.fix else ["--dry-run", "--Werror"])],
            project_files(args.paths, ".cpp", ".cu", ".h"),
        ),
        "ruff format": passes([ruff, "format", "--quiet", *([] if args.fix else ["--check"])], python),
        "ruff": passes([ruff, "check", "--quiet", *(["--fix"] if args.fix else [])], python),
        "mypy": passes(
            [sys.executable, "-m", "mypy"], [name for name in python if not name.startswith("tests/")]
        ),
        "type names": types_are_unique(),
        "layers": passes([sys.executable], ["tools/layers.py"]),
        "clang-tidy": tidy(project_files(args.paths, ".cpp"), args.cache),
    }
    for tool, clean in results.items():
        print(f"{tool}: {'clean' if clean else 'FAILED'}")
    return 0 if all(results.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
