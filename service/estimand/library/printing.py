"""Lines and tables, for a terminal or a notebook. Whatever they hold is shown as text."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from html import escape
from typing import Any

MOST_ROWS = 60
"""Of a table, as in pandas: about a screen."""


@dataclass(frozen=True, slots=True)
class PrintedTable:
    rows: Sequence[Mapping[str, Any]]
    """Cells by their headings. A column that has only None is left out."""

    def columns(self) -> list[tuple[bool, list[str]]]:
        """Whether each is of text, and its heading followed by its cells."""
        found = []
        for heading in dict.fromkeys(heading for row in self.rows for heading in row):
            cells = [row.get(heading) for row in self.rows]
            if any(cell is not None for cell in cells):
                is_text = any(isinstance(cell, str) for cell in cells)
                found.append((is_text, [shown(heading), *map(shown, cells)]))
        return found


Printed = str | PrintedTable


def shown(value: Any) -> str:
    """Five significant digits. Control characters are spelt out, lest a terminal obey them."""
    if value is None:
        return ""
    if isinstance(value, str):
        return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in value)
    if isinstance(value, list):
        return f"[{', '.join(map(shown, value))}]"
    if math.isnan(value):
        return "-"
    return f"{value:.0f}" if 1e5 <= abs(value) + 0.5 < 1e12 else f"{value:.5g}"


def as_text(parts: Iterable[Printed]) -> str:
    return "\n\n".join(shown(part) if isinstance(part, str) else _aligned(part) for part in parts)


def as_html(parts: Iterable[Printed]) -> str:
    inside = (f"<p>{escape(shown(p))}</p>" if isinstance(p, str) else _marked_up(p) for p in parts)
    # These classes stop notebooks from setting what lies between two $ as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(inside)}</div>'


def _aligned(table: PrintedTable) -> str:
    padded = []
    for is_text, cells in table.columns():
        width = max(map(len, cells))
        padded.append([cell.ljust(width) if is_text else cell.rjust(width) for cell in cells])
    return "\n".join("  ".join(line).rstrip() for line in zip(*padded, strict=True))


def _marked_up(table: PrintedTable) -> str:
    tagged = []
    for is_text, cells in table.columns():
        style = f'style="text-align: {"left" if is_text else "right"}"'
        heading, *others = map(escape, cells)
        tagged.append([f"<th {style}>{heading}</th>", *(f"<td {style}>{c}</td>" for c in others)])
    head, *body = (f"<tr>{''.join(line)}</tr>" for line in zip(*tagged, strict=True))
    return f"<table><thead>{head}</thead><tbody>{''.join(body)}</tbody></table>"
