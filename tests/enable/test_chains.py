"""What a chain computes: each op, each fusion, and each place in a graph."""

import keras
import numpy as np
import tensorflow as tf
from absl.testing import parameterized

import tfops
from tests.enable import support
from tests.enable.support import traced

CHAIN = "_TfopsChain"
# What a graph that is one whole chain still runs. The chain's steps show under these names.
WHOLE = {
    CHAIN,
    "_TfopsConv",
    "_TfopsPointwise",
    "_TfopsMaxPool",
    "_TfopsAvgPool",
    "_TfopsTranspose",
}
WHOLE |= {"_Arg", "_Retval", "Const", "NoOp"}


class Weights(dict):
    """Makes a variable at the first call with its name."""

    def __call__(self, name, *shape, positive=False):
        if name not in self:
            with tf.init_scope():
                values = tf.random.normal(shape, stddev=np.prod(shape[:-1]) ** -0.5)
                self[name] = tf.Variable(abs(values) + 0.5 if positive else values)
        return self[name]


def conv(w, name, x, size=1, channels=24, stride=1, padding="SAME"):
    return tf.nn.conv2d(x, w(name, size, size, x.shape[-1], channels), stride, padding)


def depthwise(w, name, x, size=3, stride=1):
    return tf.nn.depthwise_conv2d(
        x, w(name, size, size, x.shape[-1], 1), [1, stride, stride, 1], "SAME"
    )


def statistics(w, name, channels):
    return [w(name + part, channels, positive=part == "v") for part in "mvos"]


def norm(w, name, x):
    return tf.nn.batch_normalization(x, *statistics(w, name, x.shape[-1]), 1e-3)


def fused_norm(w, name, x):
    mean, variance, offset, scale = statistics(w, name, x.shape[-1])
    return tf.compat.v1.nn.fused_batch_norm(x, scale, offset, mean, variance, is_training=False)[0]


def residual(w, x):
    y = tf.nn.relu(norm(w, "n0", conv(w, "a", x)))
    return tf.nn.relu(y + norm(w, "n1", conv(w, "b", y, 3)))


def dense_block(w, x):
    x = conv(w, "first", x)
    for i in range(3):
        y = conv(w, f"a{i}", tf.nn.relu(norm(w, f"n{i}", x)))
        x = tf.concat([x, conv(w, f"b{i}", y, 3, 10)], -1)
    return x


def squeeze_and_excite(w, x):
    y = tf.nn.silu(norm(w, "n", depthwise(w, "a", x)))
    squeezed = keras.layers.Reshape((1, 1, y.shape[-1]))(tf.reduce_mean(y, [1, 2]))
    return conv(w, "c", y * tf.sigmoid(conv(w, "b", squeezed, channels=y.shape[-1])))


def hard_swish(w, x):
    y = conv(w, "a", x) * 3
    return y * (tf.nn.relu6(y + 3) / 6)


def pad(x):
    return tf.pad(x, [[0, 0], [2, 1], [0, 3], [0, 0]])


def twice(y):
    return tf.concat([y, y * 2, y], 3)


# Each with the most elementwise steps that may be left beside its convolutions.
BLOCKS = {
    "residual": (residual, 0),
    "dense_block": (dense_block, 0),
    "squeeze_and_excite": (squeeze_and_excite, 1),
    "hard_swish": (hard_swish, 0),
    "leaky": (lambda w, x: tf.nn.leaky_relu(norm(w, "n", conv(w, "a", x, 5, stride=2)), 0.3), 0),
    "fused_norm": (lambda w, x: conv(w, "a", tf.nn.relu(fused_norm(w, "n", x)), 3), 0),
    "patches": (lambda w, x: tf.sigmoid(conv(w, "a", norm(w, "n", x), 2, 5, 2, "VALID")), 0),
    "pad_max": (lambda w, x: tf.nn.max_pool2d(pad(conv(w, "a", x) - 1), 3, 2, "VALID"), 0),
    "pad_average": (lambda w, x: tf.nn.avg_pool2d(pad(conv(w, "a", x)), 2, 1, "VALID"), 0),
    "pad_same": (lambda w, x: tf.nn.avg_pool2d(pad(conv(w, "a", x)), 3, 2, "SAME"), 0),
    "branches": (
        lambda w, x: tf.concat([conv(w, "a", x), tf.nn.max_pool2d(x, 3, 1, "SAME"), x], 3),
        1,
    ),
    "twice": (lambda w, x: twice(conv(w, "a", x)), 2),
    "attention": (lambda w, x: x * tf.sigmoid(conv(w, "a", x, 3, 1)), 1),
    "clip": (lambda w, x: tf.maximum(tf.minimum(conv(w, "a", x), 0.5), -0.25), 2),
    "positions": (lambda w, x: conv(w, "a", x) + w("p", 12, 10, 24), 1),
    "head": (
        lambda w, x: tf.nn.relu(
            tf.reduce_mean(conv(w, "a", x), [1, 2]) @ w("d", 24, 7) + w("b", 7)
        ),
        1,
    ),
    "batch_mean": (lambda w, x: tf.reduce_mean(conv(w, "a", x), [-4, -3]), 1),
    "outputs": (lambda w, x: [(y := conv(w, "a", x)), tf.reshape(y, [-1, 6]), conv(w, "b", y)], 2),
}


