"""Tables as plain text and as HTML."""

import datetime
import html
import re
from collections.abc import Mapping, Sequence
from typing import Any

from pellucid.toolkit.lazy import is_a

Columns = Mapping[str, Sequence[Any]]


def format_value(value: Any) -> str:
    """A value as people read it."""
    if value is None or value != value:
        return "missing"
    if isinstance(value, float):
        return f"{value:,.0f}" if 1e4 <= abs(value) < 1e15 else f"{value:.4g}"
    if isinstance(value, datetime.datetime) or is_a(value, "numpy", "datetime64"):
        return re.sub(r"[T ]00:00:00(\.0+)?$|\.0+$", "", str(value))
    return str(value)


def format_rows(count: int) -> str:
    """A number of rows in words, such as "1 row"."""
    return "1 row" if count == 1 else f"{count} rows"


def format_exact(value: Any) -> str:
    """`format_value`, with all the digits that someone who acts on the value needs."""
    if isinstance(value, float) and value == value:
        return f"{value:.7g}" if abs(value) < 1e4 else f"{value:.13g}"
    return format_value(value)


def lag_names(steps: int) -> tuple[str, ...]:
    """The steps of a sequence, such as "t-2", "t-1" and "t"."""
    return tuple(f"t-{lag}" if lag else "t" for lag in reversed(range(steps)))


def scale_name(space: str, output_names: Sequence[Any]) -> str:
    """Such as "probability of good"."""
    if len(output_names) > 1 or output_names[0] == "output":
        return space
    name = output_names[0]
    return f"{space} of {name}" if isinstance(name, str) else f"{space} of class {name}"


def _rows(columns: Columns, most: int | None) -> tuple[list[list[str]], str]:
    count = len(next(iter(columns.values())))
    shown = count if most is None else min(count, most)
    rows = [[format_value(column[row]) for column in columns.values()] for row in range(shown)]
    return rows, f"... and {count - shown} more rows" if shown < count else ""


def text_table(columns: Columns, most: int | None = None) -> str:
    """Aligned columns under their names; at most `most` rows."""
    rows, rest = _rows(columns, most)
    rows.insert(0, list(columns))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    return "\n".join([*lines, rest]).rstrip()


def html_table(columns: Columns, most: int | None = None) -> str:
    """The same as a table element, with all text escaped."""

    def line(tag: str, texts: Sequence[str]) -> str:
        return "<tr>" + "".join(f'<{tag} style="text-align:left">{html.escape(t)}</{tag}>' for t in texts) + "</tr>"

    rows, rest = _rows(columns, most)
    body = "".join(line("td", row) for row in rows)
    # The classes keep MathJax from reading a "$" in users' text as a formula.
    table = f'<table class="tex2jax_ignore mathjax_ignore"><thead>{line("th", list(columns))}</thead>'
    return f"{table}<tbody>{body}</tbody></table>" + (f"<p>{rest}</p>" if rest else "")


def to_columns(names: list[str], rows: list[tuple[Any, ...]]) -> dict[str, list[Any]]:
    """Rows as named columns."""
    return {name: [row[position] for row in rows] for position, name in enumerate(names)}
