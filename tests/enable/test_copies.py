"""The rule for slices, padding and concatenations, which applies beside a convolution."""

import tensorflow as tf
from absl.testing import parameterized

import tfops
from tests.enable.support import TestCase, beside_a_convolution, kernels
from tests.support import BOUNDS, with_gradients

SHAPE = [3, 9, 8, 40]
STOCK = {"Slice", "StridedSlice", "StridedSliceGrad", "Pad", "ConcatV2"}


def uncrop(x, shape):
    """The gradient of `[:3, 2:11, 1:9]`."""
    return tf.raw_ops.StridedSliceGrad(
        shape=shape, begin=[0, 2, 1], end=[3, 11, 9], strides=[1, 1, 1], dy=x
    )


class CopiesTest(TestCase):
    def copy(self, function, *inputs):
        """Holds the results against stock's bit for bit, and returns the ops that ran."""
        compiled = beside_a_convolution(function)
        with tfops.enable():
            compiled(*inputs)  # Folding the constants runs such ops too, on integers.
            actual, counts = kernels(lambda: compiled(*inputs))
        tf.nest.map_structure(self.assertAllEqual, actual, function(*inputs))
        return counts

    @parameterized.product(
        function=[
            lambda x, y: tf.concat([x, y, x], -1),
            lambda x, y: tf.concat([x, y], 2),
            lambda x, y: tf.pad(x, [[1, 0], [0, 2], [3, 1], [0, 0]]) + tf.reduce_max(y),
            lambda x, y: tf.slice(x, [1, 0, 2, 3], [2, -1, 5, 33]) + tf.reduce_max(y),
            lambda x, y: x[:, 1:-2, 2:] + tf.reduce_max(y),
            lambda x, y: x[..., tf.newaxis, -6:99, :35] + tf.reduce_max(y),
            lambda x, y: x[:, :, 3] + tf.reduce_max(y),
        ],
        dtype=list(BOUNDS),
    )
    def test_with_their_gradients(self, function, dtype):
        x, y = self.integers(SHAPE, dtype), self.integers(SHAPE, dtype)
        counts = self.copy(with_gradients(lambda x: function(x, y)), x)
        self.assertNotEmpty({f"_Tfops{op}" for op in STOCK} & counts.keys())
        self.assertNoCommonElements(STOCK, counts)

    @parameterized.parameters(
        lambda x: tf.concat([x, x + 1], 0),
        lambda x: tf.concat([x[..., :1], x[..., :2]], -1),
        lambda x: tf.pad(x, [[1, 1], [0, 0], [0, 0], [0, 0]]),
        lambda x: tf.slice(x, [0, 0, 0, 7], [-1, -1, -1, 2]),
        lambda x: x[1:],
        lambda x: x[:, :, ::2],
        lambda x: x[:, :, ::-1],
    )
    def test_few_short_or_strided_rows_are_handed_back(self, function):
        self.assertNotEmpty(STOCK & self.copy(function, self.normal(SHAPE)).keys())

    @parameterized.parameters("int16", "int32", "int64")
    def test_each_type_of_index(self, dtype):
        counts = self.copy(lambda x, i: x[:, :, i], self.normal(SHAPE), tf.constant(2, dtype))
        self.assertEqual("_TfopsStridedSlice" in counts, dtype != "int16")

    @parameterized.parameters(
        (lambda x, n: tf.slice(x, n[0], n[1]), [[0, 0, 0, 9], [3, 9, 8, 32]]),
        (lambda x, n: tf.slice(x, n[0], n[1]), [[0, 0, 0, -1], [3, 9, 8, 32]]),
        (lambda x, n: tf.slice(x, n[0], n[1]), [[0, 0, 0, 41], [3, 9, 8, -1]]),
        (lambda x, n: tf.slice(x, n[0], n[1]), [[0, 0, 0, 40], [3, 9, 8, 0]]),
        (lambda x, n: tf.slice(x, n[0], n[1]), [[0, 0, 0], [3, 9, 8]]),
        (lambda x, n: x[:, :, n], 8),
        (lambda x, n: x[:, :, n], -8),
        (lambda x, n: x[:, :, n:2], 5),
        (lambda x, n: x[:, :, ::n], 0),
        (uncrop, [4, 12, 9, 40]),
        (uncrop, [3, 12, 9, 40]),
        (uncrop, [3, 12, 8, 40]),
        (uncrop, [3, -12, 9, 40]),
        (uncrop, [3, 12]),
        (uncrop, 3),
        (tf.pad, [[0, 0], [0, 0], [0, 0], [-1, 2]]),
        (tf.pad, [[0, 0], [0, 0], [1, 2]]),
        (lambda x, n: tf.concat([x, x[:, 1:]], n), 3),
        (lambda x, n: tf.concat([x, x[0]], n), -1),
        (lambda x, n: tf.concat([x, x[..., :0]], n), 3),
        (lambda x, n: tf.concat([x, x], n), 4),
    )
    def test_odd_calls_have_the_same_outcome(self, function, numbers):
        hidden, x = beside_a_convolution(function, "nothing"), self.normal(SHAPE)
        self.assertSameOutcome(lambda: hidden(x, tf.constant(numbers)))
