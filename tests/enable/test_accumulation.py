"""The input gradient of a wide 1 x 1 layer adds itself into the sum that it is part of."""

import keras
import tensorflow as tf
from absl.testing import parameterized

import tfops
from tests.enable.support import TestCase, kernels, traced
from tests.support import with_gradients

ADDS = "_TfopsConvBackpropInputAdd"


class AccumulationTest(TestCase):
    def layer(self, inputs=128, size=1, stride=1, dtype="float32"):
        w = tf.Variable(self.normal([size, size, inputs, 24], dtype))
        return lambda x: tf.nn.conv2d(x, w, stride, "SAME")

    def ops(self, branches, x, shapes="known"):
        def gradient(x):
            with tf.GradientTape() as tape:
                tape.watch(x)
                loss = sum(tf.reduce_sum(tf.sin(branch(x) / 16)) for branch in branches)
            return tape.gradient(loss, x)

        return self.compare(traced(gradient, shapes), x)

    @parameterized.product(stride=[1, 2, 3], shapes=["known", "batch"])
    def test_a_shortcut(self, stride, shapes):
        x = self.normal([3, 7, 8, 128])
        counts = self.ops([tf.identity, self.layer(stride=stride)], x, shapes)
        self.assertEqual((counts[ADDS], counts["AddN"]), (1, 0))

    def test_an_empty_batch(self):
        x = self.normal([0, 7, 8, 128])
        self.assertEqual(self.ops([tf.identity, self.layer()], x, "batch")[ADDS], 1)

    def test_many_branches(self):
        x, wide = self.normal([2, 7, 8, 128]), [self.layer(stride=stride) for stride in (2, 1, 2)]
        self.assertEqual(self.ops(wide, x)[ADDS], 2)
        self.assertEqual(self.ops([tf.square, *wide, self.layer(size=3)], x)[ADDS], 3)

    def test_near_misses(self):
        for options in ({"inputs": 16}, {"size": 3}, {"dtype": "float64"}):
            x = self.normal([2, 5, 5, options.get("inputs", 128)], options.get("dtype", "float32"))
            self.assertNotIn(ADDS, self.ops([tf.identity, self.layer(**options)], x))

    def test_terms_that_are_read_elsewhere_keep_their_values(self):
        w = tf.Variable(self.normal([1, 1, 128, 24]))

        def function(addend, dy):
            first, second = (tf.nn.conv2d_transpose(y, w, [2, 5, 5, 128], 1) for y in (dy, -dy))
            return tf.add_n([addend, first]), tf.add_n([addend, second]), second

        addend, dy = self.normal([2, 5, 5, 128]), self.normal([2, 5, 5, 24])
        before = addend.numpy().copy()
        self.assertEqual(self.compare(traced(function), addend, dy)[ADDS], 1)
        self.assertAllEqual(addend, before)

    def test_an_addend_of_another_shape(self):
        w, dy = tf.Variable(self.normal([1, 1, 128, 24])), self.normal([2, 5, 5, 24])
        function = traced(
            lambda x: tf.add_n([x, tf.nn.conv2d_transpose(dy, w, [2, 5, 5, 128], 1)]), "batch"
        )
        outcome = self.assertSameOutcome(lambda: function(self.normal([1, 5, 5, 128])))
        self.assertIs(outcome, tf.errors.InvalidArgumentError)

    def test_an_accelerated_model(self):
        x = keras.Input([6, 6, 128])
        model = keras.Model(x, keras.layers.Conv2D(128, 1)(x) + x)
        images, fast = self.normal([2, 6, 6, 128]), tfops.accelerate(model)
        actual, counts = kernels(lambda: traced(with_gradients(fast))(images))
        self.assertSame(actual, with_gradients(model)(images))
        self.assertEqual(counts[ADDS], 1)
