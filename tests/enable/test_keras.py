"""Models run with no stock convolution left. tf_keras and KerasHub: see `make test-enable`."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from absl.testing import parameterized
from keras import layers

import tfops
from tests.enable.support import CONVOLUTIONS, TestCase, kernels
from tests.support import with_gradients

FIRST = {"data_format": "channels_first"}


class Custom(layers.Layer):
    def build(self, shape):
        self.kernel = self.add_weight([3, 3, shape[-1], shape[-1]])

    def call(self, x):
        return tf.nn.conv2d(keras.ops.conv(x, self.kernel), self.kernel, 2, "SAME")


def residual(library, shape):
    x = inputs = library.Input(shape)
    for filters, options in (4, {"dilation_rate": 2}), (4, {"groups": 2}):
        y = library.layers.Conv2D(filters, 3, padding="same", use_bias=False, **options)(x)
        x = library.layers.ReLU()(library.layers.Add()([x, library.layers.BatchNormalization()(y)]))
    x = library.layers.SeparableConv2D(2, 3, 2)(library.layers.ZeroPadding2D(1)(x))
    return library.Model(inputs, x)


class KerasTest(TestCase):
    def check_training(self, model, x, library=keras, **options):
        """Two epochs of `fit`, and `predict`, from the same weights."""
        x = x.numpy()
        targets = self.normal(model(x).shape).numpy()
        weights = model.get_weights()
        model.compile(library.optimizers.SGD(0.05), "mse", jit_compile=False, **options)

        def run():
            model.set_weights(weights)
            model.fit(x, targets, batch_size=3, epochs=2, shuffle=False, verbose=0)
            trained = np.concatenate([w.ravel() for w in model.get_weights()])
            return trained, model.predict(x, verbose=0)

        counts = self.compare(run)
        self.assertAllOurs(counts)
        return counts

    @parameterized.parameters({}, {"steps_per_execution": 2}, {"run_eagerly": True})
    def test_a_residual_network(self, **options):
        self.check_training(residual(keras, [8, 8, 4]), self.normal([5, 8, 8, 4]), **options)

    @parameterized.parameters("mixed_bfloat16", "mixed_float16")
    def test_a_mixed_policy(self, policy):
        self.addCleanup(keras.config.set_dtype_policy, "float32")
        keras.config.set_dtype_policy(policy)
        block = [layers.Conv2D(4, 3), layers.BatchNormalization(), layers.ReLU()]
        model, x = keras.Sequential([keras.Input([8, 8, 4]), *block]), self.normal([4, 8, 8, 4])
        step = tf.function(with_gradients(lambda x: model(x, training=True)))
        actual, counts = self.run_enabled(step, x)
        self.assertAllOurs(counts, {"_TfopsConv", "_TfopsConvBackpropInput", "_TfopsPointwise"})
        for a, b in zip(actual, step(x), strict=True):
            self.assertAllClose(tf.cast(a, "float32"), tf.cast(b, "float32"), atol=0.05, rtol=0.03)

    def test_conv_lstm(self):
        model = keras.Sequential([keras.Input([3, 6, 6, 2]), layers.ConvLSTM2D(3, 3)])
        self.check_training(model, self.normal([3, 3, 6, 6, 2]))

    def test_custom_layers(self):
        self.check_training(keras.Sequential([Custom()]), self.normal([3, 8, 8, 2]))

    @parameterized.named_parameters(
        ("grouped_1d", lambda: layers.Conv1D(4, 3, groups=2, padding="causal"), [2, 9, 4]),
        ("grouped_3d", lambda: layers.Conv3D(4, 2, groups=2), [2, 4, 4, 4, 4]),
        ("grouped_dilated", lambda: layers.Conv2D(4, 3, groups=2, dilation_rate=2), [2, 9, 9, 4]),
        ("first_3d", lambda: layers.Conv3D(4, 2, **FIRST), [2, 3, 4, 4, 4]),
        ("first_grouped", lambda: layers.Conv2D(4, 3, 2, groups=2, **FIRST), [2, 4, 7, 7]),
    )
    def test_layers_that_keras_hands_to_xla(self, make, shape):
        layer, x = make(), self.normal(shape)
        layer.build(shape)
        function = with_gradients(layer)
        for way in function, tf.function(function):
            self.assertAllOurs(self.compare(way, x), CONVOLUTIONS - {"_TfopsConvBackpropFilter"})

    def test_what_was_traced_or_taped_with_the_switch_on_runs_with_it_off(self):
        layer, x = layers.Conv2D(4, 3, groups=2), self.normal([2, 6, 6, 4])
        expected = with_gradients(layer)(x)
        function = tf.function(with_gradients(layer))
        with tfops.enable(), tf.GradientTape() as tape:
            tape.watch(x)
            y = layer(x)
            function(x)
        self.assertSame(tape.gradient(y, x, y), expected[1])
        actual, counts = kernels(lambda: function(x))
        self.assertNoCommonElements(CONVOLUTIONS, counts)
        for a, b in zip(actual, tf.function(with_gradients(layer))(x), strict=True):
            self.assertAllEqual(a, b)

    def test_a_loaded_saved_model(self):
        folder = self.create_tempdir().full_path
        residual(keras, [8, 8, 4]).export(folder, verbose=False)
        loaded, x = tf.saved_model.load(folder), self.normal([2, 8, 8, 4])
        self.assertAllOurs(self.compare(loaded.signatures["serving_default"], x), {"_TfopsConv"})
        self.assertAllOurs(self.compare(with_gradients(loaded.serve), x))

    def test_keras_2(self):
        tf_keras = pytest.importorskip("tf_keras")
        model, x = residual(tf_keras, [8, 8, 4]), self.normal([5, 8, 8, 4])
        self.check_training(model, x, tf_keras)
        self.assertAllOurs(self.compare(with_gradients(model), x))

    def test_a_keras_hub_backbone(self):
        backbone = pytest.importorskip("keras_hub").models.ResNetBackbone(
            input_conv_filters=[8],
            input_conv_kernel_sizes=[7],
            stackwise_num_filters=[8, 8],
            stackwise_num_blocks=[1, 1],
            stackwise_num_strides=[1, 2],
            block_type="bottleneck_block",
        )
        self.check_training(backbone, self.normal([3, 32, 32, 3]))
