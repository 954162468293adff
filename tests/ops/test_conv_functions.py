"""The convolution functions against their twins in tf.nn, with every spelling of the arguments."""

import inspect

import keras
import numpy as np
import tensorflow as tf
from absl.testing import parameterized

import tfops
from tests.conv_reference import Conv
from tests.support import TestCase, on_each_device, with_gradients
from tfops import _machine
from tfops.testing import assert_close, compare

PAIRS = [[0, 0], [1, 2], [0, 1], [0, 0]]

# The name, the operands' shapes, and the other arguments.
TWINS = [
    ("conv1d", [[2, 20, 4], [3, 4, 5]], [2, "SAME"]),
    ("conv1d", [[2, 20, 4], [3, 4, 5]], [[1, 3, 1], "VALID", "NHWC"]),
    ("conv1d", [[3, 2, 20, 4], [4, 4, 5]], [[1], "SAME", None]),
    ("conv2d", [[2, 9, 10, 4], [3, 2, 4, 5]], [1, "SAME"]),
    ("conv2d", [[2, 9, 10, 4], [3, 2, 4, 5]], [(2, 3), b"VALID"]),
    ("conv2d", [[2, 9, 10, 4], [4, 4, 4, 5]], [np.array([1, 2, 3, 1]), "SAME"]),
    ("conv2d", [[2, 9, 10, 4], [3, 3, 4, 5]], [[2], PAIRS]),
    ("conv2d", [[2, 9, 10, 4], [3, 3, 4, 5]], [[1, 4 / 2, 4 / 2, 1], "SAME"]),
    ("conv2d", [[2, 3, 16, 16, 32], [3, 3, 32, 32]], [None, "SAME"]),
    ("conv3d", [[2, 5, 6, 7, 3], [2, 3, 3, 3, 4]], [[1, 1, 2, 3, 1], "SAME"]),
    ("conv3d", [[2, 5, 6, 7, 3], [2, 3, 3, 3, 4]], [[1] * 5, "VALID"]),
    ("depthwise_conv2d", [[2, 9, 9, 5], [3, 3, 5, 2]], [[1, 2, 2, 1], "SAME"]),
    ("depthwise_conv2d", [[2, 9, 9, 5], [3, 3, 5, 1]], [[1] * 4, "VALID", None, [2, 2]]),
    ("depthwise_conv2d", [[2, 9, 9, 1], [3, 3, 1, 4]], [[1] * 4, PAIRS]),
    ("separable_conv2d", [[2, 9, 9, 5], [3, 3, 5, 2], [1, 1, 10, 7]], [[1, 2, 2, 1], "SAME"]),
    ("conv1d_transpose", [[2, 5, 6], [3, 4, 6]], [[2, 10, 4], 2]),
    ("conv2d_transpose", [[2, 5, 4, 6], [3, 3, 4, 6]], [[2, 9, 8, 4], 2]),
    ("conv2d_transpose", [[2, 4, 4, 6], [3, 3, 4, 6]], [tf.constant([2, 10, 9, 4]), 2, "VALID"]),
    ("conv2d_transpose", [[2, 4, 4, 6], [2, 2, 4, 6]], [tf.TensorShape([2, 12, 12, 4]), 3]),
    ("conv3d_transpose", [[2, 3, 3, 3, 6], [3, 3, 3, 4, 6]], [[2, 6, 5, 6, 4], 2]),
]


class TwinsTest(TestCase):
    @parameterized.parameters(TWINS)
    @on_each_device
    def test_values_and_gradients(self, name, shapes, arguments):
        compare(
            lambda *operands: getattr(tfops, name)(*operands, *arguments),
            lambda *operands: getattr(tf.nn, name)(*operands, *arguments),
            [self.normal(shape) for shape in shapes],
            reference_device="CPU:0",
        )

    @parameterized.parameters(TWINS)
    @on_each_device
    def test_graphs_that_know_less(self, name, shapes, arguments):
        def function(*operands):
            return getattr(tfops, name)(*operands, *arguments)

        for specs in ([[None] * len(shape) for shape in shapes], [None] * len(shapes)):
            traced = tf.function(
                function, input_signature=[tf.TensorSpec(spec) for spec in specs], autograph=False
            )
            compare(traced, function, [self.normal(shape) for shape in shapes])

    @parameterized.parameters(
        *sorted({name for name, _, _ in TWINS}), "conv2d_backprop_input", "conv2d_backprop_filter"
    )
    def test_positional_arguments_are_the_twins(self, name):
        def positional(function):
            parameters = inspect.signature(function).parameters.values()
            return [
                (p.name, list(p.default) if isinstance(p.default, tuple) else p.default)
                for p in parameters
                if p.kind != p.KEYWORD_ONLY
            ]

        twin = getattr(tf.compat.v1.nn if "backprop" in name else tf.nn, name)
        self.assertEqual(positional(getattr(tfops, name)), positional(twin))

    @parameterized.parameters([[2, 9, 8, 4]], [[9, 8]])
    @on_each_device
    def test_explicit_gradients(self, sizes):
        x, w, dy = Conv([2, 9, 8, 4], [3, 3, 4, 6], 2).operands(self.normal)
        options = {"strides": [1, 2, 2, 1], "padding": "SAME"}
        expected = tf.compat.v1.nn.conv2d_backprop_input(sizes, w, dy, **options)
        assert_close(tfops.conv2d_backprop_input(sizes, w, dy, **options), expected)
        assert_close(
            tfops.conv2d_backprop_input(sizes, filters=w, out_backprop=dy, **options), expected
        )
        assert_close(
            tfops.conv2d_backprop_filter(x, w.shape, dy, **options),
            tf.compat.v1.nn.conv2d_backprop_filter(x, w.shape, dy, **options),
        )


