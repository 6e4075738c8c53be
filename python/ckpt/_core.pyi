from collections.abc import Callable
from typing import Any

version: str

class View:
    @property
    def nbytes(self) -> int: ...
    @property
    def dtype(self) -> str: ...
    @property
    def shape(self) -> tuple[int, ...]: ...
    def array(self) -> Any:
        """Reads the values into an object that speaks DLPack and the buffer protocol."""

    def bits(self) -> View: ...
    def cast(self, dtype: str, /) -> View: ...
    def copy(self) -> View: ...

def load(path: bytes, plain: bool, convert: Callable[[Any], Any] | None) -> tuple[Any, list[str]]:
    """The checkpoint, and its warnings."""
