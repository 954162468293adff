"""The rules for gathers and transposes."""

import tensorflow as tf
from absl.testing import parameterized

import tfops
from tests.enable.support import TestCase, traced
from tests.support import BOUNDS, with_gradients
from tfops import _trace


class GatherTest(TestCase):
    @parameterized.parameters(*BOUNDS)
    def test_tensors_and_variables(self, dtype):
        params = self.integers([2, 5, 3], dtype)
        variable = tf.Variable(params)
        indices = tf.constant([[1, 0, 1], [0, 0, 1]])
        for options in {}, {"axis": -1}, {"axis": 1, "batch_dims": 1}:
            function = with_gradients(lambda x, i, options=options: tf.gather(x, i, **options))
            for way in function, traced(function):
                self.assertIn("_TfopsGather", self.compare(way, params, indices))
        for function in (
            variable.sparse_read,
            lambda i: tf.raw_ops.ResourceGather(
                resource=variable.handle, indices=i, dtype=dtype, batch_dims=1
            ),
        ):
            for way in function, traced(function):
                counts = self.compare(way, indices)
                self.assertEqual((counts["_TfopsResourceGather"], counts["ResourceGather"]), (1, 0))

    def test_a_gather_keeps_its_place_between_assignments(self):
        variable = tf.Variable(tf.zeros([3, 2]))

        @tf.function
        def function(indices):
            variable.assign(tf.ones([3, 2]))
            first = tf.gather(variable, indices)
            variable.scatter_add(tf.IndexedSlices(first, indices))
            return first, tf.gather(variable, indices)

        self.assertEqual(self.compare(function, tf.constant([2, 0]))["_TfopsResourceGather"], 2)

    @parameterized.parameters("int32", "complex64", "string")
    def test_other_types_stay_stock(self, dtype):
        params = tf.zeros([4, 2], dtype)
        _, counts = self.run_enabled(traced(tf.gather), params, tf.constant([1]))
        self.assertEqual((counts["GatherV2"], counts["_TfopsGather"]), (1, 0))

    @parameterized.parameters(
        ([4, 2], [4], 0, 0),
        ([4, 2], [-1], 0, 0),
        ([4, 0], [9], 0, 0),
        ([0, 2], [0], 0, 0),
        ([4, 2], [0], 2, 0),
        ([4, 2], [0], [0], 0),
        ([], [0], 0, 0),
        ([4, 2], [[0], [1]], 1, 1),
        ([2, 2], [[0], [1]], 0, 1),
        ([2, 2], [[0], [1]], 1, -1),
        ([40000], tf.constant([3], "int16"), 0, 0),
    )
    def test_the_same_calls_are_errors(self, shape, indices, axis, batch_dims):
        def function(params, indices, axis):
            return tf.raw_ops.GatherV2(
                params=params, indices=indices, axis=axis, batch_dims=batch_dims
            )

        inputs = self.normal(shape), tf.constant(indices), tf.constant(axis)
        self.assertSameOutcome(lambda: function(*inputs))

    def test_a_bad_index_has_stocks_message(self):
        variable = tf.Variable(tf.ones([4, 2]))
        with self.assertRaisesRegex(
            tf.errors.InvalidArgumentError, r"\[1\] = -1 is not in \[0, 4\)\s"
        ):
            self.run_enabled(tf.gather, variable, [0, -1])


class TransposeTest(TestCase):
    @parameterized.product(
        order=[[0, 2, 1], [0, 3, 1, 2], [0, 2, 3, 1], [0, 4, 1, 2, 3], [0, 2, 3, 4, 1]],
        dtype=["float16", "float64"],
    )
    def test_layout_conversions(self, order, dtype):
        function = with_gradients(lambda x: tf.sin(tf.transpose(x, order)))
        for way in function, traced(function):
            counts = self.compare(way, self.normal([2, 3, 4, 5, 6][: len(order)], dtype))
            self.assertEqual((counts["_TfopsTranspose"], counts["Transpose"]), (2, 0))

    @parameterized.parameters([[1, 0]], [[0, 2, 1, 3]], [[3, 0, 1, 2]], [[0, 2, 3, 4, 5, 1]])
    def test_other_orders_stay_stock(self, order):
        x = self.normal([2, 3, 4, 2, 3, 2][: len(order)])
        counts = self.compare(traced(lambda x: tf.transpose(x, order)), x)
        self.assertEqual((counts["_TfopsTranspose"], counts["Transpose"]), (0, 1))
        # The order is no constant here, so it is the kernel that declines.
        function = traced(tf.transpose)
        self.compare(function, x, tf.constant(order))
        with tfops.enable():
            trace = _trace.record(lambda: function(x, tf.constant(order)))
        self.assertEqual([left.reason for left in trace.left], ["it is no layout conversion"])

    @parameterized.parameters([[0, 2, 1]], [[0, 2, 2, 1]], [[[0, 2, 3, 1]]], [[0, -1, 1, 2]])
    def test_the_same_orders_are_errors(self, order):
        x = self.normal([2, 3, 4, 5])
        self.assertSameOutcome(lambda: tf.raw_ops.Transpose(x=x, perm=order))
