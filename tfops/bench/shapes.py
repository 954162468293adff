"""Reads layers from a CSV file, in either of the two forms that docs/benchmarks.md describes."""

import csv
import io
import math
import os
import re
from pathlib import Path

from tfops.bench.layer import Layer

_SQUARE_FORM = ("name", "n", "h", "w", "c", "k", "filter", "stride", "dilation", "groups")
_GENERAL_FORM = ("name", "input_nhwc", "filter_hwio", "strides", "dilations", "padding")

# What a spreadsheet may make of a whole number: 1024.0, 1024,00, 1,024, 1.024 or 1 024.
_WHOLE_NUMBER = re.compile(r"(\d{1,10}|[1-9]\d{0,2}(?:[,.' ]\d{3}){1,2})(?:[.,]00?)?")
_ONE_OR_A_THOUSAND = re.compile(r"\d{1,3}[.,]000")
_NAME = re.compile(r"[^\x00-\x1f\x7f-\x9f]+")  # A terminal would obey control characters.

Row = dict[str, str]


class _BadCell(ValueError):
    def __init__(self, row: Row, column: str, expected: str) -> None:
        super().__init__(f"column {column}: expected {expected}, got {row[column]!r}")


def built_in(name: str) -> list[Layer]:
    """Reads one of the tables in this folder."""
    return read(Path(__file__).with_name(name))


def read(path: Path) -> list[Layer]:
    """Raises a ValueError that names the row and the column of the first fault."""
    try:
        form, header, rows = _find_table(path.read_text(encoding="utf-8-sig"))
        layers: dict[str, Layer] = {}
        for number, cells in rows.items():
            try:
                row = _label(cells, header)
                if row["name"] in layers or not _NAME.fullmatch(row["name"]):
                    raise _BadCell(row, "name", "a printable name that no other row has")
                layer = _square_layer(row) if form is _SQUARE_FORM else _general_layer(row)
                _check_memory(layer)
            except ValueError as error:
                raise ValueError(f"row {number}, {error}") from None
            layers[layer.name] = layer
        return list(layers.values())
    except OSError as error:
        raise ValueError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text: save it as 'CSV UTF-8'") from None
    except (ValueError, csv.Error) as error:
        raise ValueError(f"{path}: {error}") from None


def _find_table(text: str) -> tuple[tuple[str, ...], list[str], dict[int, list[str]]]:
    """The form, its header, and the rows below by their numbers. A title may stand above them."""
    candidates = []
    for delimiter in ",;\t|":
        records = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        rows = [[" ".join(cell.split()) for cell in record] for record in records]
        for number, cells in enumerate(rows, 1):
            header = [re.sub("[ -]", "_", cell.lower()) for cell in cells]
            candidates += [(form, header, number, rows) for form in (_SQUARE_FORM, _GENERAL_FORM)]
    forms = f"The columns are either {', '.join(_SQUARE_FORM)}; or {', '.join(_GENERAL_FORM)}."
    if not candidates:
        raise ValueError(f"the file is empty. {forms}")

    form, header, start, rows = max(
        candidates, key=lambda found: len({*found[0]} & {*found[1]}) / len(found[0])
    )
    missing = [column for column in form if column not in header]
    if len(missing) == len(form):
        raise ValueError(f"no row is a header. {forms}")
    if missing:
        raise ValueError(f"the header in row {start} lacks {', '.join(missing)}. {forms}")
    if repeated := [column for column in (*form, "family", "padding") if header.count(column) > 1]:
        raise ValueError(f"the header in row {start} repeats {', '.join(repeated)}")
    body = {
        number: cells
        for number, cells in enumerate(rows[start:], start + 1)
        if any(cells) and cells != rows[start - 1]  # Files that were joined repeat the header.
    }
    if not body:
        raise ValueError(f"no layer follows the header in row {start}")
    return form, header, body


def _label(cells: list[str], header: list[str]) -> Row:
    if any(cells[len(header) :]):
        raise ValueError(
            f"column {len(cells)}: the header has only {len(header)} columns. "
            "A cell that holds the separator needs double quotes."
        )
    return dict(zip(header, cells + [""] * len(header), strict=False))


def _square_layer(row: Row) -> Layer:
    n, h, w, c, k, size, stride, dilation, groups = (
        _number(row, column) for column in _SQUARE_FORM[1:]
    )
    if c % groups or k % groups:
        raise _BadCell(row, "groups", f"a number that divides both c ({c}) and k ({k})")
    geometry = (size, size), (stride, stride), (dilation, dilation)
    layer = Layer(row["name"], n, (h, w), c, k, *geometry, groups, *_padding_and_family(row))
    return _with_room_for_filter(layer, row, "filter")


def _general_layer(row: Row) -> Layer:
    n, h, w, c = _sizes(row, "input_nhwc", 4)
    height, width, depth, k = _sizes(row, "filter_hwio", 4)
    if c % depth:
        raise _BadCell(row, "filter_hwio", f"a depth that divides the input's {c} channels")
    groups = c // depth
    if k % groups:
        raise _BadCell(row, "filter_hwio", f"output channels that its {groups} groups divide")
    geometry = (height, width), _sizes(row, "strides", 2), _sizes(row, "dilations", 2)
    layer = Layer(row["name"], n, (h, w), c, k, *geometry, groups, *_padding_and_family(row))
    return _with_room_for_filter(layer, row, "filter_hwio")


def _padding_and_family(row: Row) -> tuple[str, str]:
    padding = row.get("padding", "SAME").upper()
    if padding not in ("SAME", "VALID"):
        raise _BadCell(row, "padding", "SAME or VALID")
    return padding, row.get("family", "").lower()


def _number(row: Row, column: str) -> int:
    match = _WHOLE_NUMBER.fullmatch(row[column])
    if _ONE_OR_A_THOUSAND.fullmatch(row[column]):
        raise _BadCell(row, column, "digits alone, since this could be decimals or thousands")
    if not match or not 0 < (number := int(re.sub(r"\D", "", match[1]))) < 2**31:
        raise _BadCell(row, column, "a whole number from 1 to 2^31 - 1")
    return number


def _sizes(row: Row, column: str, count: int) -> tuple[int, ...]:
    parts = re.split(r" ?[xX\N{MULTIPLICATION SIGN}] ?", row[column])
    if len(parts) != count or not all(part.isdecimal() and 0 < int(part) < 2**31 for part in parts):
        example = "x".join("1234"[:count])
        raise _BadCell(row, column, f"{count} sizes from 1 to 2^31 - 1, written as {example}")
    return tuple(map(int, parts))


def _with_room_for_filter(layer: Layer, row: Row, column: str) -> Layer:
    if min(layer.output_image) < 1:
        image = "x".join(map(str, layer.image))
        raise _BadCell(row, column, f"a filter that, once dilated, fits the unpadded {image} image")
    return layer


def _check_memory(layer: Layer) -> None:
    needed = 4 * sum(map(math.prod, (layer.input_shape, layer.filter_shape, layer.output_shape)))
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    if needed > memory:
        raise ValueError(
            f"{layer.name}: its tensors take {needed / 1e9:.0f} GB, "
            f"and this machine has {memory / 1e9:.0f} GB"
        )
