import re

import pytest

from tfops.bench import shapes
from tfops.bench.layer import Layer

SQUARE = "name,family,n,h,w,c,k,filter,stride,dilation,groups\nstem,first,8,20,30,1024,64,3,2,1,4\n"
GENERAL = (
    "name,input_nhwc,filter_hwio,strides,dilations,padding\nfir,2x1x99x6,1x5x3x8,1x2,1x3,VALID\n"
)
LAYERS = {
    SQUARE: Layer("stem", 8, (20, 30), 1024, 64, (3, 3), (2, 2), (1, 1), 4, "SAME", "first"),
    GENERAL: Layer("fir", 2, (1, 99), 6, 8, (1, 5), (1, 2), (1, 3), 2, "VALID"),
}


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "my.csv").write_bytes(text.encode(encoding))
        return shapes.read(tmp_path / "my.csv")

    return read


def each_line(change):
    return lambda text: "".join(change(line) + "\n" for line in text.splitlines())


SAVINGS = {
    "plain": str,
    "excel": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "semicolons": lambda text: "sep=;\n" + text.replace(",", ";"),
    "tabs": lambda text: text.replace(",", "\t"),
    "spaces": lambda text: text.replace(",", " , ").replace("x", " \N{MULTIPLICATION SIGN} "),
    "title": lambda text: "My layers, by name\n\n" + text + ",,,\n\n",
    "quotes": each_line(lambda line: ",".join(f'"{cell}"' for cell in line.split(","))),
    "reordered": each_line(lambda line: ",".join(line.split(",")[::-1])),
    "more columns": each_line(lambda line: f",{line},note,"),
    "capitals": lambda text: text.replace("name", "Name").replace("input_nhwc", "Input NHWC"),
    "small letters": str.lower,
    "decimals": lambda text: text.replace(",64,", ",64.0,"),
    "thousands": lambda text: text.replace("1024", '"1,024"'),
}


@pytest.mark.parametrize("text", LAYERS, ids=["square", "general"])
@pytest.mark.parametrize("saving", SAVINGS)
def test_a_file_means_the_same_however_it_is_saved(read, text, saving):
    assert read(SAVINGS[saving](text)) == [LAYERS[text]]


def test_the_shapes_that_follow():
    layer = LAYERS[GENERAL]
    assert (layer.filter_shape, layer.output_shape) == ([1, 5, 3, 8], [2, 1, 44, 8])
    assert layer.operations == 2 * (2 * 44 * 8) * (5 * 3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "the file is empty"),
        (SQUARE.partition("\n")[2], "no row is a header. The columns are either name, n,"),
        (SQUARE.partition("\n")[0], "no layer follows the header in row 1"),
        (SQUARE.replace("stride", "step"), "the header in row 1 lacks stride"),
        (SQUARE.replace("family", "k"), "the header in row 1 repeats k"),
        (SQUARE.replace(",64,", ",6.4,"), "row 2, column k: expected a whole number"),
        (SQUARE.replace(",64,", ",0,"), "row 2, column k: expected a whole number"),
        (SQUARE.replace(",64,", ",64.000,"), "row 2, column k: expected digits alone"),
        (SQUARE.replace(",4\n", "\n"), "row 2, column groups: expected a whole number"),
        (SQUARE.replace(",4\n", ",3\n"), "row 2, column groups: expected a number that divides"),
        (SQUARE.replace("1024", "1,024"), "row 2, column 12: the header has only 11 columns"),
        (SQUARE.replace(",8,", ",2000000000,"), "row 2, stem: its tensors take"),
        (SQUARE + "\n" + SQUARE, "row 5, column name: expected a printable name that no other"),
        (GENERAL.replace("fir", "\x1b[2J"), "row 2, column name: expected a printable name"),
        (GENERAL.replace("2x1x99", "2x99"), "row 2, column input_nhwc: expected 4 sizes"),
        (GENERAL.replace("5x3", "5x4"), "row 2, column filter_hwio: expected a depth that"),
        (GENERAL.replace("3x8", "3x7"), "row 2, column filter_hwio: expected output channels"),
        (GENERAL.replace("1x3,", "1x30,"), "row 2, column filter_hwio: expected a filter that"),
        (GENERAL.replace("VALID", "1"), "row 2, column padding: expected SAME or VALID, got '1'"),
    ],
    ids=lambda value: value[:40],
)
def test_a_fault_is_named(read, text, message):
    with pytest.raises(ValueError, match=re.escape(f"my.csv: {message}")):
        read(text)


def test_a_file_that_cannot_be_read(read, tmp_path):
    with pytest.raises(ValueError, match="not UTF-8 text"):
        read(SQUARE, "utf-16")
    with pytest.raises(ValueError, match=r"cannot read .*absent.csv: No such file"):
        shapes.read(tmp_path / "absent.csv")


def test_the_built_in_tables():
    counts = [len(shapes.built_in(f"{name}.csv")) for name in ("benchmark", "holdout", "odd")]
    assert counts == [22, 15, 36]
