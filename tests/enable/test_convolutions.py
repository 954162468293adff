"""The rules for convolutions: what each must rewrite, and near misses that it must not."""

import numpy as np
import tensorflow as tf
from absl.testing import parameterized

from tests.conv_reference import FORMATS, Conv
from tests.enable.support import TestCase, stock_convolutions, traced
from tests.support import BOUNDS, with_gradients

COPIES = {"SpaceToBatchND", "BatchToSpaceND", "Pad", "Slice", "_TfopsPad", "_TfopsSlice"}
raw = tf.raw_ops


def conv(x, w, padding="SAME", strides=1):
    return tf.nn.conv2d(x, w, strides, padding)


def mish(x):
    return x * tf.tanh(tf.nn.softplus(x))


class PassesTest(TestCase):
    """Against the definition, since stock's CPU kernels lack many of these."""

    def check(self, case, convolve, dtype, channels_first, wrap, filter_shape=None):
        x, w, dy = case.operands(self.normal, dtype)
        order = list(range(case.rank + 2))
        if channels_first:
            order.insert(1, order.pop())

        def passes(x, w, dy):
            with tf.GradientTape() as tape:
                tape.watch([x, w])
                y = convolve(x, w, FORMATS[case.rank][channels_first])
            return y, *tape.gradient(y, [x, w], dy)

        stock_w = tf.reshape(w, filter_shape or w.shape)
        inputs = tf.transpose(x, order), stock_w, tf.transpose(dy, order)
        (y, dx, dw), counts = self.run_enabled(wrap(passes), *inputs)
        self.assertAllOurs(counts)
        back = np.argsort(order)
        actual = tf.transpose(y, back), tf.transpose(dx, back), tf.reshape(dw, w.shape)
        for result, expected in zip(actual, case.by_definition(x, w, dy), strict=True):
            self.assertWithinBound(result, expected)
        return counts

    @parameterized.product(
        dtype=list(BOUNDS), channels_first=[False, True], wrap=[traced, lambda function: function]
    )
    def test_every_type_and_layout(self, dtype, channels_first, wrap):
        for case in (
            Conv([2, 9, 4], [3, 4, 5], 2),
            Conv([2, 9, 8, 4], [3, 2, 4, 5], [2, 1]),
            Conv([2, 9, 8, 6], [3, 3, 2, 9], 1, "VALID"),
            Conv([2, 5, 6, 7, 4], [2, 3, 3, 4, 3], [1, 2, 1]),
        ):

            def convolve(x, w, data_format, case=case):
                return tf.nn.convolution(x, w, case.strides, case.padding, data_format)

            self.check(case, convolve, dtype, channels_first, wrap)

        def depthwise(x, w, data_format):
            strides = [1, 1, 2, 2] if channels_first else [1, 2, 2, 1]
            return tf.nn.depthwise_conv2d(x, w, strides, "SAME", data_format)

        case = Conv([2, 9, 8, 4], [3, 3, 1, 8], 2)
        self.check(case, depthwise, dtype, channels_first, wrap, [3, 3, 4, 2])

    @parameterized.parameters(False, True)
    def test_explicit_padding_with_dilation(self, channels_first):
        pads = [[0, 0], [1, 2], [3, 0]]
        pads.insert(1 if channels_first else 3, [0, 0])
        case = Conv([2, 9, 8, 4], [3, 2, 4, 5], [2, 1], [[1, 2], [3, 0]], [1, 3])

        def convolve(x, w, data_format):
            return tf.nn.conv2d(x, w, case.strides, pads, data_format, case.dilations)

        self.check(case, convolve, "float32", channels_first, traced)

    @parameterized.product(channels_first=[False, True], shapes=["known", "batch"])
    def test_space_to_batch_is_a_dilation_again(self, channels_first, shapes):
        def wrap(function):
            return traced(function, shapes)

        for case in (
            Conv([2, 20, 4], [3, 4, 5], dilations=3),
            Conv([2, 11, 10, 4], [3, 2, 4, 5], dilations=[2, 3]),
            Conv([2, 11, 10, 4], [3, 3, 4, 5], 1, "VALID", 2),
            Conv([1, 7, 6, 5, 2], [2, 3, 2, 2, 3], dilations=[2, 1, 2]),
        ):

            def convolve(x, w, data_format, case=case):
                return tf.nn.convolution(x, w, 1, case.padding, data_format, case.dilations)

            counts = self.check(case, convolve, "float32", channels_first, wrap)
            self.assertEqual(COPIES.isdisjoint(counts), case.rank > 1)

        def depthwise(x, w, data_format):
            return tf.nn.depthwise_conv2d(x, w, [1] * 4, "SAME", data_format, [2, 2])

        case = Conv([2, 9, 8, 4], [3, 3, 1, 4], dilations=2)
        counts = self.check(case, depthwise, "float32", channels_first, wrap, [3, 3, 4, 1])
        self.assertNoCommonElements(COPIES, counts)


