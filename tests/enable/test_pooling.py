"""The rules for pooling."""

import numpy as np
import tensorflow as tf
from absl.testing import parameterized

from tests.enable.support import TestCase, beside_a_convolution, traced
from tests.support import BOUNDS, with_gradients


class MaxPoolTest(TestCase):
    @parameterized.product(
        (
            {"window": 2, "strides": 2, "padding": "VALID"},
            {"window": 3, "strides": 2, "padding": "SAME"},
            {"window": [5, 2], "strides": [1, 3], "padding": "SAME"},
        ),
        dtype=list(BOUNDS),
    )
    def test_ties_go_to_the_same_pixel(self, window, strides, padding, dtype):
        function = with_gradients(lambda x: tf.nn.max_pool2d(x, window, strides, padding))
        x = self.integers([2, 37, 9, 11], dtype)
        for way in function, traced(function, "rank"):
            (_, actual), counts = self.run_enabled(way, x)
            self.assertAllEqual(actual, way(x)[1])
            self.assertEqual((counts["_TfopsMaxPoolGrad"], counts["MaxPoolGrad"]), (1, 0))

    def test_values_that_are_not_finite(self):
        def draw(shape):
            return tf.constant(
                self.random.choice([0, 1, np.nan, np.inf, -np.inf], shape), "float32"
            )

        x, gradient = draw([2, 8, 8, 9]), draw([2, 4, 4, 9])

        def step():
            return tf.raw_ops.MaxPoolGrad(
                orig_input=x,
                orig_output=gradient,
                grad=gradient,
                ksize=[1, 3, 3, 1],
                strides=[1, 2, 2, 1],
                padding="SAME",
            )

        actual, counts = self.run_enabled(step)
        self.assertAllEqual(actual, step())
        self.assertIn("_TfopsMaxPoolGrad", counts)

    def test_one_dimension_and_a_second_derivative(self):
        first = with_gradients(lambda x: tf.nn.max_pool1d(tf.square(x), 3, 2, "SAME"))
        second = traced(with_gradients(lambda x: first(x)[1]))
        self.assertIn("_TfopsMaxPoolGrad", self.compare(second, self.normal([2, 70, 3])))

    @parameterized.parameters(2, 3, 4)
    def test_an_input_that_no_window_fits_gets_zeros(self, size):
        # Stock returns unwritten memory.
        x, y = self.normal([1, size, size, 64]), tf.zeros([1, 0, 0, 64])
        options = {"ksize": [1, 5, 5, 1], "strides": [1, 2, 2, 1], "padding": "VALID"}
        gradient, _ = self.run_enabled(
            lambda: tf.raw_ops.MaxPoolGrad(orig_input=x, orig_output=y, grad=y, **options)
        )
        self.assertAllEqual(gradient, np.zeros(x.shape))

    def test_explicit_padding_stays_stock(self):
        pads = [[0, 0], [1, 0], [1, 1], [0, 0]]
        function = traced(with_gradients(lambda x: tf.nn.max_pool2d(x, 3, 2, pads)))
        counts = self.compare(function, self.normal([2, 7, 7, 3]))
        self.assertEqual((counts["_TfopsMaxPoolGrad"], counts["MaxPoolGrad"]), (0, 1))

    @parameterized.parameters(
        ([1, 4, 4, 2], [1, 2, 2, 2], [1, 2, 3, 2], [1, 2, 2, 1]),
        ([1, 4, 4, 2], [1, 2, 3, 2], [1, 2, 2, 2], [1, 2, 2, 1]),
        ([4, 4, 2], [2, 2, 2], [2, 2, 2], [1, 2, 2, 1]),
        ([0, 4, 4, 2], [0, 2, 2, 2], [0, 2, 2, 2], [1, 2, 2, 1]),
        ([1, 4, 4, 2], [1, 2, 2, 2], [1, 2, 2, 2], [1, 9, 9, 1]),
        ([1, 4, 4, 2], [1, 2, 2, 2], [1, 2, 2, 2], [1, 0, 2, 1]),
        ([1, 4, 4, 2], [1, 2, 2, 1], [1, 2, 2, 1], [1, 2, 2, 2]),
    )
    def test_the_same_calls_are_errors(self, shape, output, gradient, window):
        x, y, dy = map(self.normal, (shape, output, gradient))
        options = {"ksize": window, "strides": [1, 2, 2, 1], "padding": "VALID"}
        self.assertSameOutcome(
            lambda: tf.raw_ops.MaxPoolGrad(orig_input=x, orig_output=y, grad=dy, **options)
        )


