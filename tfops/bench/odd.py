"""Looks for cliffs: passes of unusual layers on which tfops falls well behind stock TensorFlow."""

from collections.abc import Sequence
from typing import Any

from tfops.bench import conv, shapes
from tfops.bench.harness import Track
from tfops.bench.layer import Layer
from tfops.bench.report import print_table

# The constant covers the Python call, which is most of a small pass's time.
_FACTOR, _SECONDS = 1.3, 0.2e-3
# A pass that takes this many seconds has fallen off a cliff, and needs no second look.
_PATIENCE = 1.5


def run(track: Track, layers: Sequence[Layer] = ()) -> dict[str, Any]:
    """Each pass of unusual layers beside stock TensorFlow, with the slow ones flagged."""
    passes: list[dict[str, Any]] = []
    rows = []
    for layer in track.select(layers or shapes.built_in("odd.csv"), lambda layer: layer.name):
        seconds = track.race({"tfops": conv.ours(layer), "stock": conv.stock(layer)}, _PATIENCE)
        algorithms = conv.chosen_algorithms(track, layer)
        for name in layer.passes:
            ours, stock = seconds["tfops"][name], seconds["stock"].get(name)
            is_slow = stock is not None and ours > _FACTOR * stock + _SECONDS
            facts = {"name": layer.name, "pass": name, "algorithm": algorithms[name]}
            passes.append({**facts, "seconds": {"tfops": ours, "stock": stock}, "slow": is_slow})
            flag = "SLOW" if is_slow else "no stock" if stock is None else None
            times = [ours * 1e3, stock and stock * 1e3, stock and stock / ours]
            rows.append([*facts.values(), *times, flag])
    print_table(["layer", "pass", "algorithm", "tfops ms", "stock ms", "x stock", "flag"], rows)
    slow = sum(result["slow"] for result in passes)
    refused = sum(result["seconds"]["stock"] is None for result in passes)
    print(
        f"{slow} of {len(passes) - refused} passes take over {_FACTOR} times stock's time plus "
        f"{_SECONDS * 1e3} ms. Stock cannot run another {refused}."
    )
    return {"passes": passes, "slow": slow, "refused": refused}
