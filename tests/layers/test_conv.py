import json
from unittest import mock

import keras
import numpy as np
import tensorflow as tf
from absl.testing import parameterized

import tfops
from tests.support import KERAS, assert_tight, with_gradients

# What Keras computes too: class, arguments.
SHARED = [
    ("Conv1D", {"filters": 6, "kernel_size": 3, "padding": "causal", "dilation_rate": 2}),
    ("Conv1D", {"filters": 6, "kernel_size": 4, "padding": "same", "strides": 2}),
    ("Conv2D", {"filters": 6, "kernel_size": 3, "padding": "same", "activation": "relu"}),
    ("Conv2D", {"filters": 6, "kernel_size": (3, 2), "strides": (2, 1), "activation": "gelu"}),
    ("Conv2D", {"filters": 6, "kernel_size": 1, "use_bias": False, "activation": "relu6"}),
    ("Conv3D", {"filters": 3, "kernel_size": 2, "strides": 2, "padding": "same"}),
    ("DepthwiseConv1D", {"kernel_size": 3, "depth_multiplier": 2, "activation": "relu"}),
    ("DepthwiseConv2D", {"kernel_size": 3, "strides": 2, "padding": "same"}),
    ("SeparableConv1D", {"filters": 5, "kernel_size": 3, "strides": 2}),
    ("SeparableConv2D", {"filters": 5, "kernel_size": 3, "depth_multiplier": 2}),
    ("Conv1DTranspose", {"filters": 3, "kernel_size": 2, "strides": 3}),
    ("Conv1DTranspose", {"filters": 3, "kernel_size": 2, "strides": 3, "padding": "same"}),
    ("Conv2DTranspose", {"filters": 3, "kernel_size": (3, 4), "strides": 2, "padding": "same"}),
    ("Conv2DTranspose", {"filters": 3, "kernel_size": 3, "strides": 3, "output_padding": (0, 2)}),
    (
        "Conv2DTranspose",
        {"filters": 3, "kernel_size": (3, 4), "strides": 2, "padding": "same", "output_padding": 1},
    ),
    ("Conv3DTranspose", {"filters": 2, "kernel_size": 2, "strides": 2, "activation": "tanh"}),
]


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype("float32")


def input_for(layer):
    return normal(2, *(7, 6, 5)[: layer.rank], 4)


def built(layer, shape):
    layer.build(shape)
    layer.set_weights([normal(*w.shape, seed=i + 1) for i, w in enumerate(layer.weights)])
    return layer


def as_function(layer):
    """The layer as a function of its input and its weights, so that all have gradients."""
    return lambda x, *weights: layer.stateless_call(weights, [], x)[0]


