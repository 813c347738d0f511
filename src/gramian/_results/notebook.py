"""A result's table as HTML, for a notebook. Every name in it is escaped."""

import html
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

_MOST_ROWS, _MOST_COLUMNS = 60, 24


def html_table(title: str, facts: Mapping[str, str], columns: Mapping[str, Any]) -> str:
    """A long or a wide table shows its two ends."""
    names, length = list(columns), len(next(iter(columns.values())))
    shown = [j if j is None else names[j] for j in _ends(len(names), _MOST_COLUMNS)]
    rows = [_row("th", [name or "…" for name in shown])]
    for i in _ends(length, _MOST_ROWS):
        rows.append(_row("td", ["…" if None in (i, name) else columns[name][i] for name in shown]))  # type: ignore[index]
    notes = [f"{name} {value}" for name, value in facts.items()]
    if length > _MOST_ROWS or len(names) > _MOST_COLUMNS:
        notes.append(f"to_frame() has all {length:,} rows and {len(names):,} columns")
    # Without these classes, MathJax would set the text between two dollar signs.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{html.escape(title)}</b></p>'
        f"<table><thead>{rows[0]}</thead><tbody>{''.join(rows[1:])}</tbody></table>"
        f"<p>{html.escape(', '.join(notes))}</p></div>"
    )


def _ends(count: int, most: int) -> list[int | None]:
    if count <= most:
        return list(range(count))
    return [*range(most // 2), None, *range(count - most // 2, count)]


def _row(tag: str, cells: Sequence[object]) -> str:
    texts = (f"{c:.6g}" if isinstance(c, float | np.floating) else str(c) for c in cells)
    return f"<tr>{''.join(f'<{tag}>{html.escape(text)}</{tag}>' for text in texts)}</tr>"
