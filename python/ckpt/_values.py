"""What stands for a pickle's classes and instances."""

import copy
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from typing import Any, NoReturn

from ._text import printable


class _Inert:
    __slots__ = ()

    def __reduce_ex__(self, protocol: object) -> NoReturn:
        """Saved again, it would pass for the original until somebody loaded that."""
        raise TypeError(f"{self!r} cannot be pickled; load with plain=True, or use ckpt.edit on the file")


@dataclass(frozen=True, slots=True)
class Global(_Inert):
    """The name of a class, a function or a constant such as `torch.float16`. It is never imported."""

    module: str
    name: str

    def __str__(self) -> str:
        return f"{self.module}.{self.name}"

    def __deepcopy__(self, copies: object) -> "Global":
        return self


class Object(_Inert):
    """The inert record of a pickled instance.

    What it stored reads as `obj.name` or `obj["name"]`, and the latter also finds a dict subclass's entries.
    As in a named tuple, the record's own fields start with an underscore to keep out of the way: pickle would
    have called `_type(*_args, **_kwargs)`, added `_items` and `_entries`, and set `_state`.
    """

    __slots__ = ("_args", "_entries", "_items", "_kwargs", "_state", "_type")

    def __init__(self) -> None:
        self._type: Global | Object | None = None
        self._args: tuple[Any, ...] = ()
        self._kwargs: dict[str, Any] | None = None
        self._items: list[Any] = []
        self._entries: dict[Any, Any] = {}
        self._state: Any = None

    def __getattr__(self, name: str) -> Any:
        # A file must not answer for a protocol: NumPy would follow the pointer in `__array_interface__`.
        if not name.startswith("__") and name not in Object.__slots__:
            if name in (fields := _fields_of(self)):
                return fields[name]
            if name in ("get", "items", "keys", "values") and fields:
                return getattr(fields, name)
            raise AttributeError(f"{self!r} stored no {name!r}")
        raise AttributeError(name)

    def __getitem__(self, key: Any) -> Any:
        return self._items[key] if self._items and isinstance(key, int | slice) else _fields_of(self)[key]

    def __iter__(self) -> Any:
        members = self._items or _fields_of(self)
        if not members and (self._args or self._state is not None):
            raise TypeError(f"only its class could read {self!r}; what it stored is in ._args and ._state")
        return iter(members)

    def __copy__(self) -> "Object":
        twin = Object()
        for name in Object.__slots__:
            setattr(twin, name, getattr(self, name))
        return twin

    def __deepcopy__(self, copies: dict[int, Any]) -> "Object":
        twin = copies[id(self)] = Object()
        for name in Object.__slots__:
            setattr(twin, name, copy.deepcopy(getattr(self, name), copies))
        return twin

    def __dir__(self) -> Iterable[str]:
        return [*Object.__slots__, *(name for name in _fields_of(self) if isinstance(name, str))]

    def __repr__(self) -> str:
        names = [name[:40] for name in islice(_fields_of(self), 9) if isinstance(name, str)]
        listed = ", ".join(names if len(names) < 9 else [*names[:8], "..."])
        kind = str(self._type) if isinstance(self._type, Global) else "of a computed class"
        return printable(f"<ckpt.Object {kind}{': ' if names else ''}{listed}>")


def _fields_of(record: Object) -> dict[Any, Any]:
    """A class with `__slots__` pickles a pair of dicts."""
    parts = record._state if type(record._state) is tuple and len(record._state) == 2 else [record._state]
    filled = [part for part in (*parts, record._entries) if isinstance(part, dict) and part]
    return filled[0] if len(filled) == 1 else {key: value for part in filled for key, value in part.items()}
