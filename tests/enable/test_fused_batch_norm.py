"""FusedBatchNorm, which Keras 2 makes, runs as fused elementwise ops beside a convolution."""

import numpy as np
import tensorflow as tf
from absl.testing import parameterized

from tests.enable.support import TestCase, beside_a_convolution

STATISTICS, GRADIENT = "_TfopsBatchStatistics", "_TfopsBatchGradient"
SHAPES = {
    "NHWC": [4, 5, 6, 19],
    "NCHW": [4, 19, 5, 6],
    "NDHWC": [2, 3, 4, 5, 19],
    "NCDHW": [2, 19, 3, 4, 5],
}


def step(activation=tf.identity, op=tf.raw_ops.FusedBatchNormV3, **options):
    """The result, the new moving statistics, and the three gradients."""

    def function(x, dy, scale, offset, mean, variance):
        with tf.GradientTape() as tape:
            tape.watch([x, scale, offset])
            vectors = {"scale": scale, "offset": offset, "mean": mean, "variance": variance}
            y, *statistics = op(x=x, **vectors, epsilon=0.01, **options)
            y = activation(y)
        return y, statistics[:2], tape.gradient(y, [x, scale, offset], dy)

    return function


class FusedBatchNormTest(TestCase):
    def operands(self, shape, dtype="float32", channels=19):
        vectors = (tf.abs(self.normal([channels])) + 0.5 for _ in range(4))
        return self.normal(shape, dtype) * 2 + 1, self.normal(shape, dtype), *vectors

    def assertAllSwapped(self, counts):
        self.assertEmpty([op for op in counts if "FusedBatchNorm" in op])
        self.assertEqual((counts[STATISTICS], counts[GRADIENT]), (1, 1))

    @parameterized.product(layout=list(SHAPES), training=[False, True], rate=[1.0, 0.25])
    def test_it_matches_stock(self, layout, training, rate):
        function = step(data_format=layout, is_training=training, exponential_avg_factor=rate)
        operands = self.operands(SHAPES[layout])
        self.assertAllSwapped(self.compare(beside_a_convolution(function), *operands))

    @parameterized.parameters("FusedBatchNorm", "FusedBatchNormV2")
    def test_earlier_versions(self, name):
        function = beside_a_convolution(step(op=getattr(tf.raw_ops, name)))
        self.assertAllSwapped(self.compare(function, *self.operands(SHAPES["NHWC"])))

    @parameterized.product(activation=[tf.nn.relu, tf.nn.relu6], shapes=["known", "batch"])
    def test_an_activation_takes_no_trip_of_its_own(self, activation, shapes):
        function = beside_a_convolution(step(activation), shapes)
        counts = self.compare(function, *self.operands(SHAPES["NHWC"]))
        self.assertAllSwapped(counts)
        self.assertEqual(counts["_TfopsPointwise"], 3)
        self.assertNoCommonElements(
            {"Relu", "Relu6", "ReluGrad", "Relu6Grad", "Sum", "Sub"}, counts
        )

    @parameterized.parameters("float16", "bfloat16")
    def test_a_half_type_is_rounded_once(self, dtype):
        x, dy, *vectors = self.operands(SHAPES["NHWC"], dtype)
        actual, counts = self.run_enabled(beside_a_convolution(step()), x, dy, *vectors)
        expected = step()(tf.cast(x, "float32"), tf.cast(dy, "float32"), *vectors)
        for ours, single in zip(*map(tf.nest.flatten, (actual, expected)), strict=True):
            self.assertWithinBound(ours, single)
        self.assertAllSwapped(counts)
        self.assertNotIn("Cast", counts)

    def test_a_frozen_layer_takes_one_trip_back(self):
        frozen = step(tf.nn.relu, is_training=False)
        function = beside_a_convolution(lambda *operands: frozen(*operands)[2][0])
        counts = self.compare(function, *self.operands(SHAPES["NHWC"]))
        self.assertAllSwapped(counts)
        self.assertEqual(counts["_TfopsPointwise"], 1)

    def test_statistics_do_not_drift(self):
        _, dy, *vectors = self.operands([16, 256, 256, 1], channels=1)
        x = 1e5 + 500 * dy
        (_, statistics, _), _ = self.run_enabled(beside_a_convolution(step()), x, dy, *vectors)
        exact = np.float64(x)
        self.assertAllClose(statistics, [[exact.mean()], [exact.var(ddof=1)]], 2e-7, atol=0)

    def test_a_gradient_in_a_graph_of_its_own(self):
        x, dy, scale, offset, *_ = self.operands(SHAPES["NHWC"])
        forward = beside_a_convolution(lambda x: tf.compat.v1.nn.fused_batch_norm(x, scale, offset))

        def function():
            with tf.GradientTape() as tape:
                tape.watch(x)
                y = forward(x)[0]
            return y, tape.gradient(y, x, dy)

        self.assertIn(STATISTICS, self.compare(function))

    def test_an_empty_batch(self):
        function = beside_a_convolution(step(), "batch")
        (y, statistics, gradients), _ = self.run_enabled(function, *self.operands([0, 5, 6, 19]))
        self.assertEqual([y.shape, gradients[0].shape], [[0, 5, 6, 19]] * 2)
        self.assertTrue(np.isnan(statistics).all())
        self.assertAllEqual(gradients[1:], np.zeros([2, 19]))

    @parameterized.parameters(2, 3, 4, 5)
    def test_a_vector_does_not_broadcast(self, index):
        operands = list(self.operands(SHAPES["NHWC"]))
        operands[index] = operands[index][:1]
        function = beside_a_convolution(step(exponential_avg_factor=0.5), "nothing")
        with self.assertRaisesRegex(tf.errors.InvalidArgumentError, "must each have 19 elements"):
            self.run_enabled(function, *operands)