class ConvLayerTest(tf.test.TestCase, parameterized.TestCase):
    @parameterized.parameters(SHARED)
    def test_matches_keras(self, name, arguments):
        if KERAS < (3, 11) and arguments.get("output_padding") == (0, 2):
            self.skipTest("Keras takes an output_padding of 0 from 3.11 on")
        ours, stock = (getattr(m, name)(**arguments) for m in (tfops.layers, keras.layers))
        x = input_for(ours)
        ours.build(x.shape)
        built(stock, x.shape)
        self.assertIsInstance(ours, type(stock))
        self.assertEqual(
            [(w.name, w.shape) for w in ours.weights], [(w.name, w.shape) for w in stock.weights]
        )
        for shape in (x.shape, (*[None] * (x.ndim - 1), 4)):
            expected = tuple(stock.compute_output_shape(shape))
            self.assertEqual(ours.compute_output_shape(shape), expected)
        inputs = [tf.constant(each) for each in (x, *stock.get_weights())]
        results = (with_gradients(as_function(layer))(*inputs) for layer in (ours, stock))
        for actual, expected in zip(*results, strict=True):
            assert_tight(actual, expected)

    @parameterized.parameters(SHARED[::2])
    def test_channels_first_with_unknown_sizes(self, name, arguments):
        last = getattr(tfops.layers, name)(**arguments)
        x = input_for(last)
        built(last, x.shape)
        first = type(last)(data_format="channels_first", **arguments)
        shape = (None, 4, *[None] * last.rank)
        built(first, shape)
        traced = tf.function(first, input_signature=[tf.TensorSpec(shape)])
        assert_tight(traced(np.moveaxis(x, -1, 1)), np.moveaxis(last(x), -1, 1))

    @parameterized.parameters(
        (1, [(1, 1), (1, 1)]), ((2, 0), [(2, 2), (0, 0)]), (((0, 1), (3, 2)), [(0, 1), (3, 2)])
    )
    def test_explicit_padding_with_stride_and_dilation(self, padding, pairs):
        x = normal(2, 9, 8, 4)
        layer = built(tfops.layers.Conv2D(6, 3, 2, padding, None, 2), x.shape)
        padded = np.pad(x, [(0, 0), *pairs, (0, 0)])
        expected = tf.nn.conv2d(padded, layer.kernel, 1, "VALID", dilations=2)[:, ::2, ::2]
        assert_tight(layer(x), expected + layer.bias)
        self.assertEqual(layer.compute_output_shape(x.shape), expected.shape)
        self.assertEqual(layer.compute_output_shape((None, None, 8, 4))[:2], (None, None))

    def test_transposed_with_groups_padding_and_dilation(self):
        x = normal(2, 5, 4)
        arguments = {"strides": 2, "padding": 1, "output_padding": 1, "dilation_rate": 3}
        layer = built(tfops.layers.Conv1DTranspose(6, 3, groups=2, **arguments), x.shape)
        kernel, bias = layer.get_weights()
        self.assertEqual(kernel.shape, (3, 3, 4))
        full = np.zeros((2, 4 * 2 + 7 + 1, 6))
        for position, tap, channel in np.ndindex(5, 3, 4):
            group = slice(channel // 2 * 3, channel // 2 * 3 + 3)
            product = x[:, position, channel, None] * kernel[tap, :, channel]
            full[:, position * 2 + tap * 3, group] += product
        assert_tight(layer(x), full[:, 1:-1] + bias)

    def test_output_padding_is_the_fifth_argument_and_is_saved(self):
        layer = tfops.layers.Conv2DTranspose(3, 3, 3, "valid", (0, 2), "channels_first")
        again = type(layer).from_config(json.loads(json.dumps(layer.get_config())))
        self.assertEqual(again(normal(1, 4, 5, 5)).shape, (1, 3, 15, 17))

    def test_bias_and_relu_are_fused(self):
        layer = built(tfops.layers.Conv2D(6, 3, activation="relu"), (1, 5, 5, 4))
        graph = tf.function(layer).get_concrete_function(normal(1, 5, 5, 4)).graph
        plumbing = {"Placeholder", "ReadVariableOp", "Identity", "NoOp"}
        self.assertEqual({op.type for op in graph.get_operations()} - plumbing, {"Tfops>GemmConv"})

    def test_a_step_with_many_groups_compiles_nothing(self):
        # Stock Keras compiles a new XLA function at each call, which takes seconds.
        x = normal(8, 28, 28, 128)
        layer = built(tfops.layers.Conv2D(128, 3, groups=32), x.shape)
        graph = tf.function(with_gradients(layer)).get_concrete_function(tf.constant(x)).graph
        self.assertEmpty(graph.as_graph_def().library.function)
        self.assertNotIn("naive", str(tfops.explain(x.shape, layer.kernel.shape, 1, "VALID")))

    @parameterized.parameters(
        ("Conv2D", {"filters": 4, "strides": 2, "dilation_rate": 2, "groups": 2}),
        ("DepthwiseConv2D", {"depthwise_regularizer": "l2"}),
        ("DepthwiseConv3D", {"depth_multiplier": 2, "strides": (1, 2, 2), "dilation_rate": 2}),
        ("SeparableConv3D", {"filters": 4, "depth_multiplier": 2, "depthwise_regularizer": "l2"}),
        ("SeparableConv1D", {"filters": 4, "pointwise_constraint": "non_neg"}),
        ("Conv2DTranspose", {"filters": 4, "strides": 2, "groups": 2}),
    )
    def test_config_round_trips_through_json(self, name, arguments):
        layer = getattr(tfops.layers, name)(kernel_size=3, padding=1, algorithm="gemm", **arguments)
        config = json.loads(json.dumps(keras.saving.serialize_keras_object(layer)))
        self.assertEqual(config["registered_name"], f"tfops>{name}")
        again = keras.saving.deserialize_keras_object(config)
        self.assertIs(type(again), type(layer))
        self.assertEqual(again.get_config(), layer.get_config())

    def test_lora(self):
        x = normal(2, 6, 6, 4)
        ours, stock = (
            built(m.Conv2D(6, 3, lora_rank=2), x.shape) for m in (tfops.layers, keras.layers)
        )
        assert_tight(ours(x), stock(x))
        with tf.GradientTape() as tape:
            y = ours(x)
        gradients = tape.gradient(y, ours.trainable_weights)
        self.assertEqual([g.shape for g in gradients], [(6,), (3, 3, 4, 2), (2, 6)])

    def test_regularizers_add_the_same_losses(self):
        x = normal(2, 6, 6, 4)
        arguments = {"kernel_regularizer": "l2", "activity_regularizer": "l1"}
        ours, stock = (
            built(m.Conv2D(6, 3, **arguments), x.shape) for m in (tfops.layers, keras.layers)
        )
        ours(x), stock(x)
        self.assertLen(ours.losses, 2)
        assert_tight(ours.losses, stock.losses)

    @parameterized.product(case=SHARED[2::4], policy=["mixed_bfloat16", "mixed_float16", "float64"])
    def test_dtype_policies(self, case, policy):
        name, arguments = case
        layer, plain = (getattr(tfops.layers, name)(dtype=d, **arguments) for d in (policy, None))
        x = input_for(layer)
        with tf.GradientTape() as tape:
            y = built(layer, x.shape)(x)
        self.assertEqual(y.dtype, layer.compute_dtype)
        self.assertEqual(tape.gradient(y, layer.weights[0]).dtype, layer.variable_dtype)
        assert_tight(y, built(plain, x.shape)(x))

    def test_a_subclass_can_override_convolution_op(self):
        class Doubled(tfops.layers.Conv2D):
            def convolution_op(self, inputs, kernel):
                return super().convolution_op(inputs, 2 * kernel)

        x = normal(2, 6, 6, 4)
        doubled, plain = (
            built(c(6, 3, padding=1), x.shape) for c in (Doubled, tfops.layers.Conv2D)
        )
        assert_tight(doubled(x), plain(2 * x))

    def test_an_instance_can_replace_convolution_op(self):
        x = normal(2, 6, 6, 4)
        ours, stock = (built(m.Conv2D(6, 3), x.shape) for m in (tfops.layers, keras.layers))
        plain = ours(x)
        for layer in (ours, stock):
            layer.convolution_op = lambda x, kernel: keras.ops.conv(x, -kernel)
        assert_tight(ours(x), stock(x))
        self.assertNotAllClose(ours(x), plain)

    @parameterized.parameters(
        ("Conv2D", {"filters": 6}, 6),
        ("DepthwiseConv2D", {"depth_multiplier": 2}, 8),
        ("SeparableConv2D", {"filters": 5, "depth_multiplier": 2}, 5),
        ("Conv2DTranspose", {"filters": 3}, 3),
    )
    def test_the_output_shape_is_found_without_changing_the_layer(self, name, arguments, channels):
        # Another thread may be calling it.
        layer = getattr(tfops.layers, name)(kernel_size=3, padding=1, **arguments)
        with mock.patch.object(type(layer), "__setattr__", side_effect=AssertionError):
            self.assertEqual(layer.compute_output_shape((2, 8, 8, 4)), (2, 8, 8, channels))

    @parameterized.parameters(
        ("Conv2D", {"padding": -1}, "padding must be between"),
        ("Conv2D", {"padding": 1.5}, "padding must be"),
        ("Conv2D", {"padding": "causal"}, "padding"),
        ("Conv2D", {"dilation_rate": 0}, "dilation"),
        ("Conv2D", {"algorithm": "fft"}, "algorithm must be one of"),
        ("Conv2D", {"padding": 1, "dilation_rate": 4}, "zero or negative"),
        ("Conv2DTranspose", {"groups": 4}, "divides filters=6"),
        ("Conv2DTranspose", {"groups": 3}, "does not divide the input's 4 channels"),
        ("Conv2DTranspose", {"strides": 2, "output_padding": 2}, "less than strides=.2, 2., got 2"),
        ("Conv2DTranspose", {"strides": 2, "output_padding": -1}, "at least 0"),
        ("Conv2DTranspose", {"strides": 2, "output_padding": (1, 1, 1)}, "an int or 2 ints"),
        ("Conv2DTranspose", {"padding": 9}, "crops more than the whole output"),
    )
    def test_bad_arguments(self, name, arguments, message):
        with self.assertRaisesRegex(ValueError, message):
            getattr(tfops.layers, name)(6, 3, **arguments)(normal(1, 5, 5, 4))

    def test_another_backend_is_refused(self):
        with mock.patch.object(keras.backend, "backend", return_value="jax"):
            self.assertRaisesRegex(RuntimeError, "backend is 'jax'", tfops.layers.Conv2D, 4, 3)
