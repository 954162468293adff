"""The `bench` command."""

import argparse
import contextlib
import importlib.util
import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import tensorflow as tf

from tfops import _machine
from tfops.bench import conv, inference, models, movement, odd, shapes
from tfops.bench.harness import ISA_CAPS, NoCaseMatches, Track

# A suite prints its tables, and returns its figures for JSON.
SUITES: dict[str, Callable[..., dict[str, Any]]] = {
    "conv": conv.run_peers,
    "holdout": conv.run_holdout,
    "odd": odd.run,
    "algorithms": conv.run_algorithms,
    "settings": conv.run_settings,
    "movement": movement.run,
    "models": models.run,
    "models-holdout": models.run_holdout,
    "models-settings": models.run_settings,
    "models-xla": models.run_compiled,
    "inference": inference.run,
}
_DEFAULT_SUITES = ["conv", "movement"]
_SUITES_OF_SHAPES = ["conv", "odd", "algorithms", "settings"]  # They also take a list of layers.


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    summaries = (
        f"  {name:<17}{(run.__doc__ or '').splitlines()[0]}" for name, run in SUITES.items()
    )
    parser.epilog = "\n".join(["suites:", *summaries])
    parser.add_argument(
        "suites", nargs="*", metavar="SUITE", help=f"default: {' '.join(_DEFAULT_SUITES)}"
    )
    parser.add_argument(
        "--only", default="", metavar="REGEX", help="run the cases whose names match"
    )
    parser.add_argument(
        "--shapes",
        type=Path,
        metavar="FILE",
        help=f"time the layers of this CSV file, in any of: {' '.join(_SUITES_OF_SHAPES)}",
    )
    parser.add_argument("--isa", choices=ISA_CAPS, help="hold every rival to this instruction set")
    parser.add_argument("--rounds", type=int, default=5, help="turns for each rival (default: 5)")
    parser.add_argument("--json", type=Path, metavar="FILE", help="write every figure to FILE")
    parser.add_argument(
        "--chart", type=Path, metavar="FILE", help="draw the conv suite, as .svg or .png"
    )


def run(arguments: argparse.Namespace) -> None:
    suites = arguments.suites or (["conv"] if arguments.shapes else _DEFAULT_SUITES)
    _check(arguments, suites)
    options = {"layers": shapes.read(arguments.shapes)} if arguments.shapes else {}
    with Track(arguments.rounds, re.compile(arguments.only), arguments.isa) as track:
        isa = track.call({}, _machine.active_isa)
        machine = f"{_machine.cpu_name()}, {_machine.threads()} threads, {isa}"
        if arguments.isa:
            machine += " for every rival"
        print(f"{machine}; TensorFlow {tf.__version__}", flush=True)
        results: dict[str, Any] = {"machine": machine, "tensorflow": tf.__version__}
        for suite in suites:
            with contextlib.suppress(NoCaseMatches):
                results[suite] = SUITES[suite](track, **options)
    if not results.keys() & (["conv"] if arguments.chart else suites):
        raise ValueError(f"--only {arguments.only!r} matches no case")
    if arguments.json:
        arguments.json.write_text(json.dumps(results, indent=2) + "\n")
    if arguments.chart:
        from tfops.bench import chart

        chart.draw(results["conv"], machine, arguments.chart)


def _check(arguments: argparse.Namespace, suites: list[str]) -> None:
    """Refuses now what would otherwise fail after minutes of timing."""
    if unknown := [suite for suite in suites if suite not in SUITES]:
        hint = ". A file of layers goes after --shapes" if "." in unknown[0] else ""
        raise ValueError(f"the suites are {', '.join(SUITES)}; got {', '.join(unknown)}{hint}")
    if arguments.shapes and not set(suites) <= set(_SUITES_OF_SHAPES):
        raise ValueError(f"--shapes is for {', '.join(_SUITES_OF_SHAPES)}; got {', '.join(suites)}")
    if arguments.isa and arguments.isa not in _machine.supported_isas():
        raise ValueError(f"--isa {arguments.isa} needs a CPU that has it")
    if arguments.rounds < 1:
        raise ValueError(f"--rounds must be 1 or more, got {arguments.rounds}")
    for path in filter(None, (arguments.json, arguments.chart)):
        if path.is_dir() or not path.parent.is_dir():
            raise ValueError(f"cannot write {path}: it must name a file in a folder that exists")
    if arguments.chart and ("conv" not in suites or arguments.chart.suffix not in (".svg", ".png")):
        raise ValueError("--chart needs the conv suite, and a file that ends in .svg or .png")
    if arguments.chart and not importlib.util.find_spec("matplotlib"):
        raise ValueError("--chart needs matplotlib: pip install matplotlib")
