"""The yardstick for a layer's speed: bare multiply-adds on every thread.

It takes turns with the rivals, because a shared machine's peak drifts from minute to minute.
"""

import functools
from concurrent.futures import ThreadPoolExecutor

from tfops import _machine
from tfops.bench.harness import Tasks

TASK = "multiply_add"
# Over 10 ms, beside which the waking of the threads does not count.
_ROUNDS = 8_000_000


@functools.cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_machine.threads())


def operations() -> int:
    """Runs the task once, and returns how many float32 operations that was."""
    return sum(_pool().map(_machine.multiply_add, [_ROUNDS] * _machine.threads()))


def tasks() -> Tasks:
    return {TASK: [operations]}
