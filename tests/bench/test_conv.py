import re
import time
from unittest import mock
from xml.etree import ElementTree

import pytest

from tfops.bench import chart, conv_tasks, odd
from tfops.bench.harness import HAS_TORCH, Rival, Track
from tfops.bench.layer import PASSES, Layer
from tfops.bench.report import print_table

IN_THIS_PROCESS = staticmethod(lambda _, function, *arguments: function(*arguments))
LAYERS = [
    Layer("valid", 2, (9, 20), 3, 4, (2, 5), (1, 3), (1, 1), 1, "VALID"),
    Layer("strided", 2, (8, 11), 3, 4, (3, 4), (2, 2), (1, 1), 1, "SAME"),
    Layer("depthwise", 2, (7, 8), 3, 6, (1, 3), (1, 1), (1, 1), 3, "SAME"),
]


@pytest.mark.parametrize("layer", LAYERS, ids=lambda layer: layer.name)
def test_every_rival_makes_results_of_the_layers_sizes(layer):
    rivals = [conv_tasks.tfops_tasks, conv_tasks.stock_tasks] + [conv_tasks.torch_tasks] * HAS_TORCH
    for make in rivals:
        tasks = make(layer)
        for index, shape in enumerate([layer.output_shape, layer.input_shape]):
            result = tasks[PASSES[index]][0]()
            if make is conv_tasks.torch_tasks:
                result = (result[0] if index else result).permute(0, 2, 3, 1)
            assert list(result.shape) == shape


def test_a_pass_is_slow_beyond_both_margins(capsys):
    seconds = {
        "tfops": {"forward": 1.49e-3, "backprop_input": 1.51e-3, "backprop_filter": 1.0},
        "stock": {"forward": 1e-3, "backprop_input": 1e-3},
    }
    with mock.patch.multiple(Track, race=lambda *_: seconds, call=IN_THIS_PROCESS):
        results = odd.run(Track(1, re.compile("patch4")))
    assert [result["slow"] for result in results["passes"]] == [False, True, False]
    output = capsys.readouterr().out
    assert re.search(r"backprop_input .* SLOW \|\n.*backprop_filter .* no stock \|", output)
    assert "1 of 2 passes" in output


def test_a_race_leaves_out_refusals_and_calls_a_very_slow_task_once():
    calls = []

    def slow():
        calls.append(time.sleep(0.2))

    def make():
        return {"slow": [slow, slow], "quick": [list], "refused": [lambda: int("no")]}

    with mock.patch.object(Track, "call", IN_THIS_PROCESS):
        seconds = Track(2, re.compile("")).race({"rival": Rival(make)}, patience=0.15)["rival"]
    assert len(calls) == 1
    assert seconds.keys() == {"slow", "quick"}
    assert seconds["quick"] < 0.2 <= seconds["slow"]


def test_a_name_stays_text_in_a_table(capsys):
    print_table(["layer"], [["a|<b>*c* _d_ e_f [g](h)"]])
    assert r"| a\|\<b>\*c\* \_d\_ e_f [g]\(h) |" in capsys.readouterr().out


@pytest.mark.parametrize("speedup", [1.5, None])
def test_a_name_stays_text_in_a_chart(tmp_path, speedup):
    name = r"$\nothing$ <b> & $x^2$"
    layers = [{"name": name, "speedups": {"stock": speedup, "torch": None}}]
    chart.draw({"layers": layers}, "title", tmp_path / "chart.svg")
    assert name in ElementTree.parse(tmp_path / "chart.svg").getroot().itertext()
