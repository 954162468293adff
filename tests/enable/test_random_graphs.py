"""Random graphs have the same values and gradients with the switch off and on.

Each seed is a graph of its own. TFOPS_GRAPH_SEEDS sets how many are tried.
"""

import os
import random

import numpy as np
import tensorflow as tf
from absl.testing import parameterized

from tests.enable.support import TestCase, traced

SHAPE = [2, 6, 6, 4]
SEEDS = int(os.environ.get("TFOPS_GRAPH_SEEDS", 24))


class Builder:
    """Every value has SHAPE, so any can feed any op. The same seed builds the same graph."""

    def __init__(self, seed, filters, bias):
        self.random = random.Random(seed)
        self.filters, self.bias = filters, bias

    def grow(self, values, steps, depth=0):
        values = list(values)
        for _ in range(steps):
            # Mostly the latest, which makes chains. Otherwise any, which shares tensors.
            x, y = (
                self.random.choice([values[-1], *values][: self.random.choice([1, None])])
                for _ in "xy"
            )
            waits = self.random.sample(values, 1) if self.random.random() < 0.15 else []
            ops = [self.convolve] * 3 + [self.combine] * 4 + [self.normalize, self.move]
            ops += [self.branch, self.loop] if depth < 2 and self.random.random() < 0.6 else []
            with tf.control_dependencies(waits):
                values.append(self.random.choice(ops)(x, y, depth))
        return values

    def convolve(self, x, y, depth):
        w, pads = self.filters, [[0, 0], [2, 0], [1, 1], [0, 0]]
        x = self.random.choice(
            [
                lambda: tf.nn.conv2d(x, w, 1, "SAME"),
                lambda: tf.nn.conv2d(tf.pad(x, pads), w, 1, "VALID"),
                lambda: tf.nn.convolution(x, w, 1, "SAME", dilations=2),
                lambda: tf.nn.depthwise_conv2d(x, w[..., :1], [1] * 4, "SAME"),
                lambda: tf.nn.conv2d_transpose(x, w, tf.shape(y), 1, "SAME"),
            ]
        )()
        x = tf.nn.bias_add(x, self.bias) if self.random.random() < 0.5 else x
        return self.random.choice([tf.identity, tf.nn.relu, tf.nn.relu6, tf.nn.elu])(x)

    def combine(self, x, y, depth):
        return self.random.choice(
            [
                lambda: x + y,
                lambda: x - y * self.bias,
                lambda: x * tf.sigmoid(y),
                lambda: x / (1 + tf.square(y)),
                lambda: tf.add_n([x, y, self.bias * x]) / 2,
                lambda: tf.nn.relu6(x + self.bias),
                lambda: x * tf.sigmoid(x),
                lambda: x + tf.reduce_mean(x * tf.tanh(y), [1, 2], keepdims=True),
            ]
        )()

    def normalize(self, x, y, depth):
        mean, variance = tf.nn.moments(x, [0, 1, 2])
        return tf.nn.batch_normalization(x, mean, variance, self.bias, self.bias + 1, 0.1)

    def move(self, x, y, depth):
        if self.random.random() < 0.5:
            return tf.gather(x, [3, 0, 0, 1], axis=3)
        return tf.transpose(tf.sin(tf.transpose(x, [0, 3, 1, 2])), [0, 2, 3, 1])

    def body(self, depth):
        """TensorFlow may trace it more than once."""
        seed = self.random.random()
        return lambda *values: type(self)(seed, self.filters, self.bias).grow(values, 3, depth + 1)[
            -1
        ]

    def branch(self, x, y, depth):
        first, second = self.body(depth), self.body(depth)
        taken = self.bias[self.random.randrange(4)] > 0
        return tf.cond(taken, lambda: first(x, y), lambda: second(y, x))

    def loop(self, x, y, depth):
        body = self.body(depth)
        return tf.while_loop(
            lambda i, _: i < 2, lambda i, x: (i + 1, tf.reshape(body(y, x), tf.shape(x))), (0, x)
        )[1]


class InferenceBuilder(Builder):
    """With the further ops that a chain takes."""

    def normalize(self, x, y, depth):
        return tf.nn.batch_normalization(x, self.bias, tf.square(self.bias), self.bias, None, 0.5)

    def move(self, x, y, depth):
        wide = tf.reshape(self.filters, [1, 3, 12, 4])
        return self.random.choice(
            [
                lambda: super(InferenceBuilder, self).move(x, y, depth),
                lambda: tf.nn.conv2d(tf.concat([x, y, tf.nn.leaky_relu(x)], 3), wide, 1, "SAME"),
                lambda: tf.nn.max_pool2d(
                    tf.pad(x, [[0, 0], [1, 0], [0, 1], [0, 0]]), 2, 1, "VALID"
                ),
                lambda: tf.nn.avg_pool2d(x, 3, 1, "SAME") * tf.reduce_mean(y, [1, 2], True),
                lambda: tf.reshape(tf.reshape(x, [tf.shape(x)[0], 4, 6, 6]) * 2, [-1, *SHAPE[1:]]),
                lambda: tf.transpose(tf.transpose(x, [0, 3, 1, 2]) + self.bias[0], [0, 2, 3, 1]),
                lambda: x * tf.nn.relu6(x + 3) / 6,
            ]
        )()


class RandomGraphTest(TestCase):
    @parameterized.parameters(*range(SEEDS))
    def test_graph(self, seed):
        def function(*inputs):
            x, filters, bias = inputs
            builder = Builder(seed, filters, bias)
            with tf.GradientTape() as tape:
                tape.watch(inputs)
                values = builder.grow([x, builder.convolve(x, x, 0)], 8)
                outputs = [values[-1], values[1], *builder.random.sample(values, 2)]
                loss = tf.add_n([tf.reduce_sum(tf.sin(y)) for y in outputs])
            return [*outputs, *tape.gradient(loss, inputs, unconnected_gradients="zero")]

        self.random = np.random.default_rng(seed)
        inputs = self.normal(SHAPE), self.normal([3, 3, 4, 4]) / 6, self.normal([4]) / 2
        step = traced(function, ["known", "batch", "rank"][seed % 3])
        expected = step(*inputs)
        actual, counts = self.run_enabled(step, *inputs)
        self.assertAllOurs(counts, {"_TfopsConvBackpropFilter"})
        for a, b in zip(actual, expected, strict=True):
            self.assertWithinBound(a, b)

    @parameterized.parameters(*range(SEEDS))
    def test_inference(self, seed):
        self.random = np.random.default_rng(seed)
        weights = self.normal([3, 3, 4, 4]) / 6, self.normal([4]) / 2
        variables = [tf.Variable(weight) for weight in weights]

        def function(x):
            filters, bias = variables if seed % 4 else (tf.constant(np.array(w)) for w in weights)
            builder = InferenceBuilder(seed, filters, bias)
            values = builder.grow([x, tf.nn.conv2d(x, filters * 2, 1, "SAME")], 12)
            return [values[-1], values[1], *builder.random.sample(values, 2)]

        step, x = traced(function, ["known", "batch", "rank"][seed % 3]), self.normal(SHAPE)
        expected = step(x)
        actual, counts = self.run_enabled(step, x)
        self.assertAllOurs(counts, {"_TfopsChain"})
        for a, b in zip(actual, expected, strict=True):
            self.assertWithinBound(a, b)
