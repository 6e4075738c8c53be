"""A command's report, and its tables in a notebook."""

from collections.abc import Iterable
from html import escape
from itertools import islice
from typing import Any

from ._text import printable

_MOST_ROWS, _MOST_IN_A_CELL, _LONGEST_TEXT = 50, 8, 500


class Report(dict[str, Any]):
    """A command's JSON report. A notebook shows it as tables."""

    def _repr_html_(self) -> str:
        # Without these classes, MathJax would take a name's dollars for a formula.
        return f'<div class="tex2jax_ignore mathjax_ignore">{_sections(self, "")}</div>'


def _sections(report: dict[str, Any], prefix: str) -> str:
    """One table of the plain values, and one for each list or dict."""
    plain = [
        [key, _text(prefix + key, value)]
        for key, value in report.items()
        if not isinstance(value, list | dict)
    ]
    html = _table(prefix.removesuffix("."), [], plain, len(plain)) if plain else ""
    for key, value in report.items():
        if value and isinstance(value, dict):
            nests = len(value) <= _MOST_IN_A_CELL and any(map(_is_records, value.values()))
            rows = ([name, _text(key, item)] for name, item in value.items())
            html += (
                _sections(value, f"{prefix}{key}.") if nests else _table(prefix + key, [], rows, len(value))
            )
        elif _is_records(value):
            shown = value[:_MOST_ROWS]
            columns = list({name: None for row in shown for name, item in row.items() if item is not None})
            rows = ([_text(name, row.get(name)) for name in columns] for row in shown)
            html += _table(prefix + key, columns, rows, len(value))
        elif value and isinstance(value, list):
            html += _table(prefix + key, [], ([_text(key, item)] for item in value), len(value))
    return html


def _is_records(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(item, dict) for item in value)


def _table(title: str, columns: list[str], rows: Iterable[list[str]], count: int) -> str:
    def line(tag: str, cells: list[str]) -> str:
        return (
            "<tr>"
            + "".join(f'<{tag} style="text-align:left">{_html(cell)}</{tag}>' for cell in cells)
            + "</tr>"
        )

    heading = f"<h4>{_html(title)}</h4>" if title else ""
    head = f"<thead>{line('th', columns)}</thead>" if columns else ""
    body = "".join(line("td", row) for row in islice(rows, _MOST_ROWS))
    rest = f"<p>and {count - _MOST_ROWS:,} more</p>" if count > _MOST_ROWS else ""
    return f"{heading}<table>{head}<tbody>{body}</tbody></table>{rest}"


def _html(text: str) -> str:
    return escape(printable(text if len(text) <= _LONGEST_TEXT else text[:_LONGEST_TEXT] + "..."))


def _text(key: str, value: Any) -> str:
    if isinstance(value, dict | list):
        if isinstance(value, dict):
            parts = (f"{name}: {_text(key, item)}" for name, item in value.items() if item is not None)
        else:
            parts = (_text(key, item) for item in value)
        listed = ", ".join([*islice(parts, _MOST_IN_A_CELL), *["..."] * (len(value) > _MOST_IN_A_CELL)])
        return f"[{listed}]" if isinstance(value, list) else listed
    if type(value) is int and key.endswith(("bytes", "by_dtype", "size.before", "size.after")):
        return _size(value)
    return "" if value is None else f"{value:.6g}" if isinstance(value, float) else str(value)


def _size(count: int) -> str:
    units = ["B", "KiB", "MiB", "GiB", "TiB"]
    step = min(max(abs(count).bit_length() - 1, 0) // 10, len(units) - 1)
    return f"{count / 1024**step:.1f} {units[step]}" if step else f"{count} B"
