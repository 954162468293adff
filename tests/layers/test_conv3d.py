"""The depthwise and separable 3-D layers, which have no stock twin to be compared with."""

import inspect
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from absl.testing import parameterized

import tfops
from tests.conv_reference import Conv
from tests.support import TestCase, assert_tight
from tfops.layers import DepthwiseConv3D, SeparableConv3D

GEOMETRIES = [
    {"kernel_size": 3, "padding": "same"},
    {"kernel_size": (2, 3, 1), "strides": (1, 2, 3), "depth_multiplier": 2},
    {"kernel_size": 2, "strides": 2, "padding": "same", "data_format": "channels_first"},
    {"kernel_size": 2, "strides": 2, "dilation_rate": (2, 1, 3), "padding": 1},
]


def depthwise_by_definition(layer, x, kernel):
    """Returns the output, and a function from its gradient to those of `x` and `kernel`."""
    grouped = kernel.reshape(*kernel.shape[:3], 1, -1)
    padding = layer.padding.upper() if isinstance(layer.padding, str) else layer.padding
    conv = Conv(x.shape, grouped.shape, layer.strides, padding, layer.dilation_rate)

    def gradients(dy):
        _, dx, dw = conv.by_definition(x, grouped, dy)
        return dx, dw.reshape(kernel.shape)

    return conv.by_definition(x, grouped, np.zeros(conv.output_shape))[0], gradients


class Conv3DLayerTest(TestCase):
    def run_layer(self, layer, x):
        """The weights, the output, a gradient for it, and those that follow; channels last."""
        first = layer.data_format == "channels_first"
        inputs = tf.transpose(x, [0, 4, 1, 2, 3]) if first else x
        layer.build(inputs.shape)
        layer.set_weights([self.normal(w.shape) for w in layer.weights])
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = layer(tf.transpose(x, [0, 4, 1, 2, 3]) if first else x)
            self.assertEqual(layer.compute_output_shape(inputs.shape), y.shape)
            y = tf.transpose(y, [0, 2, 3, 4, 1]) if first else y
        dy = self.normal(y.shape)
        return layer.get_weights(), y, dy.numpy(), tape.gradient(y, [x, *layer.weights], dy)

    def assert_all_tight(self, actual, expected):
        for pair in zip(actual, expected, strict=True):
            assert_tight(*pair)

    @parameterized.parameters(GEOMETRIES)
    def test_depthwise_matches_the_definition(self, **arguments):
        layer, x = DepthwiseConv3D(activation="relu", **arguments), self.normal([2, 5, 6, 7, 3])
        (kernel, bias), y, dy, gradients = self.run_layer(layer, x)
        self.assertEqual(kernel.shape, (*layer.kernel_size, 3, layer.depth_multiplier))
        sums, backward = depthwise_by_definition(layer, x.numpy(), kernel)
        dy = np.where(sums + bias > 0, dy, 0).astype("float64")
        expected = [np.maximum(sums + bias, 0), *backward(dy), dy.sum((0, 1, 2, 3))]
        self.assert_all_tight([y, *gradients], expected)

    @parameterized.parameters(GEOMETRIES)
    def test_separable_matches_the_definition(self, **arguments):
        layer, x = SeparableConv3D(4, **arguments), self.normal([2, 5, 6, 7, 3])
        (depthwise, pointwise, bias), y, dy, gradients = self.run_layer(layer, x)
        self.assertEqual(pointwise.shape, (1, 1, 1, 3 * layer.depth_multiplier, 4))
        middle, backward = depthwise_by_definition(layer, x.numpy(), depthwise)
        matrix, dy = pointwise[0, 0, 0], dy.astype("float64")
        d_pointwise = np.einsum("ndhwc,ndhwf->cf", middle, dy).reshape(pointwise.shape)
        expected = [middle @ matrix + bias, *backward(dy @ matrix.T), d_pointwise]
        self.assert_all_tight([y, *gradients], [*expected, dy.sum((0, 1, 2, 3))])

    @parameterized.parameters("Depthwise", "Separable")
    def test_takes_the_arguments_of_the_2d_layer_in_their_order(self, kind):
        given = {"filters": 5, "kernel_size": 3, "strides": 2, "depth_multiplier": 4}
        given |= {"padding": "same", "dilation_rate": 1, "activation": "relu", "use_bias": False}
        given |= {"depthwise_initializer": "ones", "bias_regularizer": "l1"}
        given |= {"depthwise_constraint": "non_neg"}
        stock = getattr(keras.layers, f"{kind}Conv2D")
        *parameters, _ = inspect.signature(stock).parameters.values()
        arguments = [given.get(p.name, p.default) for p in parameters]
        flat, deep = (
            getattr(tfops.layers, f"{kind}Conv{rank}D")(*arguments, name="a") for rank in (2, 3)
        )
        sizes = {"kernel_size": (3, 3, 3), "strides": (2, 2, 2), "dilation_rate": (1, 1, 1)}
        self.assertEqual(deep.get_config(), flat.get_config() | sizes)
        for layer, shape in ((flat, (1, 4, 4, 2)), (deep, (1, 4, 4, 4, 2))):
            layer.build(shape)
        self.assertEqual(*([w.name for w in layer.weights] for layer in (flat, deep)))

    def test_a_model_trains_saves_and_exports(self):
        folder = Path(self.create_tempdir())
        layers = DepthwiseConv3D(2, (1, 2, 2), "same", 2), SeparableConv3D(3, 2, padding=1)
        model = keras.Sequential([keras.Input([4, 6, 6, 2]), *layers])
        x, y = self.normal([2, 4, 6, 6, 2]), self.normal([2, 5, 4, 4, 3])
        model.compile(keras.optimizers.SGD(0.1), "mse", jit_compile=False)
        losses = [model.train_on_batch(x, y) for _ in range(2)]
        self.assertLess(losses[1], losses[0])

        model.save(folder / "model.keras")
        assert_tight(keras.saving.load_model(folder / "model.keras")(x), model(x))
        assert_tight(tf.function(model, jit_compile=True, autograph=False)(x), model(x))
        for portable in (False, True):
            path = folder / str(portable)
            tfops.export(model, path, portable=portable, verbose=False)
            self.assertEqual(b"Tfops>" in (path / "saved_model.pb").read_bytes(), not portable)
            loaded = tf.saved_model.load(path)
            assert_tight(loaded.serve(x), model(x))

    def test_revert_says_what_to_use(self):
        model = keras.Sequential([keras.Input([4, 4, 4, 2]), DepthwiseConv3D(3, name="odd")])
        with self.assertRaisesRegex(ValueError, r"odd \(DepthwiseConv3D\).*portable=True"):
            tfops.revert(model)

    def test_bad_arguments(self):
        self.assertRaisesRegex(ValueError, "kernel_size.* 3 integers", DepthwiseConv3D, (3, 3))
        self.assertRaisesRegex(ValueError, "filters", SeparableConv3D, 0, 3)
        self.assertRaisesRegex(ValueError, "ndim=5", DepthwiseConv3D(3), tf.ones([1, 4, 4, 2]))
