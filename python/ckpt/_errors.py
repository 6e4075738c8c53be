from typing import Any

from ._text import printable


class Error(Exception):
    """A failure, with its cause in `message`, the next step in `hint` and the file in `path`.

    `report` is all that a command printed, such as `fit`'s misfits or what `clean` did remove.
    """

    def __init__(
        self,
        message: str,
        hint: str | None = None,
        path: str | None = None,
        report: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(message, hint, path)
        self.message, self.hint, self.path, self.report = message, hint, path, report

    def __str__(self) -> str:
        path, hint = f"{self.path}: " if self.path else "", f"; {self.hint}" if self.hint else ""
        return printable(path + self.message + hint)


class CheckpointWarning(UserWarning):
    """What the `ckpt` program prints as a warning."""
