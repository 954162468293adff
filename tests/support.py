"""What the test suites share: devices, seeded data, the error bounds, and fresh processes."""

import functools
import os
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from absl.testing import parameterized

from tfops.testing import assert_close

ROOT = Path(__file__).parents[1]
KERAS = tuple(int(part) for part in keras.version().split(".")[:2])

# On relative L2 error against float64.
BOUNDS = {"float64": 1e-12, "float32": 2e-5, "float16": 1e-3, "bfloat16": 4e-3}
# On the worst element where no Winograd runs. The default of `assert_close` leaves room for it.
TIGHT = {"float64": 1e-12, "float32": 2e-5}
FIXED_SIZE_TYPES = [
    *(f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)),
    *("bool", *BOUNDS, "complex64", "complex128"),
]


def devices():
    """The CPU, and each visible GPU."""
    return ["CPU:0", *(f"GPU:{i}" for i, _ in enumerate(tf.config.get_visible_devices("GPU")))]


def on_each_device(test):
    """Runs a TestCase's method on each device. Plain functions use the `device` fixture."""

    @functools.wraps(test)
    def run(self, *args, **kwargs):
        for device in devices():
            with tf.device(device):
                test(self, *args, **kwargs)

    return run


def with_gradients(function):
    """Makes a function return its output, and its dense gradients with that output as the seed."""

    def run(*inputs):
        floats = [x for x in inputs if not x.dtype.is_integer]
        with tf.GradientTape() as tape:
            tape.watch(floats)
            y = function(*inputs)
        return [y, *map(tf.convert_to_tensor, tape.gradient(y, floats, y))]

    return run


def assert_tight(actual, expected):
    """`assert_close`, without the room that it leaves for Winograd in float32 and float64."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    types = {x.dtype.name for x in (actual, expected)}
    if not types <= TIGHT.keys():
        return assert_close(actual, expected)
    tolerance = max(TIGHT[name] for name in types)
    typical = np.median(np.abs(expected[expected != 0])) if expected.any() else 0
    return assert_close(actual, expected, atol=tolerance * typical, rtol=tolerance)


def op_types(function, *inputs):
    """The type of each op that tracing `function` makes."""
    graph = tf.function(function, autograph=False).get_concrete_function(*inputs).graph
    return [op.type for op in graph.get_operations()]


def run_python(*arguments, check=True, **environment):
    """Runs Python in a new process that imports this checkout.

    It finds matplotlib, scipy and sklearn only if NEEDS names them: see startup/sitecustomize.py.
    """
    environment = {
        **os.environ,
        "PYTHONPATH": f"{ROOT}{os.pathsep}{ROOT / 'tests/startup'}",
        "TF_CPP_MIN_LOG_LEVEL": "2",
        **environment,
    }
    result = subprocess.run(
        [sys.executable, *map(str, arguments)], env=environment, capture_output=True, text=True
    )
    assert not check or result.returncode == 0, result.stdout + result.stderr
    return result


class TestCase(tf.test.TestCase, parameterized.TestCase):
    def setUp(self):
        super().setUp()
        self.random = np.random.default_rng(0)
        # The bounds are float32's, and a GPU would otherwise round its operands to 10 bits.
        tf.config.experimental.enable_tensor_float_32_execution(False)

    def normal(self, shape, dtype="float32"):
        return tf.cast(self.random.standard_normal(shape), dtype)

    def integers(self, shape, dtype="float32"):
        return tf.cast(self.random.integers(-3, 4, shape), dtype)

    def assertWithinBound(self, actual, expected, message=None):
        self.assertEqual(tuple(actual.shape), tuple(expected.shape), message)
        expected = np.asarray(expected, np.float64)
        error = np.linalg.norm(np.asarray(actual, np.float64) - expected)
        self.assertLessEqual(error, BOUNDS[actual.dtype.name] * np.linalg.norm(expected), message)
