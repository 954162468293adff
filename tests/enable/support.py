"""Runs a program with the switch off and on, and tells which kernels ran."""

import collections
import re

import numpy as np
import tensorflow as tf

import tfops
from tests import support
from tfops import _trace

CONVOLUTIONS = {"_TfopsConv", "_TfopsConvBackpropInput", "_TfopsConvBackpropFilter"}


def kernels(step):
    """Returns the step's result, and a count of its ops by type, whether on oneDNN or not."""
    results = []
    trace = _trace.record(lambda: results.append(step()))
    # A kernel of ours that hands the call back has not run it.
    handed_back = [left for left in trace.left if "does not take these" in left.reason]
    names = (re.sub("^_Mkl(Native)?", "", each.op) for each in (*trace.runs, *handed_back))
    return results[0], collections.Counter(names)


def stock_convolutions(counts):
    return [op for op in counts if op == _trace.XLA or ("Conv" in op and "Tfops" not in op)]


def outcome(step):
    """The step's result, or the class of its error."""
    try:
        return step()
    except tf.errors.AbortedError:  # How oneDNN reports the bad shapes that only it notices.
        return tf.errors.InvalidArgumentError
    except (tf.errors.OpError, ValueError) as error:
        return type(error)


def traced(function, shapes="known"):
    """As a tf.function that knows all sizes, all but the "batch", the "rank", or "nothing"."""
    hide = {
        "known": lambda shape: shape,
        "batch": lambda shape: [None, *shape[1:]],
        "rank": lambda shape: [None] * len(shape),
        "nothing": lambda shape: None,
    }[shapes]
    cache = []

    def run(x, *others):
        if not cache:
            specs = [
                tf.TensorSpec(y.shape if shapes != "nothing" else None, y.dtype) for y in others
            ]
            specs.insert(0, tf.TensorSpec(hide(x.shape), x.dtype))
            cache.append(tf.function(function, input_signature=specs, autograph=False))
        return cache[0](x, *others)

    return run


def beside_a_convolution(function, shapes="known"):
    """As `traced`, in a graph that has a convolution, as most rules require."""

    def run(x, *others):
        pixel = tf.reshape(tf.reduce_max(x), [1, 1, 1, 1])
        return function(x, *others), tf.shape(x), tf.nn.conv2d(pixel, pixel, 1, "SAME")

    compiled = traced(run, shapes)
    return lambda *inputs: compiled(*inputs)[0]


class TestCase(support.TestCase):
    def setUp(self):
        super().setUp()
        self.enter_context(tf.device("CPU:0"))
        self.addCleanup(tfops.disable)

    def run_enabled(self, function, *inputs):
        with tfops.enable():
            return kernels(lambda: function(*inputs))

    def compare(self, function, *inputs):
        """Holds the results with the switch on against stock's, and returns the ops that ran."""
        expected = function(*inputs)
        actual, counts = self.run_enabled(function, *inputs)
        self.assertSame(actual, expected)
        return counts

    def assertSame(self, actual, expected):
        tf.nest.assert_same_structure(actual, expected, check_types=False)
        for a, b in zip(tf.nest.flatten(actual), tf.nest.flatten(expected), strict=True):
            self.assertEqual(np.asarray(a).dtype, np.asarray(b).dtype)
            tfops.testing.assert_close(a, b)

    def assertAllOurs(self, counts, expected=CONVOLUTIONS):
        self.assertEmpty(stock_convolutions(counts))
        self.assertContainsSubset(expected, counts)

    def assertSameOutcome(self, step):
        """Returns the outcome, which may be the class of an error."""
        expected = outcome(step)
        with tfops.enable():
            actual = outcome(step)
        if isinstance(expected, type) or isinstance(actual, type):
            self.assertIs(actual, expected)
        else:
            self.assertAllClose(actual, expected, rtol=1e-5, atol=1e-5)
        return actual
