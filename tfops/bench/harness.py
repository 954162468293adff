"""Times rivals in turns, so that a change in the machine's load falls on all of them alike.

TensorFlow reads its settings once, so each environment gets a process of its own.
"""

import contextlib
import importlib.util
import math
import multiprocessing
import os
import re
import statistics
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple, TypeVar
from unittest import mock

import tensorflow as tf

from tfops import _machine

# For each task, the ways to do it. The fastest counts.
Tasks = Mapping[str, Sequence[Callable[[], Any]]]
Environment = Mapping[str, str]
Seconds = dict[str, float]

# Stock TensorFlow is at its best under one or the other.
STOCK: tuple[Environment, ...] = ({"TF_ENABLE_ONEDNN_OPTS": "1"}, {"TF_ENABLE_ONEDNN_OPTS": "0"})
# PyTorch has no caching allocator on the CPU, so it also gets a malloc that keeps freed memory.
KEPT_PAGES: Environment = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**32)}
_THREADS = {"OMP_NUM_THREADS": str(_machine.threads())}
TORCH: tuple[Environment, ...] = (_THREADS, {**_THREADS, **KEPT_PAGES})
ENABLED: Environment = {"TFOPS_ENABLE": "1"}  # The switch holds for a whole process.
# What holds tfops, oneDNN (in TensorFlow and PyTorch), PyTorch's own kernels and its MKL to a set.
ISA_CAPS: dict[str, Environment] = {
    "avx2": {
        "TFOPS_MAX_ISA": "avx2",
        "ONEDNN_MAX_CPU_ISA": "AVX2",
        "ATEN_CPU_CAPABILITY": "avx2",
        "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    }
}
HAS_TORCH = importlib.util.find_spec("torch") is not None

_LEAST_CALLS = 3
# A way that is this many times slower than the best is not behind by noise, and sits out.
_HOPELESS = 3

Case = TypeVar("Case")


class NoCaseMatches(Exception):
    """Ends a suite of which nothing was asked for."""


class Pace(NamedTuple):
    """In seconds."""

    turn: float = 0.04
    rest: float = 0  # After each turn, for threads that spin to fall asleep.


_QUICK = Pace()


class Rival(NamedTuple):
    """`make` is picklable, and is called in a process for each environment. The fastest counts."""

    make: Callable[[], Tasks]
    environments: Sequence[Environment] = ({},)


def eager_and_traced(function: Callable[..., Any], *inputs: Any) -> list[Callable[[], Any]]:
    """Both ways to call a TensorFlow function."""
    traced = tf.function(function, autograph=False)
    return [lambda: function(*inputs), lambda: traced(*inputs)]


class Track(contextlib.ExitStack):
    """Owns the processes, each of which runs under the cap on the instruction set, if any."""

    def __init__(self, rounds: int, only: re.Pattern[str], isa: str | None = None) -> None:
        super().__init__()
        self._cap = ISA_CAPS[isa] if isa else {}
        self._rounds = rounds
        self._only = only
        self._processes: dict[frozenset[tuple[str, str]], ProcessPoolExecutor] = {}

    def select(self, cases: Iterable[Case], name: Callable[[Case], str]) -> Iterator[Case]:
        """Yields the cases that were asked for, and shows the progress."""
        chosen = [case for case in cases if self._only.search(name(case))]
        if not chosen:
            raise NoCaseMatches
        for index, case in enumerate(chosen, 1):
            print(f"[{index}/{len(chosen)}] {name(case)}", file=sys.stderr, flush=True)
            yield case

    def race(
        self, rivals: Mapping[str, Rival], patience: float = math.inf, pace: Pace = _QUICK
    ) -> dict[str, Seconds]:
        """For each rival and task, the median time of a call in its best turn.

        A task that TensorFlow refuses in every way is left out. One whose first call takes over
        `patience` seconds is timed by that call alone, in that environment.
        """
        lanes = [(label, env) for label, rival in rivals.items() for env in rival.environments]
        best: dict[str, Seconds] = {label: {} for label in rivals}
        for label, environment in lanes:
            make = rivals[label].make
            best[label] = self.call(environment, _prepare, label, make, patience, best[label])
        for _ in range(self._rounds):
            for label, environment in lanes:
                best[label] = self.call(environment, _take_turn, label, best[label], pace.turn)
                time.sleep(pace.rest)
        for _, environment in lanes:
            self.call(environment, _forget)
        return best

    def call(self, environment: Environment, function: Callable[..., Any], *arguments: Any) -> Any:
        """Runs a function in the process that has these variables set."""
        environment = {**self._cap, **environment}
        key = frozenset(environment.items())
        if key not in self._processes:
            pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
            self._processes[key] = self.enter_context(pool)
        # A pool starts its process at the first call.
        with mock.patch.dict(
            os.environ,
            {"TFOPS_ENABLE": "0", **environment},
            TF_CPP_MIN_LOG_LEVEL="3",
            CUDA_VISIBLE_DEVICES="",
        ):
            return self._processes[key].submit(function, *arguments).result()

    def call_alone(
        self, environment: Environment, function: Callable[..., Any], *arguments: Any
    ) -> Any:
        """The same, in a new process that does nothing else."""
        with Track(self._rounds, self._only) as track:
            return track.call({**self._cap, **environment}, function, *arguments)


class _Way:
    def __init__(self, task: str, run: Callable[[], Any]) -> None:
        self.task = task
        self.run = run
        self.turns: list[float] = []

    def take_turn(self, seconds: float) -> float:
        times: list[float] = []
        while sum(times) < seconds or (len(times) < _LEAST_CALLS and sum(times) < 1):
            start = time.perf_counter()
            self.run()
            times.append(time.perf_counter() - start)
        self.turns.append(statistics.median(times))
        return self.turns[-1]


_prepared: dict[str, list[_Way]] = {}  # In a rival's process.


def _prepare(label: str, make: Callable[[], Tasks], patience: float, best: Seconds) -> Seconds:
    _prepared[label] = []
    for task, runs in make().items():
        for run in runs:
            start = time.perf_counter()
            try:
                run()
            except (tf.errors.OpError, ValueError):  # A refusal is a ValueError while tracing.
                continue
            if (seconds := time.perf_counter() - start) > patience:
                best[task] = min(seconds, best.get(task, math.inf))
                break
            _prepared[label].append(_Way(task, run))
    return best


def _take_turn(label: str, best: Seconds, seconds: float) -> Seconds:
    for way in _prepared[label]:
        if not way.turns or min(way.turns) < _HOPELESS * best[way.task]:
            best[way.task] = min(way.take_turn(seconds), best.get(way.task, math.inf))
    return best


def _forget() -> None:
    _prepared.clear()
