"""The rule that fuses elementwise ops, which applies in graphs that hold a convolution."""

import keras
import numpy as np
import tensorflow as tf
from absl.testing import parameterized

import tfops
from tests.enable.support import TestCase, beside_a_convolution, kernels, traced
from tests.support import with_gradients

FUSED = "_TfopsPointwise"
MOMENTS = "_TfopsMoments"
AXES = [0, 1, 2]
SPECIAL = [0, -0.0, 1, -1, 6, 7, 1e-30, 3e38, 50, -50, -87, -200, np.inf, -np.inf, np.nan]


class PointwiseTest(TestCase):
    def ops(self, function, *shapes, known="known"):
        return self.compare(beside_a_convolution(function, known), *map(self.normal, shapes))

    def training_ops(self, layer, activation, shapes="known"):
        """The same, for a normalization with its activation and their gradient."""
        layer.build([None, 6, 7, 24])

        def function(x, dy):
            with tf.GradientTape() as tape:
                tape.watch(x)
                y = activation(layer(x, training=True))
            return y, tape.gradient(y, x, dy)

        inputs = (self.normal([4, 6, 7, 24], layer.compute_dtype) for _ in range(2))
        return self.compare(beside_a_convolution(function, shapes), *inputs)

    @parameterized.product(shapes=["known", "batch"], axis=[-1, 1])
    def test_batch_normalization_takes_few_trips(self, shapes, axis):
        layer = keras.layers.BatchNormalization(axis)
        layer.build([None, 6, 7, 8])

        def function(x, dy):
            with tf.GradientTape() as tape:
                tape.watch(x)
                y = tf.nn.relu6(layer(x, training=True))
            return y, tape.gradient(y, [x, *layer.trainable_weights], dy)

        counts = self.ops(function, [4, 6, 7, 8], [4, 6, 7, 8], known=shapes)
        large = {"Mean", "Sum", "Tile", "BroadcastTo", "Relu6", "Relu6Grad", "SquaredDifference"}
        self.assertNoCommonElements(large, counts)

    @parameterized.product(
        shapes=["known", "batch"], activation=[tf.nn.relu, tf.nn.relu6, tf.nn.leaky_relu]
    )
    def test_batch_normalization_in_float64(self, shapes, activation):
        counts = self.training_ops(
            keras.layers.BatchNormalization(dtype="float64"), activation, shapes
        )
        self.assertEqual(counts[MOMENTS], 1)
        self.assertNoCommonElements({"Mean", "Sum", "Tile", "BroadcastTo", "Relu", "Cast"}, counts)

    @parameterized.parameters("float16", "float64")
    def test_a_tile_that_is_no_broadcast(self, dtype):
        function = beside_a_convolution(lambda x, y: tf.tile(x, [2, 3]) * y + y)
        counts = self.compare(function, self.normal([2, 5], dtype), self.normal([4, 15], dtype))
        self.assertEqual((counts[FUSED], counts["Tile"]), (1, 0))

    @parameterized.product(dtype=["float16", "bfloat16"], shapes=["known", "batch"])
    def test_half_types_round_after_each_op(self, dtype, shapes):
        def function(x, y, scale):
            z = tf.cast(tf.cast(x * y - y, "float32") * scale, dtype)
            return tf.nn.relu6(z) / y, tf.reduce_sum(tf.cast(x, "float32"), AXES), tf.shape(z)

        inputs = self.normal([3, 5, 7, 11], dtype), self.normal([7, 1], dtype), self.normal([11])
        (actual, sums, shape), counts = self.run_enabled(
            beside_a_convolution(function, shapes), *inputs
        )
        self.assertAllEqual(actual, function(*inputs)[0])
        self.assertSame([sums, shape], function(*inputs)[1:])
        self.assertEqual((counts[FUSED], counts["Cast"]), (2, 0))

    @parameterized.parameters("float16", "bfloat16")
    def test_a_bias_gradient_of_a_half_type_is_rounded_once(self, dtype):
        def function(dy, y):
            masked = tf.raw_ops.ReluGrad(gradients=dy, features=y)
            return masked, tf.raw_ops.BiasAddGrad(out_backprop=masked)

        inputs = (self.integers([8, 40, 40, 11], dtype) for _ in range(2))
        (masked, sums), counts = self.run_enabled(beside_a_convolution(function), *inputs)
        self.assertAllEqual(sums, tf.cast(tf.reduce_sum(tf.cast(masked, "float32"), AXES), dtype))
        self.assertEqual((counts[FUSED], counts["BiasAddGrad"]), (1, 0))

    @parameterized.product(
        dtype=["float32", "bfloat16"],
        shape=[[8, 500, 11], [8, 30, 20, 11], [4, 5, 6, 20, 3]],
        layout=["NHWC", "NCHW"],
    )
    def test_a_lone_bias_gradient(self, dtype, shape, layout):
        # Stock sums bfloat16 in bfloat16, where a sum of ones stops at 256.
        function = beside_a_convolution(
            lambda dy: tf.raw_ops.BiasAddGrad(out_backprop=dy, data_format=layout)
        )
        dy = tf.abs(self.integers(shape, dtype))
        channels_last = np.moveaxis(np.float64(dy), 1 if layout == "NCHW" else -1, -1)
        exact = channels_last.reshape(-1, channels_last.shape[-1]).sum(0)
        self.assertAllEqual(self.run_enabled(function, dy)[0], tf.cast(exact, dtype))

    @parameterized.product(dtype=["float16", "bfloat16"], shapes=["known", "batch"])
    def test_squeeze_and_excite_in_a_half_type(self, dtype, shapes):
        def function(x, dy):
            with tf.GradientTape() as tape:
                tape.watch(x)
                y = x * tf.reduce_mean(tf.square(x), [1, 2], keepdims=True)
            return y, tape.gradient(y, x, dy)

        inputs = [self.integers([3, 2, 2, 11], dtype) for _ in range(2)]
        counts = self.compare(beside_a_convolution(function, shapes), *inputs)
        self.assertNoCommonElements({"Mean", "Tile", "BroadcastTo"}, counts)

    @parameterized.parameters(
        ([16, 256, 256, 1], (0, 1, 2)),
        ([1, 256, 256, 16], (0, 1, 2)),
        ([16, 65536, 4], (0, 1)),
        ([16, 4, 65536], (0, 2)),
        ([2**20, 4], (0,)),
        ([3, 5000], (0,)),
    )
    def test_statistics_are_as_good_as_float64s(self, shape, axes):
        x = 1e5 + 500 * self.normal(shape)
        moments, counts = self.run_enabled(
            beside_a_convolution(lambda x: tf.nn.moments(x, axes)), x
        )
        exact = np.float64(x)
        self.assertAllClose(moments, [exact.mean(axes), exact.var(axes)], 2e-7, atol=0)
        self.assertEqual(counts[MOMENTS], 1)

    @parameterized.product(shapes=["known", "batch"], dtype=["float32", "bfloat16"])
    def test_moments_by_squared_difference(self, shapes, dtype):
        def variance(x):
            x = tf.cast(x, "float32")
            mean = tf.reduce_mean(x, AXES, keepdims=True)
            squares = tf.math.squared_difference(x, tf.stop_gradient(mean))
            return mean, tf.reduce_mean(squares, AXES, keepdims=True), tf.shape(squares)

        x = self.normal([4, 5, 6, 20], dtype)
        counts = self.compare(beside_a_convolution(variance, shapes), x)
        self.assertEqual((counts[MOMENTS], counts[FUSED], counts["Cast"]), (1, 0, 0))

    def test_moments_of_what_is_not_finite_or_not_there(self):
        x = self.normal([2, 3, 3, 16]).numpy()
        x[0, 0, 0, :3] = x[1, 1, 1, 3:6] = np.inf, -np.inf, np.nan
        function = beside_a_convolution(lambda x: tf.nn.moments(x, AXES), "nothing")
        with np.errstate(all="ignore"):
            for each in x, x[:0], x[0, 0]:
                self.assertSameOutcome(lambda each=each: function(each))

    @parameterized.parameters(
        lambda x, y, mean: tf.reduce_mean(tf.square(y - mean), AXES, keepdims=True),
        lambda x, y, mean: tf.reduce_mean(tf.square(x - mean), [0, 1, 3], keepdims=True),
        lambda x, y, mean: tf.reduce_mean(tf.square(x - mean), AXES),
        lambda x, y, mean: tf.reduce_sum(tf.square(x - mean), AXES, keepdims=True),
    )
    def test_near_misses_of_moments(self, spread):
        counts = self.ops(
            lambda x, y: spread(x, y, tf.reduce_mean(x, AXES, keepdims=True)), *[[2, 3, 4, 16]] * 2
        )
        self.assertNotIn(MOMENTS, counts)

    @parameterized.parameters(
        (tf.nn.relu, "float32"),
        (tf.nn.relu6, "float32"),
        (tf.nn.silu, "float32"),
        (tf.nn.relu6, "mixed_bfloat16"),
    )
    def test_an_activation_whose_gradient_computes_its_input_again(self, activation, dtype):
        layer = keras.layers.BatchNormalization(
            gamma_initializer=keras.initializers.Constant(4), dtype=dtype
        )
        self.assertEqual(self.training_ops(layer, activation)[MOMENTS], 1)

    @parameterized.product(slope=[0.1, 0.2, -0.7, 3], dtype=["float32", "mixed_bfloat16"])
    def test_a_leaky_relu_and_its_gradient_join_the_normalization(self, slope, dtype):
        layer = keras.layers.BatchNormalization(dtype=dtype)
        counts = self.training_ops(layer, lambda x: tf.nn.leaky_relu(x, slope))
        self.assertEmpty([op for op in counts if "LeakyRelu" in op])

    @parameterized.product(
        activation=[
            tf.nn.gelu,
            lambda x: tf.nn.gelu(x, True),
            tf.tanh,
            lambda x: tf.sigmoid(x) * x,
        ],
        dtype=["float32", "mixed_bfloat16"],
        shapes=["known", "batch"],
    )
    def test_smooth_activations_and_their_gradients(self, activation, dtype, shapes):
        layer = keras.layers.BatchNormalization(dtype=dtype)
        counts = self.training_ops(layer, activation, shapes)
        stock = {"Erfc", "Exp", "Pow", "Tanh", "TanhGrad", "Sigmoid", "SigmoidGrad"}
        self.assertNoCommonElements(stock | {"_UnaryOpsComposition"}, counts)

    def test_sums_share_the_trip_of_what_they_add_up(self):
        def function(x, y):
            masked = tf.raw_ops.ReluGrad(gradients=x, features=tf.sin(y))
            return masked, tf.reduce_sum(masked, AXES), tf.reduce_sum(masked * y, AXES)

        self.assertEqual(self.ops(function, [2, 3, 4, 5], [2, 3, 4, 5])[FUSED], 1)

    def test_a_sum_that_is_larger_than_its_neighbour(self):
        def function(x, y):
            z = tf.square(tf.reduce_max(y) + x)
            return z, tf.reduce_sum(z, [0, 1]), tf.reduce_sum(z * y, [0, 1])

        self.assertEqual(self.ops(function, [1, 3, 4], [5, 3, 4])[FUSED], 1)

    @parameterized.parameters(
        lambda x, y: (z := x * y + x, tf.reduce_sum(z * tf.sin(z), AXES)),
        lambda x, y: (z := x * y + x, tf.reduce_sum(z, AXES), tf.reduce_sum(z, [1, 2])),
        lambda x, y: (z := x * y + x, tf.reduce_sum(z, AXES), tf.reduce_mean(z, AXES)),
        lambda x, y: (m := tf.reduce_mean(x, AXES), tf.reduce_mean(x * m, AXES)),
    )
    def test_sums_that_need_a_trip_of_their_own(self, function):
        self.assertEqual(self.ops(function, [2, 3, 4, 5], [2, 3, 4, 5])[FUSED], 2)

    def test_an_input_is_not_overwritten_before_its_last_reader(self):
        def function(x, y):
            x = tf.sin(x)  # Its memory is free to take.
            z = x * y + y
            return z, tf.reduce_sum(z * x, AXES)

        self.assertEqual(self.ops(function, [4, 16, 16, 9], [9])[FUSED], 1)

    @parameterized.product(counts=[[3, 4, 1], [1, 2, 5], [1, 1, 1]], dtype=["float32", "bfloat16"])
    def test_tile(self, counts, dtype):
        def function(x, y, counts):
            return tf.tile(x, counts) * y + tf.reduce_max(x)

        shape = np.array([3, 4, 5]) // counts
        inputs = self.normal(shape, dtype), self.normal([3, 4, 5], dtype), tf.constant(counts)
        self.assertNotIn("Tile", self.compare(beside_a_convolution(function), *inputs))

    @parameterized.parameters(
        ([3, 1, 5], [4, 1]), ([], []), ([700], []), ([2, 5000], [5000]), ([9, 70, 3], [9, 70, 1])
    )
    def test_broadcasting_and_its_gradients(self, x, y):
        function = with_gradients(lambda x, y: tf.nn.relu(x * y - y) / (2 + tf.square(x)))
        self.assertIn(FUSED, self.ops(function, x, y))
        self.assertIn(FUSED, self.ops(function, x, y, known="nothing"))

    @parameterized.parameters(
        tf.add,
        tf.subtract,
        tf.divide,
        tf.math.squared_difference,
        lambda x, y: tf.nn.relu(x) + tf.nn.relu6(y),
        lambda x, y: tf.sigmoid(x) * y / x,
        lambda x, y: tf.nn.silu(x) / y,
        lambda x, y: tf.exp(-x) + tf.tanh(y),
        lambda x, y: tf.math.erfc(x) + y,
        lambda x, y: tf.nn.leaky_relu(x, 0.5) - tf.nn.leaky_relu(y, 0.25),
    )
    def test_special_values(self, op):
        x, y = (tf.constant(grid, "float32") for grid in np.meshgrid(SPECIAL, SPECIAL))
        function = beside_a_convolution(lambda x, y, one: op(x, y) * one)
        inputs = x, y, tf.ones([])
        actual, counts = self.run_enabled(function, *inputs)
        self.assertIn(FUSED, counts)
        with np.errstate(all="ignore"):
            # Eager ops are the plain kernels, or oneDNN's.
            self.assertAllClose(actual, op(x, y), rtol=1e-6, atol=1e-18)

    def test_nothing_to_sum(self):
        function = beside_a_convolution(
            lambda x: [tf.reduce_sum(x * x, [0, 1]), tf.reduce_mean(x, [0, 1])], "rank"
        )
        (sums, means), _ = self.run_enabled(function, tf.zeros([0, 3, 2]))
        self.assertAllEqual(sums, [0, 0])
        self.assertTrue(np.isnan(means).all())

    @parameterized.parameters(
        lambda x, y: x * y + x,
        lambda x, y: tf.add_n([x, y[:1]]) * x,
        lambda x, y: tf.raw_ops.ReluGrad(gradients=x, features=y[:1]) * x,
        lambda x, y: tf.broadcast_to(x, tf.shape(y[:1])) * x,
        lambda x, y: tf.tile(x, tf.shape(y)[:1]) * x,
        lambda x, y: tf.reduce_sum(x * x, [0, 2]),
        lambda x, y: tf.reduce_sum(x * x, [0, -2]),
    )
    def test_bad_shapes_are_still_errors(self, function):
        hidden, inputs = (
            beside_a_convolution(function, "nothing"),
            [tf.ones([2, 3]), tf.ones([4, 3])],
        )
        self.assertIs(
            self.assertSameOutcome(lambda: hidden(*inputs)), tf.errors.InvalidArgumentError
        )

    def test_one_op_alone_is_taken_as_a_convolutions_input_but_not_as_its_filter(self):
        def function(x, gate, w):
            return tf.nn.conv2d(x * gate, w / 2, 1, "SAME")

        inputs = map(self.normal, ([2, 5, 5, 3], [2, 1, 1, 3], [1, 1, 3, 4]))
        counts = self.compare(traced(function), *inputs)
        self.assertEqual((counts[FUSED], counts["Mul"] + counts["RealDiv"]), (1, 1))

    @parameterized.parameters(tf.add, lambda y, z: tf.add_n([z, y]))
    def test_a_lone_addition_is_taken_behind_a_convolution(self, add):
        function = traced(with_gradients(lambda x, w, z: add(tf.nn.conv2d(x, w, 1, "SAME"), z)))
        inputs = map(self.normal, ([2, 5, 5, 3], [1, 1, 3, 4], [2, 5, 5, 4]))
        self.assertNoCommonElements({"AddV2", "AddN"}, self.compare(function, *inputs))

    def test_a_lone_gradient_is_taken_behind_a_convolution(self):
        def function(x, w, z):
            return tf.raw_ops.ReluGrad(gradients=tf.nn.conv2d(x, w, 1, "SAME"), features=z)

        inputs = map(self.normal, ([2, 5, 5, 3], [1, 1, 3, 4], [2, 5, 5, 4]))
        counts = self.compare(traced(function), *inputs)
        self.assertEqual((counts[FUSED], counts["ReluGrad"]), (1, 0))

    @parameterized.product(
        mask=[[], [4, 1, 1], [4, 3, 5], [2, 4, 1, 5]], dtype=["bfloat16", "float32", "float64"]
    )
    def test_a_choice_between_a_tensor_and_zero(self, mask, dtype):
        x = tf.cast(np.resize(SPECIAL, [4, 3, 5]), dtype)
        function = beside_a_convolution(lambda x, keep: tf.where(keep, x, tf.zeros([], dtype)))
        keep = self.normal(mask) > 0
        actual, counts = self.run_enabled(function, x, keep)
        self.assertAllEqual(actual, function(x, keep))
        self.assertEqual((counts[FUSED], counts["SelectV2"]), (1, 0))

    def test_near_misses(self):
        for other in (-0.0, 1.0, [0.0] * 5):
            self.assertIn("SelectV2", self.ops(lambda x, y=other: tf.where(x > 0, x, y), [4, 1]))
        x = self.normal([4, 5])
        self.assertNotIn(FUSED, self.compare(traced(lambda x: x * x + x), x))
        doubles = beside_a_convolution(lambda x: tf.cast(tf.tanh(x) + x, "float32"))
        self.assertNotIn(FUSED, self.compare(doubles, tf.cast(x, "float64")))
        self.assertNotIn(FUSED, self.ops(lambda x: tf.reduce_sum(x * x, 1), [4, 5]))
        self.assertNotIn(FUSED, self.ops(lambda x: tf.reduce_sum(x, [1, 2]), [4, 5, 6]))
        self.assertNotIn(FUSED, self.ops(lambda x, y: tf.sigmoid(y) * x, [4, 5], [4, 1]))
        self.assertNotIn(
            FUSED, self.ops(lambda x: tf.cast(tf.cast(x, "int32"), "float32") * x, [4])
        )
        self.assertNotIn(FUSED, self.ops(lambda x: (y := x * x, y - x), [4, 5]))

    def test_with_the_switch_off_only_beside_layers_of_tfops(self):
        def function(x, w, conv2d):
            return conv2d(x * x + x, w, 1, "SAME")

        x, w = self.normal([2, 5, 5, 3]), self.normal([3, 3, 3, 4])
        (expected, stock), (actual, ours) = (
            kernels(lambda conv2d=conv2d: tf.function(function)(x, w, conv2d))
            for conv2d in (tf.nn.conv2d, tfops.conv2d)
        )
        self.assertSame(actual, expected)
        self.assertEqual((stock[FUSED], ours[FUSED]), (0, 1))

    @parameterized.parameters(
        (tfops.layers.BatchNormalization, "layer", True),
        (keras.layers.BatchNormalization, "layer", False),
        (keras.layers.BatchNormalization, "no_tfops_normalization", False),
    )
    def test_with_the_switch_off_in_a_branch_that_stays_a_function(self, kind, name, fuses):
        layer, x = kind(name=name), self.normal([4, 5, 5, 16])
        layer.build(x.shape)
        step = tf.function(lambda x, p: tf.cond(p, lambda: layer(x, training=True), lambda: x))
        # Only traced for that executor, whose kernels the profiler does not see.
        with tf.experimental.function_executor_type("SINGLE_THREADED_EXECUTOR"):
            step = step.get_concrete_function(x, tf.constant(True))
        y, counts = kernels(lambda: step(x, tf.constant(True)))
        self.assertSame(y, layer(x, training=True))
        self.assertEqual((FUSED in counts, "Mean" in counts), (fuses, not fuses))
