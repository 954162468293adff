"""The rule for large dense layers."""

import tensorflow as tf
from absl.testing import parameterized
from tensorflow.python.framework.test_util import IsMklEnabled

import tfops
from tests.enable.support import TestCase, beside_a_convolution
from tests.support import with_gradients
from tfops import _trace


class DenseTest(TestCase):
    @parameterized.parameters(
        (5, 1100, 1001, 2),
        (40, 1100, 1001, 1 if IsMklEnabled() else 2),
        (1, 1100, 1001, 1),
        (3, 70, 90, 0),
        (0, 1100, 1001, 0),
    )
    def test_gradients(self, rows, inputs, outputs, taken):
        function = beside_a_convolution(with_gradients(tf.matmul), "batch")
        counts = self.compare(function, self.normal([rows, inputs]), self.normal([inputs, outputs]))
        # A call that was handed back counts as both ops, beside the forward product.
        ours = counts["_TfopsMatMul"] - (counts["MatMul"] - 1)
        self.assertEqual(counts["_TfopsMatMul"] and ours, taken)

    def test_a_small_product_gets_the_kernel_that_stock_would_run(self):
        function = beside_a_convolution(lambda a: tf.matmul(a, a, transpose_b=True))
        x = self.normal([70, 90])
        with tfops.enable():
            left = _trace.record(lambda: function(x)).left
        self.assertIn("_MklMatMul" if IsMklEnabled() else "MatMul", [note.op for note in left])

    @parameterized.product(dtype=["float16", "bfloat16"], rows=[1, 40])
    def test_half_types_in_all_three_products(self, dtype, rows):
        x, w = self.integers([rows, 600], dtype) / 64, self.normal([600, 500], dtype)
        function = with_gradients(tf.matmul)
        (y, *gradients), counts = self.run_enabled(beside_a_convolution(function), x, w)
        x, w, dy = (tf.cast(each, "float64") for each in (x, w, y))
        exact = x @ w, dy @ tf.transpose(w), tf.transpose(x) @ dy
        for actual, expected in zip([y, *gradients], exact, strict=True):
            self.assertWithinBound(actual, expected)
        if not IsMklEnabled():
            self.assertEqual((counts["_TfopsMatMul"], counts["MatMul"]), (3, 0))

    @parameterized.parameters("transpose_a", "transpose_b")
    def test_bad_shapes_are_still_errors(self, flag):
        function = beside_a_convolution(
            lambda a, b: tf.raw_ops.MatMul(a=a, b=b, **{flag: True}), "nothing"
        )
        for shapes in ([2, 3], [4, 5]), ([3], [3, 3]):
            outcome = self.assertSameOutcome(lambda shapes=shapes: function(*map(tf.ones, shapes)))
            self.assertIs(outcome, tf.errors.InvalidArgumentError)