class OtherPoolingTest(TestCase):
    @parameterized.product(
        (
            {"window": 2, "strides": 2, "padding": "VALID"},
            {"window": 3, "strides": 1, "padding": "SAME"},
            {"window": [5, 2], "strides": [2, 3], "padding": "SAME"},
        ),
        pool=[tf.nn.max_pool2d, tf.nn.avg_pool2d],
        dtype=["float32", "float16", "bfloat16"],
    )
    def test_beside_a_convolution(self, window, strides, padding, pool, dtype):
        function = with_gradients(lambda x: pool(x, window, strides, padding))
        x = self.integers([2, 11, 9, 75], dtype)
        actual, counts = self.run_enabled(beside_a_convolution(function, "batch"), x)
        for ours, exact in zip(actual, function(tf.cast(x, "float64")), strict=True):
            self.assertWithinBound(ours, exact)
        self.assertNoCommonElements({"MaxPool", "AvgPool", "AvgPoolGrad"}, counts)

    @parameterized.parameters(
        ([1, 4, 4, 2], [1, 2, 3, 2]), ([4, 4, 2], [1, 2, 2, 2]), ([1, -4, 4, 2], [1, 2, 2, 2])
    )
    def test_the_same_gradients_are_errors(self, sizes, shape):
        options = {"ksize": [1, 2, 2, 1], "strides": [1, 2, 2, 1], "padding": "VALID"}
        function = beside_a_convolution(
            lambda dy, sizes: tf.raw_ops.AvgPoolGrad(orig_input_shape=sizes, grad=dy, **options),
            "nothing",
        )
        self.assertSameOutcome(lambda: function(tf.ones(shape), tf.constant(sizes)))


def padded(pool, zeros=((0, 0), (1, 2), (3, 0), (0, 0)), padding="VALID"):
    return lambda x: pool(tf.pad(x, zeros), 3, 2, padding)


@parameterized.parameters(tf.nn.max_pool2d, tf.nn.avg_pool2d)
class PaddedPoolingTest(TestCase):
    def test_the_pad_and_its_slice_are_taken_in(self, pool):
        for shapes, dtype in ("known", "float32"), ("batch", "float32"), ("rank", "bfloat16"):
            function = with_gradients(padded(pool))
            x = self.integers([2, 37, 9, 19], dtype)  # Some tie with the zeros, and some lose.
            step = beside_a_convolution(function, shapes)
            self.run_enabled(step, x)  # Folding the constants runs a Slice too.
            actual, counts = self.run_enabled(step, x)
            for ours, exact in zip(actual, function(tf.cast(x, "float64")), strict=True):
                self.assertWithinBound(ours, exact)
            self.assertEmpty([op for op in counts if op.endswith(("Pad", "Slice"))])

    def test_near_misses(self, pool):
        def read_twice(x):
            x = tf.pad(x, [[0, 0], [1, 1], [1, 1], [0, 0]])
            return pool(x, 3, 2, "VALID") * tf.reduce_mean(x)

        channels = padded(pool, ((0, 0), (1, 1), (1, 1), (0, 2)))
        for function in read_twice, channels, padded(pool, padding="SAME"):
            self.compare(beside_a_convolution(with_gradients(function)), self.normal([2, 8, 9, 5]))

    def test_empty_inputs(self, pool):
        function = beside_a_convolution(with_gradients(padded(pool)), "rank")
        for shape, pooled in ([0, 6, 6, 2], [0, 4, 4, 2]), ([2, 0, 6, 2], [2, 1, 4, 2]):
            (y, dx), _ = self.run_enabled(function, tf.ones(shape))
            self.assertAllEqual(y, np.zeros(pooled))
            self.assertEqual(dx.shape, shape)

    def test_any_slice_of_the_gradient(self, pool):
        def function(x, begin, size):
            gradient = with_gradients(lambda x: pool(x, 3, 2, "VALID"))(x)[1]
            return tf.slice(gradient, begin, size)

        step, x = beside_a_convolution(function), self.normal([3, 8, 9, 20])
        begin = tf.constant([1, 2, 0, 3])
        for size in [1, -1, 4, 17], [2, 0, 9, 1], [3, 1, 1, 1], [1, 1, -2, 1]:
            self.assertSameOutcome(lambda size=size: step(x, begin, tf.constant(size)))
