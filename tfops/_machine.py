"""What this machine offers, for `info` and the benchmarks."""

import ctypes
import itertools
import os
import platform
import re
from pathlib import Path

import tensorflow as tf

from tfops._library import c_api

c_api.tfops_isa_error.restype = ctypes.c_char_p
c_api.tfops_active_isa.restype = ctypes.c_char_p
c_api.tfops_supported_isa.restype = ctypes.c_char_p
c_api.tfops_supported_isa.argtypes = [ctypes.c_size_t]
c_api.tfops_multiply_add.restype = ctypes.c_int64
c_api.tfops_multiply_add.argtypes = [ctypes.c_int64]


def active_isa() -> str:
    """The instruction set in use. Raises ValueError if TFOPS_MAX_ISA names none."""
    if error := c_api.tfops_isa_error():
        raise ValueError(error.decode(errors="replace"))
    return c_api.tfops_active_isa().decode()


def supported_isas() -> list[str]:
    names = map(c_api.tfops_supported_isa, itertools.count())
    return [name.decode() for name in itertools.takewhile(bool, names)]


def cpu_name() -> str:
    match = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return match[1] if match else platform.machine()


def threads() -> int:
    """The size of TensorFlow's intra-op pool."""
    configured = tf.config.threading.get_intra_op_parallelism_threads()
    return (
        configured
        or int(os.environ.get("TF_NUM_INTRAOP_THREADS", 0))
        or len(os.sched_getaffinity(0))
    )


def multiply_add(rounds: int) -> int:
    """Runs bare multiply-adds in this thread, and returns how many float32 operations that was."""
    active_isa()
    return c_api.tfops_multiply_add(rounds)