class AdditionsTest(TestCase):
    @parameterized.product(
        activation=[None, "relu", "relu6", "gelu", tf.nn.relu, tf.tanh],
        data_format=["NHWC", "NCHW"],
        biased=[False, True],
    )
    @on_each_device
    def test_bias_and_activation(self, activation, data_format, biased):
        first = data_format == "NCHW"

        def fused(x, w, b):
            return tfops.conv2d(
                x, w, 1, "SAME", data_format, bias=b if biased else None, activation=activation
            )

        def apart(x, w, b):
            y = tfops.conv2d(x, w, 1, "SAME", data_format)
            return keras.activations.get(activation)(
                y + (b[:, None, None] if first else b) if biased else y
            )

        operands = [self.normal(shape, "float64") for shape in ([2, 6, 7, 6], [3, 3, 3, 20], [20])]
        compare(fused, apart, operands)
        compare(tf.function(fused, autograph=False), apart, operands)

    @parameterized.parameters(
        (1, [[1, 1], [1, 1]]), ((2, 0), [[2, 2], [0, 0]]), ([[1, 2], 3], [[1, 2], [3, 3]])
    )
    def test_integer_padding(self, padding, pairs):
        x, w = self.normal([2, 8, 8, 3]), self.normal([3, 3, 3, 4])
        assert_close(
            tfops.conv2d(x, w, 2, padding), tf.nn.conv2d(x, w, 2, [[0, 0], *pairs, [0, 0]])
        )

    @on_each_device
    def test_groups_with_bias_and_relu_in_a_graph(self):
        conv = Conv([2, 8, 8, 4], [3, 3, 2, 6])
        (x, w, dy), bias = conv.operands(self.integers), self.integers([6])
        y = np.maximum(conv.by_definition(x, w, dy)[0] + bias.numpy(), 0)
        expected = [y, *conv.by_definition(x, w, y)[1:], y.sum((0, 1, 2))]
        for function in (
            lambda x, w, b: tfops.conv2d(x, w, 1, "SAME", bias=b, activation="relu"),
            lambda x, w, b: tf.nn.relu(tf.nn.bias_add(tfops.conv2d(x, w, 1, "SAME"), b)),
        ):
            results = tf.function(with_gradients(function), autograph=False)(x, w, bias)
            for actual, wanted in zip(results, expected, strict=True):
                self.assertWithinBound(actual, wanted)

    @parameterized.parameters(
        Conv([2, 12, 12, 3], [3, 3, 1, 6], 2, "SAME", 2),
        Conv([2, 12, 12, 3], [3, 3, 1, 3], 1, "VALID", 2),
        Conv([2, 12, 12, 3], [3, 3, 1, 3], [1, 2]),
        Conv([0, 6, 6, 3], [3, 3, 1, 3]),
    )
    @on_each_device
    def test_depthwise_where_stock_is_wrong(self, conv):
        @with_gradients
        def depthwise(x, w):
            w = tf.reshape(w, [3, 3, 3, -1])
            return tfops.depthwise_conv2d(x, w, conv.strides, conv.padding, None, conv.dilations)

        x, w, _ = conv.operands(self.normal)
        results = depthwise(x, w)
        for actual, expected in zip(results, conv.by_definition(x, w, results[0]), strict=True):
            self.assertWithinBound(actual, expected)

    @parameterized.parameters(
        Conv([2, 11, 11, 4], [3, 3, 4, 6], 1, "SAME", 2),
        Conv([2, 11, 11, 4], [3, 3, 2, 6], 2, 1, 2),
    )
    @on_each_device
    def test_transposed_with_dilation(self, conv):
        x, w, dy = conv.operands(self.normal)
        self.assertWithinBound(
            tfops.conv2d_transpose(dy, w, x.shape, conv.strides, conv.padding, dilations=2),
            conv.by_definition(x, w, dy)[1],
        )

    @parameterized.parameters(
        (tfops.conv1d_transpose, [2, 4, 6], [3, 5, 6], [8, 5]),
        (tfops.conv2d_transpose, [2, 4, 4, 6], [3, 3, 5, 6], [8, 7, 5]),
        (tfops.conv3d_transpose, [2, 1, 4, 4, 6], [1, 3, 3, 5, 6], [2, 8, 7, 5]),
    )
    def test_a_batch_of_minus_one_is_the_inputs(self, transpose, dy, w, sizes):
        dy, w, shape = self.integers(dy), self.integers(w), tf.constant([-1, *sizes])
        expected = transpose(dy, w, [2, *sizes], 2)

        def written_out(dy):
            return transpose(dy, w, [-1, *sizes], 2)

        def passed(dy, shape):
            return transpose(dy, w, shape, 2)

        self.assertAllEqual(written_out(dy), expected)
        for known in ([None, *dy.shape[1:]], None):
            traced = tf.function(written_out, [tf.TensorSpec(known)], autograph=False)
            self.assertEqual(traced.get_concrete_function().output_shapes[1:], sizes)
            self.assertAllEqual(traced(dy), expected)
        for length in (len(shape), None):
            specs = [tf.TensorSpec(dy.shape), tf.TensorSpec([length], tf.int32)]
            traced = tf.function(passed, specs, autograph=False)
            self.assertAllEqual(traced(dy, shape), expected)
            with self.assertRaisesRegex(tf.errors.InvalidArgumentError, "out_backprop must have"):
                traced(dy, [3, *sizes])

    @parameterized.parameters(lambda x: tf.shape(x)[0], lambda x: -1)
    def test_a_compiled_transpose_of_a_batch_that_depends_on_data(self, batch):
        dy, w = self.integers([6, 4, 2]), self.integers([3, 5, 2])

        def function(dy):
            kept = tf.boolean_mask(dy, dy[:, 0, 0] > 0)
            return tfops.conv1d_transpose(kept, w, [batch(kept), 8, 5], 2)

        compiled = tf.function(function, jit_compile=True, autograph=False)
        compare(compiled, function, [dy], gradients=False)

    def test_lists_arrays_and_variables(self):
        self.assertAllEqual(
            tfops.conv1d([[[1.0], [2.0]]], [[[3]]], 1, "VALID", bias=[1]), [[[4], [7]]]
        )
        y = tfops.conv1d(
            np.ones([1, 2, 1]), tf.Variable(tf.ones([2, 1, 1], tf.float16)), 1, "VALID"
        )
        self.assertEqual((y.dtype, y.numpy().item()), (tf.float16, 2))


