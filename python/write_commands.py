"""write_commands.py CKPT OUT: write ckpt/_commands.py, with a typed function for each toolkit command.

Like the man pages, it is made from the program's --help, so a new command or flag needs no code here.
"""

import keyword
import re
import subprocess
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

PROLOGUE = '''"""The toolkit's commands. The build writes this file from their --help."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal

from . import _program
from ._program import AnyPath
from ._report import Report
'''

# By the word that stands for a flag's value in the help. One that is not here takes any text or number.
TYPES = {
    r"OUT|FILE|PATH|FOLDER|TARGET|ADAPTER": "AnyPath",
    r"N|STEPS|LEVEL": "int",
    r"X": "float",
    r"SIZE": "str | int",
    r"GLOB|PREFIX|NAME": "str | Iterable[str]",
    r"\w+=\w+": "str | Iterable[str] | Mapping[str, Any]",
    r".*LIST|\w,\w\.\.\.": "str | Iterable[float | str] | Mapping[str, Iterable[int]]",
}


@dataclass
class Flag:
    spelling: str
    argument: str
    help: str

    @property
    def name(self) -> str:
        name = self.spelling.removeprefix("--").replace("-", "_")
        return name + "_" if keyword.iskeyword(name) else name

    @property
    def type(self) -> str:
        if "|" in self.argument or self.argument.islower():
            choice = f"Literal{self.argument.split('|')}"
            return f"{choice} | Iterable[{choice}]" if "commas" in self.help else choice
        known = (kind for pattern, kind in TYPES.items() if re.fullmatch(pattern, self.argument))
        return next(known, "AnyPath | float | Iterable[str]")

    @property
    def parameter(self) -> str:
        if not self.argument:
            return f"{self.name}: bool = False"
        return f"{self.name}: {self.type}" + ("" if self.help.endswith("(required)") else " | None = None")


def help_of(*words: str) -> str:
    return subprocess.run([*words, "--help"], check=True, stdout=subprocess.PIPE, text=True).stdout


def flags_in(page: str) -> list[Flag]:
    rows = re.findall(r"^  (?:-\w, )?(--[\w-]+)(?: (\S+(?: \S+)*))?\s{2,}(.+)", page, re.MULTILINE)
    return [Flag(*row) for row in rows if row[0] != "--json"]


def dict_of(flags: Iterable[Flag]) -> str:
    return "{" + ", ".join(f"{flag.spelling!r}: {flag.name}" for flag in flags) + "}"


def function_for(command: str, page: str) -> str:
    (usage,) = re.findall(rf"^usage: ckpt {command} (.+) \[FLAGS\]$", page, re.MULTILINE)
    flags = flags_in(page)
    parameters = [flag.parameter for flag in flags if flag.name != "output"]
    output = [flag.parameter for flag in flags if flag.name == "output"]
    if re.fullmatch(r"[A-Z ]+", usage):
        paths = [f"{word.lower()}_path" for word in usage.split()] if " " in usage else ["path"]
        leading = [*(f"{path}: AnyPath" for path in paths), *output, *["*"] * bool(parameters)]
        operands = f"[{', '.join(paths)}]"
    else:
        leading, operands = ["*paths: AnyPath | Iterable[AnyPath]", *output], "paths"

    summary = [page.splitlines()[0], "", f"Paths: {usage}", *(f"{flag.name}: {flag.help}" for flag in flags)]
    docstring = "\n    ".join(summary).replace("\\", "\\\\").replace('"', '\\"')
    return "\n".join(
        [
            f"def {command.replace('-', '_')}(",
            *(f"    {parameter}," for parameter in (*leading, *parameters)),
            ") -> Report:",
            f'    """{docstring}\n    """',
            f"    return _program.run(\n        {command!r},\n        {operands},",
            f"        {dict_of(flag for flag in flags if not flag.argument)},",
            f"        {dict_of(flag for flag in flags if flag.argument)},",
            "    )\n",
        ]
    )


def main() -> None:
    program, out = sys.argv[1:]
    own_commands = help_of(program).partition("\nHanded to")[0]
    commands = re.findall(r"^  ([a-z-]+)\s", own_commands, re.MULTILINE)
    exports = f"__all__ = {[command.replace('-', '_') for command in commands]}\n"
    functions = [function_for(command, help_of(program, command)) for command in commands]
    Path(out).write_text("\n\n".join([PROLOGUE, exports, *functions]))


if __name__ == "__main__":
    main()
