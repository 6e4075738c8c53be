"""write_commands.py CKPT OUT: write ckpt/_commands.py, with a typed function for each toolkit command.

Like the man pages, it is made from what the program declares, so a new command or flag needs no code here.
"""

import json
import keyword
import os
import re
import subprocess
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

PROLOGUE = '''"""The toolkit's commands. The build writes this file from their declarations."""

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
    is_required: bool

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
        return f"{self.name}: {self.type}" + ("" if self.is_required else " | None = None")


def help_of(*words: str) -> Any:
    """A HelpPage of ckpt/help_page.h."""
    environment = os.environ | {"CKPT_HELP_AS_JSON": "1"}
    return json.loads(subprocess.check_output([*words, "--help"], env=environment))


def flags_in(page: Any) -> list[Flag]:
    return [
        Flag(entry["names"][-1], entry["argument"], entry["help"], entry["is_required"])
        for section in page["sections"]
        for entry in section["entries"]
        if entry["names"] != ["--json"]
    ]


def dict_of(flags: Iterable[Flag]) -> str:
    return "{" + ", ".join(f"{flag.spelling!r}: {flag.name}" for flag in flags) + "}"


def function_for(page: Any) -> str:
    command, usage = page["command"], page["operands"]
    flags = flags_in(page)
    parameters = [flag.parameter for flag in flags if flag.name != "output"]
    output = [flag.parameter for flag in flags if flag.name == "output"]
    if re.fullmatch(r"[A-Z ]+", usage):
        paths = [f"{word.lower()}_path" for word in usage.split()] if " " in usage else ["path"]
        leading = [*(f"{path}: AnyPath" for path in paths), *output, *["*"] * bool(parameters)]
        operands = f"[{', '.join(paths)}]"
    else:
        leading, operands = ["*paths: AnyPath | Iterable[AnyPath]", *output], "paths"

    summary = [page["purpose"] + ".", "", f"Paths: {usage}", *(f"{flag.name}: {flag.help}" for flag in flags)]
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
    *own_sections, _handed_over = help_of(program)["sections"]
    commands = [entry["names"][0] for section in own_sections for entry in section["entries"]]
    exports = f"__all__ = {[command.replace('-', '_') for command in commands]}\n"
    functions = [function_for(help_of(program, command)) for command in commands]
    Path(out).write_text("\n\n".join([PROLOGUE, exports, *functions]))


if __name__ == "__main__":
    main()