class NeighboursTest(TestCase):
    def setUp(self):
        super().setUp()
        self.x, self.w = self.normal([2, 8, 8, 4]), self.normal([3, 3, 4, 4])

    def ops(self, function, shapes="known"):
        counts = self.compare(traced(with_gradients(function), shapes), self.x, self.w)
        self.assertAllOurs(counts)
        return counts

    def blocked(self, x, w, pads=2, crops=0, padding="VALID", back=(2, 2)):
        x = tf.space_to_batch(x, [2, 2], [[pads, pads]] * 2)
        return tf.batch_to_space(conv(x, w, padding), back, [[crops, crops]] * 2)

    def test_space_to_batch_by_hand(self):
        self.assertNoCommonElements(COPIES, self.ops(lambda x, w: self.blocked(x, w, crops=1)))

    @parameterized.parameters({"pads": 0, "crops": 1}, {"padding": "SAME"}, {"back": (4, 1)})
    def test_space_to_batch_that_is_no_dilation(self, **options):
        counts = self.ops(lambda x, w: self.blocked(x, w, **options))
        self.assertEqual((counts["SpaceToBatchND"], counts["BatchToSpaceND"]), (2, 2))

    def test_space_to_batch_whose_insides_are_read(self):
        def function(x, w):
            blocked = tf.space_to_batch(x, [2, 2], [[2, 2]] * 2)
            y = conv(blocked, w, "VALID")
            return tf.batch_to_space(y, [2, 2], [[0, 0]] * 2), y, blocked

        self.assertIn("BatchToSpaceND", self.compare(traced(function), self.x, self.w))

    def test_space_to_batch_on_images_of_unknown_size(self):
        counts = self.ops(lambda x, w: tf.nn.convolution(x, w, 1, "SAME", dilations=2), "rank")
        self.assertIn("SpaceToBatchND", counts)

    def test_an_image_that_does_not_fill_its_blocks_is_still_refused(self):
        function = traced(self.blocked, "rank")
        error = self.assertSameOutcome(lambda: function(self.x[:, :7], self.w))
        self.assertIs(error, tf.errors.InvalidArgumentError)

    @parameterized.parameters("known", "batch", "rank")
    def test_pad(self, shapes):
        pads = [[0, 0], [0, 1], [2, 1], [0, 0]]
        counts = self.ops(lambda x, w: conv(tf.pad(x, pads), w, "VALID", 2), shapes)
        self.assertNoCommonElements(COPIES, counts)

    @parameterized.parameters(
        lambda x, w: conv(tf.pad(x, [[1, 0], [1, 1], [1, 1], [0, 0]]), w, "VALID"),
        lambda x, w: conv(tf.pad(x[..., :3], [[0, 0], [1, 1], [1, 1], [0, 1]]), w, "VALID"),
        lambda x, w: conv(tf.pad(x, [[0, 0], [1, 1], [1, 1], [0, 0]]), w, "SAME"),
        lambda x, w: conv(tf.pad(x, [[0, 0], [1, 1], [1, 1], [0, 0]], "REFLECT"), w, "VALID"),
        lambda x, w: conv(
            tf.pad(x, [[0, 0], [1, 1], [1, 1], [0, 0]], constant_values=2), w, "VALID"
        ),
    )
    def test_pads_that_are_no_padding(self, function):
        self.assertNotEmpty([op for op in self.ops(function) if "Pad" in op])

    def test_a_slice_of_a_transposed_convolution(self):
        def function(x, w, begin, size):
            return tf.slice(tf.nn.conv2d_transpose(x, w, [2, 17, 17, 4], 2, "VALID"), begin, size)

        for begin, size, folds in (
            ([0, 1, 2, 0], [2, 14, 15, 4], True),
            ([0, 1, 2, 1], [2, 14, 15, 3], False),
            ([0, 1, 2, 0], [2, -1, 15, 4], False),
        ):
            step = tf.function(lambda x, w, begin=begin, size=size: function(x, w, begin, size))
            self.assertEqual(COPIES.isdisjoint(self.compare(step, self.x, self.w)), folds)

    @parameterized.product(activation=[tf.nn.relu, tf.nn.relu6], dtype=list(BOUNDS))
    def test_bias_and_activation(self, activation, dtype):
        inputs = [self.integers(shape, dtype) for shape in (self.x.shape, self.w.shape, [4])]
        function = traced(lambda x, w, b: activation(tf.nn.bias_add(conv(x, w), b)))
        counts = self.compare(function, *inputs)
        self.assertAllOurs(counts, {"_TfopsConv"})
        self.assertNoCommonElements({"BiasAdd", "Relu", "Relu6", "_TfopsPointwise"}, counts)

    def test_what_else_is_read_keeps_its_value(self):
        # Stock's remapper would take the last bias for one of the channels.
        self.addCleanup(tf.config.optimizer.set_experimental_options, {"remapping": True})
        tf.config.optimizer.set_experimental_options({"remapping": False})

        def function(x, w, b):
            y = conv(x, w)
            biased = tf.nn.bias_add(conv(x, -w), b)
            across = tf.nn.bias_add(conv(x[:, :4], w), b, "NCHW")
            return y, tf.nn.bias_add(y, b), biased, tf.nn.relu(biased), across

        counts = self.compare(traced(function), self.x, self.w, self.normal([4]))
        self.assertEqual([counts[op] for op in ("_TfopsConv", "BiasAdd", "Relu")], [3, 2, 1])

    @parameterized.parameters(
        tf.nn.elu,
        tf.nn.tanh,
        tf.nn.sigmoid,
        tf.nn.silu,
        tf.nn.gelu,
        mish,
        lambda y: tf.nn.leaky_relu(y, 0.3),
        lambda y: y * (tf.nn.relu6(y + 3) * (1 / 6)),
        lambda y: y * tf.nn.relu6(y + 3) * (1 / 6),
    )
    def test_what_grappler_fuses(self, activation):
        def function(x, w, b, video, filters):
            def normalized(y):
                return tf.compat.v1.nn.fused_batch_norm(y, b, -b, b, b * b, is_training=False)[0]

            pads = [[0, 0], [1, 1], [0, 2], [1, 0], [0, 0]]
            sums = [
                tf.nn.bias_add(conv(x, w), b),
                tf.nn.bias_add(conv(x, w * 2), b) + x,
                conv(x, w * 3) + tf.reshape(b, [1, 1, 1, 4]),
                normalized(conv(x, -w)),
                tf.nn.bias_add(tf.nn.depthwise_conv2d(x, w[..., :1], [1] * 4, "SAME"), b),
                tf.nn.bias_add(tf.nn.conv3d(tf.pad(video, pads), filters, [1] * 5, "VALID"), b),
            ]
            return [activation(y) for y in sums]

        others = [self.normal(shape) for shape in ([4], [1, 4, 4, 4, 2], [2, 2, 2, 2, 4])]
        inputs = self.x, self.w / 10, *others
        try:
            expected = traced(function)(*inputs)
        except tf.errors.UnimplementedError:  # Stock has no kernel for some of its own fusions.
            expected = function(*inputs)
        actual, counts = self.run_enabled(traced(function), *inputs)
        self.assertAllClose(actual, expected, rtol=1e-5, atol=1e-5)
        self.assertAllOurs(counts, {"_TfopsConv"})

    def test_integers_stay_stock(self):
        counts = self.compare(traced(conv), tf.cast(self.x, "int32"), tf.cast(self.w, "int32"))
        self.assertEqual(stock_convolutions(counts), ["Conv2D"])