class ShapeInferenceTest(TestCase):
    def inferred(self, function, *shapes):
        specs = [tf.TensorSpec(shape) for shape in shapes]
        return tf.function(function, autograph=False).get_concrete_function(*specs).output_shapes

    @parameterized.parameters(
        ([None, 9, None, 4], [3, 3, 4, 6], "VALID", [None, 4, None, 6]),
        ([2, 9, 8, None], [None, None, None, 6], "SAME", [2, 5, 4, 6]),
        ([2, 9, 8, 4], None, "VALID", [2, None, None, None]),
        ([5, None, 2, 2, 4], [3, 3, 4, 6], "VALID", [5, None, 0, 0, 6]),
    )
    def test_forward(self, x, w, padding, expected):
        self.assertEqual(
            self.inferred(lambda x, w: tfops.conv2d(x, w, 2, padding), x, w).as_list(), expected
        )

    def test_unknown_rank_stays_unknown(self):
        self.assertIsNone(
            self.inferred(lambda x, w: tfops.conv2d(x, w, 1, "SAME"), None, [3, 3, 4, 6]).rank
        )

    @parameterized.parameters(
        lambda shape: tf.stack([shape[0], 8, 8, 4]),
        lambda shape: tf.concat([shape[:1], [8, 8, 4]], 0),
        lambda shape: [shape[0], 8, 8, 4],
    )
    def test_transposed_keeps_what_is_known(self, output_shape):
        def function(dy, w):
            return tfops.conv2d_transpose(dy, w, output_shape(tf.shape(dy)), 2)

        self.assertEqual(
            self.inferred(function, [None, 4, 4, 6], [3, 3, 4, 6]).as_list(), [None, 8, 8, 4]
        )


class ExplainTest(TestCase):
    @parameterized.parameters(
        ([8, 56, 56, 64], [3, 3, 64, 64], "auto", "winograd"),
        ([8, 56, 56, 64], [3, 3, 64, 64], "direct", "gemm"),
        ([8, 56, 56, 64], [3, 3, 1, 64], "auto", "depthwise"),
        ([8, 500, 64], [1, 64, 256], "auto", "gemm"),
        ([1, 4, 4, 4, 2], [2, 2, 2, 2, 2], "naive", "naive"),
    )
    def test_names_the_algorithm(self, x, w, requested, expected):
        plan = tfops.explain(x, w, 1, "SAME", algorithm=requested)
        self.assertEqual(
            {p.algorithm for p in (plan.forward, plan.backprop_input, plan.backprop_filter)},
            {expected},
        )
        self.assertRegex(str(plan), f"backprop_filter: +{expected}, workspace")

    def test_workspace_does_not_follow_the_batch(self):
        plan = tfops.explain([4096, 128, 128, 16], [7, 7, 16, 16], 1, "SAME")
        bound = _machine.threads() * 8 * 2**20 + 5 * 4 * 7 * 7 * 16 * 16
        for one in (plan.forward, plan.backprop_input, plan.backprop_filter):
            self.assertBetween(one.workspace_bytes, 1, bound)
