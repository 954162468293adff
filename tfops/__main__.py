"""The command line: `python -m tfops`."""

import argparse
import importlib.util
import os
import re
import runpy
import sys

import keras
import tensorflow as tf

import tfops
from tfops import _check, _library, _machine
from tfops.bench import command as bench
from tfops.ops._conv_options import ALGORITHMS


def _info(_: argparse.Namespace) -> None:
    facts = {
        "tfops": tfops.__version__,
        "library": _library.PATH,
        "TensorFlow": tf.__version__,
        "Keras": keras.__version__,
        "CPU": _machine.cpu_name(),
        "instruction set": f"{_machine.active_isa()} (of {', '.join(_machine.supported_isas())})",
        "threads": _machine.threads(),
        "GPU kernels": _library.CUDA_BUILD or "none: built without CUDA",
        "GPUs": len(tf.config.list_physical_devices("GPU")),
    }
    for name, value in facts.items():
        print(f"{name + ':':<17}{value}")


def _run(parser: argparse.ArgumentParser, arguments: argparse.Namespace) -> None:
    """Sets up what `python script.py` or `python -m module` would."""
    program = arguments.program[1:] if arguments.program[:1] == ["--"] else arguments.program
    if not program:
        parser.error("run needs a script, or -m and a module")
    target = program[0]
    if arguments.module and not importlib.util.find_spec(target.partition(".")[0] or "?"):
        parser.error(f"there is no module {target!r}")
    if not arguments.module and not os.path.exists(target):
        parser.error(f"there is no script {target!r}")
    tfops.enable(algorithm=arguments.algorithm)
    sys.argv = program
    if arguments.module:
        runpy.run_module(target, run_name="__main__", alter_sys=True)
    else:
        sys.path[0] = os.path.dirname(os.path.realpath(target))
        runpy.run_path(os.path.abspath(target), run_name="__main__")


def _main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tfops", description=tfops.__doc__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    commands.add_parser("info", help="show what was built, and what it runs on").set_defaults(
        run=_info
    )
    commands.add_parser("check", help="test every op briefly, on every device").set_defaults(
        run=lambda _: sys.exit(0 if _check.run() else 1)
    )
    bench_parser = commands.add_parser("bench", help="time tfops beside TensorFlow and PyTorch")
    bench_parser.set_defaults(run=bench.run)
    bench.add_arguments(bench_parser)
    run_parser = commands.add_parser("run", help="run a Python program under tfops.enable()")
    run_parser.add_argument("--algorithm", choices=ALGORITHMS, default="auto")
    run_parser.add_argument("-m", dest="module", action="store_true", help="PROGRAM is a module")
    run_parser.add_argument(
        "program",
        nargs=argparse.REMAINDER,
        metavar="PROGRAM ...",
        help="a script and its arguments",
    )
    arguments = parser.parse_args()
    if "program" in arguments:  # Its errors are its own, and keep their tracebacks.
        return _run(run_parser, arguments)
    try:
        arguments.run(arguments)
    except re.error as error:
        parser.error(f"--only is no regular expression: {error}")
    except ValueError as error:
        parser.error(str(error))


if __name__ == "__main__":
    _main()
