"""The rule for the gradients of large dense layers, which applies only without oneDNN."""

import tensorflow as tf
from absl.testing import parameterized
from tensorflow.python.framework.test_util import IsMklEnabled

from tests.enable.support import TestCase
from tests.enable.test_pointwise import beside_a_convolution
from tests.support import with_gradients


class DenseTest(TestCase):
    @parameterized.parameters(
        (5, 2051, 4099, 2),
        (1, 2051, 4099, 1),
        (3, 1100, 1001, 1),
        (3, 70, 90, 0),
        (0, 1100, 1001, 0),
    )
    def test_gradients(self, rows, inputs, outputs, taken):
        function = beside_a_convolution(with_gradients(tf.matmul), "batch")
        counts = self.compare(function, self.normal([rows, inputs]), self.normal([inputs, outputs]))
        # A call that was handed back counts as both ops, beside the forward product.
        ours = counts["_TfopsMatMul"] - (counts["MatMul"] - 1)
        self.assertEqual(counts["_TfopsMatMul"] and ours, 0 if IsMklEnabled() else taken)

    @parameterized.parameters("transpose_a", "transpose_b")
    def test_bad_shapes_are_still_errors(self, flag):
        function = beside_a_convolution(
            lambda a, b: tf.raw_ops.MatMul(a=a, b=b, **{flag: True}), "nothing"
        )
        for shapes in ([2, 3], [4, 5]), ([3], [3, 3]):
            outcome = self.assertSameOutcome(lambda shapes=shapes: function(*map(tf.ones, shapes)))
            self.assertIs(outcome, tf.errors.InvalidArgumentError)
