"""Runs a command in the `ckpt` program.

Its own process keeps the program's signal handlers and limits out of the caller's, and lets any number of
threads run commands at once.
"""

import json
import os
import subprocess
import warnings
from collections.abc import Iterable, Iterator, Mapping
from numbers import Integral, Number, Real
from typing import Any

from ._errors import CheckpointWarning, Error
from ._report import Report

AnyPath = str | bytes | os.PathLike[str] | os.PathLike[bytes]
_PROGRAM = os.path.join(os.path.dirname(__file__), "bin", "ckpt")

_ERROR, _WARNING = "ckpt: ", "ckpt: warning: "


def run(
    command: str, paths: Iterable[Any], switches: Mapping[str, bool], options: Mapping[str, Any]
) -> Report:
    words = [flag for flag, is_on in switches.items() if is_on]
    words += [
        word for flag, value in options.items() if value is not None for word in _words_for(flag, value)
    ]
    operands = [_operand(path) for given in paths for path in (given if _is_list(given) else [given])]
    status, printed, remarks = _run_to_end([_PROGRAM, command, "--json", *words, "--", *operands])

    failures = []
    for line in remarks.splitlines():
        if line.startswith(_WARNING):
            warnings.warn(line.removeprefix(_WARNING), CheckpointWarning, stacklevel=3)
        else:
            failures.append(line.removeprefix(_ERROR))
    try:
        report = Report(json.loads(printed))
    except ValueError:
        report = None
    if report is not None and status in (0, 1):  # 1 is a difference or a fault, which the report shows
        return report
    if report is not None and (error := report.get("error")):
        raise Error(error["message"], error["hint"], error["path"], report)
    ending = f"was ended by signal {-status}" if status < 0 else f"ended with status {status}"
    raise Error("; ".join(failures) or f"ckpt {command} {ending}", report=report)


def _run_to_end(words: list[str]) -> tuple[int, bytes, str]:
    pipe = subprocess.PIPE
    with subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe) as process:
        try:
            printed, remarks = process.communicate()
        except BaseException:
            # Not SIGINT: the terminal may have sent one already, and a second would cut the clean-up short.
            process.terminate()
            process.communicate()
            raise
    return process.returncode, printed, remarks.decode(errors="backslashreplace")


def _operand(path: AnyPath) -> str:
    """The program's parser would take `[a,b]` for a list."""
    name = os.fsdecode(path)
    return "./" + name if name.startswith("[") else name


def _words_for(flag: str, value: Any) -> Iterator[str]:
    for text in _texts_for(flag, value):
        # Joined to its flag, a value may start with a dash. An empty one would take the next word.
        yield from [f"{flag}={text}"] if text else [flag, ""]


def _texts_for(flag: str, value: Any) -> list[str]:
    """One for each time that the flag is given."""
    if isinstance(value, Mapping):
        return [
            f"{key}={repr(_plain(item)) if flag == '--set' else _text_of(item)}"
            for key, item in value.items()
        ]
    if not _is_list(value):
        return [_text_of(value)]
    items = list(value)
    if not items:  # left out, a filter would select everything
        raise Error(f"{flag} is given an empty list", "leave it out, or give None")
    return (
        [_text_of(items)] if all(isinstance(item, Number) for item in items) else list(map(_text_of, items))
    )


def _plain(value: Any) -> Any:
    """The same value in Python's own types, whose `repr` is a literal."""
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, str | os.PathLike):
        return "".join(os.fsdecode(value))
    if isinstance(value, Real):
        return int(value) if isinstance(value, Integral) else float(value)
    if isinstance(value, Mapping):
        return {_plain(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(_plain, value))
    raise TypeError(f"a setting cannot be a {type(value).__name__}; give text, numbers, lists and dicts")


def _text_of(value: Any) -> str:
    if _is_list(value):
        return ",".join(map(_text_of, value))
    return str(value) if isinstance(value, Number) and not isinstance(value, bool) else os.fsdecode(value)


def _is_list(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes | os.PathLike)