class ErrorsTest(TestCase):
    """The shapes are hidden from the graph, so that it is the kernels that see them."""

    def assertRefused(self, function, *shapes):
        """Stock is not asked, since with oneDNN some releases abort."""
        for way in function, traced(function, "nothing"):
            with self.assertRaises(tf.errors.InvalidArgumentError):
                self.run_enabled(way, *map(self.normal, shapes))

    @parameterized.parameters(
        ([1, 5, 5, 4], [3, 3, 3, 2]),
        ([1, 5, 5, 4], [3, 3, 2, 3]),
        ([5, 5, 4], [3, 3, 4, 2]),
        ([1, 1, 5, 5, 4], [3, 3, 4, 2]),
        ([1, 5, 5, 4], [3, 4, 2]),
        ([1, 2, 2, 4], [7, 7, 4, 2]),
        ([1, 5, 5, 0], [3, 3, 0, 2]),
    )
    def test_bad_shapes(self, x, w):
        options = {"strides": [1] * 4, "padding": "VALID"}
        self.assertRefused(lambda x, w: raw.Conv2D(input=x, filter=w, **options), x, w)

    @parameterized.parameters(
        ([0, 5, 5, 4], 3, 1, [0, 3, 3, 2]),
        ([1, 2, 5, 4], 3, 1, [1, 0, 3, 2]),
        ([1, 1, 9, 4], 5, 3, [1, 0, 2, 2]),
    )
    def test_results_are_empty_even_where_onednn_returns_junk(self, x, size, stride, expected):
        function = traced(lambda x, w: conv(x, w, "VALID", stride), "nothing")
        y, _ = self.run_enabled(function, tf.ones(x), tf.ones([size, size, 4, 2]))
        self.assertEqual(y.shape, expected)

    @parameterized.parameters(
        {"strides": [2, 1, 1, 1]},
        {"strides": [1, 0, 1, 1]},
        {"strides": [1, 1, 1]},
        {"dilations": [1, 1, 1, 2]},
        {"padding": "EXPLICIT", "explicit_paddings": [0, 0, -1, 1, 1, 1, 0, 0]},
        {"padding": "EXPLICIT", "explicit_paddings": [1, 0, 1, 1, 1, 1, 0, 0]},
        {"explicit_paddings": [0] * 8},
    )
    def test_bad_attributes(self, **options):
        options = {"strides": [1] * 4, "padding": "SAME"} | options
        function = traced(lambda x, w: raw.Conv2D(input=x, filter=w, **options), "nothing")
        x, w = self.normal([2, 5, 5, 4]), self.normal([3, 3, 4, 2])
        self.assertSameOutcome(lambda: function(x, w))
        self.assertSameOutcome(lambda: raw.Conv2D(input=x, filter=w, **options))

    def test_a_depthwise_filter_for_other_channels(self):
        def function(x, w):
            return raw.DepthwiseConv2dNative(input=x, filter=w, strides=[1] * 4, padding="SAME")

        self.assertRefused(function, [1, 5, 5, 4], [3, 3, 2, 2])

    def input_gradient(self, sizes):
        dy, w = tf.ones([1, 5, 5, 2]), tf.ones([3, 3, 4, 2])
        return raw.Conv2DBackpropInput(
            input_sizes=sizes, filter=w, out_backprop=dy, strides=[1] * 4, padding="SAME"
        )

    def test_an_input_gradient_of_height_and_width(self):
        self.assertAllOurs(self.compare(self.input_gradient, [5, 5]), {"_TfopsConvBackpropInput"})

    @parameterized.parameters([(1, 5, 5)], [(1, 6, 5, 4)], [(2, 5, 5, 4)], [(1, 5, -1, 4)])
    def test_bad_sizes_raise_even_where_onednn_would_abort(self, sizes):
        with self.assertRaises(tf.errors.InvalidArgumentError):
            self.run_enabled(self.input_gradient, sizes)

    def test_a_bias_of_another_size(self):
        function = traced(lambda x, w, b: tf.nn.bias_add(conv(x, w), b), "nothing")
        with self.assertRaisesRegex(tf.errors.InvalidArgumentError, r"bias must have shape \[2\]"):
            self.run_enabled(function, tf.ones([1, 5, 5, 4]), tf.ones([3, 3, 4, 2]), tf.ones([3]))