class BlockTest(support.TestCase):
    @parameterized.product(name=list(BLOCKS), shapes=["known", "batch"])
    def test_is_one_chain(self, name, shapes):
        block, most_left = BLOCKS[name]
        w = Weights()
        counts = self.compare(
            traced(lambda x: block(w, x), shapes), tf.random.normal([3, 12, 10, 20])
        )
        self.assertContainsSubset(counts, WHOLE)
        self.assertEqual(counts[CHAIN], 1)
        self.assertLessEqual(counts["_TfopsPointwise"], most_left)

    @parameterized.product(name=["residual", "dense_block", "squeeze_and_excite"], batch=[8, 11])
    def test_a_large_batch_runs_in_groups(self, name, batch):
        w = Weights()
        function = traced(lambda x: BLOCKS[name][0](w, x))
        counts = self.compare(function, tf.random.normal([batch, 170, 170, 20]))
        self.assertGreater(counts["_TfopsConv"], 7)

    def test_wide_layers_behind_a_relu(self):
        """They leave out the zeros, whether they read, write or add through a map or not."""
        w = Weights()

        def function(x):
            y = tf.nn.relu(conv(w, "a", tf.nn.relu(norm(w, "n", x)), channels=256))
            y = tf.nn.relu(conv(w, "b", y, channels=128) + x)
            return tf.concat([tf.sigmoid(conv(w, "c", y, 3, 188, stride=2)), x[:, ::2, ::2]], 3)

        counts = self.compare(traced(function), tf.random.normal([2, 26, 24, 128]))
        self.assertEqual(counts["_TfopsConv"], 3)

    @parameterized.parameters(1, 2, 3)
    def test_channels_first_is_converted_only_at_the_ends(self, rank):
        def build(layout):
            axis = 1 if layout == "channels_first" else -1
            convolve = getattr(keras.layers, f"Conv{rank}D")
            x = keras.Input((5, *[8] * rank) if axis == 1 else (*[8] * rank, 5))
            y = convolve(6, 3, padding="same", data_format=layout)(x)
            y = keras.layers.BatchNormalization(axis, beta_initializer="normal")(y)
            y = keras.layers.Concatenate(axis)([keras.ops.relu(y), y])
            return keras.Model(x, convolve(4, 1, data_format=layout)(y))

        first, last = build("channels_first"), build("channels_last")
        first.set_weights(last.get_weights())
        x = np.random.normal(size=(2, *[8] * rank, 5)).astype("float32")
        y, counts = self.run_enabled(tf.function(first), np.moveaxis(x, -1, 1))
        self.assertSame(np.moveaxis(y, 1, -1), last(x))
        self.assertEqual(counts[CHAIN], 1)
        if rank > 1:  # Keras transposes round each 1-D convolution.
            self.assertEqual(counts["_TfopsTranspose"], 2)

    def test_an_unknown_op_ends_a_chain_and_another_starts(self):
        w = Weights()

        def function(x):
            y = conv(w, "a", x)
            return conv(w, "b", tf.tanh(y)) + y

        counts = self.compare(traced(function), tf.random.normal([2, 6, 6, 4]))
        self.assertEqual((counts[CHAIN], counts["Tanh"]), (2, 1))

    def test_a_large_mean_keeps_its_digits(self):
        w = Weights()
        mean, one = tf.Variable(tf.fill([16], 1e6)), tf.ones([16])
        x = 1e6 + tf.random.normal([2, 4, 4, 16])
        fused = tf.compat.v1.nn.fused_batch_norm
        self.compare(traced(lambda x: conv(w, "a", (x - mean) / 3)), x)
        function = traced(
            lambda x: conv(w, "a", fused(x, one, one, mean, one, is_training=False)[0])
        )
        self.assertSame(self.run_enabled(function, x)[0], conv(w, "a", (x - mean) / 1.001**0.5 + 1))

    def test_what_is_not_finite_goes_where_stock_has_it(self):
        w = Weights()
        x = np.random.normal(size=(1, 4, 4, 2)).astype("float32")
        x[0, 0, 0, 0], x[0, 3, 3, 1] = np.nan, np.inf
        divisor = tf.Variable([0.0, 1, 1e-30])

        def function(x):
            y = conv(w, "a", x, channels=3)
            return y / divisor, tf.nn.max_pool2d(y, 2, 2, "VALID"), tf.maximum(y, 1.0)

        step = traced(function)
        self.assertSameOutcome(lambda: step(tf.constant(x)))

    def test_the_layers_of_tfops_are_chained(self):
        model = keras.Sequential([tfops.layers.Conv2D(8, 3), tfops.layers.BatchNormalization()])
        x = tf.random.normal([2, 9, 9, 3])
        model(x)
        self.assertContainsSubset(self.compare(tf.function(model), x), WHOLE)

    def test_an_algorithm_that_a_call_names_must_serve(self):
        filters = tf.Variable(tf.ones([1, 1, 4, 4]))
        function = traced(lambda x: tfops.conv2d(x, filters, 1, "SAME", algorithm="winograd"))
        with tfops.enable(), self.assertRaisesRegex(tf.errors.InvalidArgumentError, "cannot serve"):
            function(tf.ones([1, 4, 4, 4]))


