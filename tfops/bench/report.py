"""Prints results as Markdown tables, which read well in a terminal too."""

import re
import statistics
from collections.abc import Iterable, Sequence
from typing import Any

# What Markdown would take for markup in a user's name. An underscore inside a word is none.
_MARKUP = re.compile(r"[\\|`*<&~$]|(?<=\])\(|(?<![^\W_])_|_(?![^\W_])")


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """The first column is text, and the others align to the right. None is an empty cell."""
    lines = [list(header), *([_cell(value) for value in row] for row in rows)]
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])])
    print()
    for line in lines:
        cells = [line[0].ljust(widths[0]), *map(str.rjust, line[1:], widths[1:])]
        print("| " + " | ".join(cells) + " |")
    print(flush=True)


def geometric_mean(ratios: Iterable[float | None]) -> float | None:
    """Of those that were measured."""
    measured = [ratio for ratio in ratios if ratio is not None]
    return statistics.geometric_mean(measured) if measured else None


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.2f}"
    return "" if value is None else _MARKUP.sub(r"\\\g<0>", str(value))