class PlaceTest(support.TestCase):
    @parameterized.parameters(True, False)
    def test_in_a_branch(self, taken):
        w = Weights()

        def function(x, flag):
            y = conv(w, "a", x)
            return y, tf.cond(flag, lambda: residual(w, y), lambda: y * 2)

        counts = self.compare(traced(function), tf.random.normal([2, 6, 6, 4]), tf.constant(taken))
        self.assertEqual(counts[CHAIN], 1 + taken)

    def test_in_a_loop(self):
        w = Weights()

        def function(x):
            step = lambda i, y: (i + 1, residual(w, y) / 2)  # noqa: E731
            return tf.while_loop(lambda i, _: i < 3, step, (0, x))[1]

        self.assertEqual(self.compare(traced(function), tf.random.normal([2, 6, 6, 24]))[CHAIN], 3)

    def test_a_node_that_is_skipped_does_not_take_others_with_it(self):
        with tf.Graph().as_default(), tfops.enable(), tf.compat.v1.Session() as session:
            x = tf.compat.v1.placeholder(tf.float32, [1, 2, 2, 3])
            flag = tf.compat.v1.placeholder(tf.bool, [])
            y = tf.nn.conv2d(x, tf.ones([1, 1, 3, 3]), 1, "SAME") * 2
            off, on = tf.raw_ops.Switch(data=x, pred=flag)
            merged = tf.raw_ops.Merge(inputs=[y + on, -off])[0]
            results = session.run([y, merged], {x: np.ones(x.shape), flag: False})
        self.assertAllEqual([np.unique(result) for result in results], [[6], [-1]])

    def test_only_the_frozen_part_of_a_training_step(self):
        frozen = keras.Sequential([keras.layers.Conv2D(8, 3), keras.layers.BatchNormalization()])
        frozen.trainable = False
        model = keras.Sequential([keras.Input((9, 9, 3)), frozen, keras.layers.Conv2D(4, 3)])
        model.compile("sgd", "mse", jit_compile=False)
        x, y, start = tf.random.normal([2, 9, 9, 3]), tf.ones([2, 5, 5, 4]), model.get_weights()

        def train():
            model.set_weights(start)
            model.train_on_batch(x, y)
            return model.get_weights()

        counts = self.compare(train)
        self.assertEqual((counts[CHAIN], counts["_TfopsConv"]), (1, 2))

    def test_none_under_a_tape(self):
        w = Weights()
        function = traced(lambda x: residual(w, x))
        x = tf.random.normal([2, 6, 6, 4])
        function(x)

        def gradients():
            with tf.GradientTape() as tape:
                y = function(x)
            return tape.gradient(y, list(w.values()))

        self.assertNotIn(CHAIN, self.compare(gradients))
