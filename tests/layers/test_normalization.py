import keras
import tensorflow as tf
from absl.testing import parameterized

import tfops
from tests.support import TestCase, on_each_device
from tfops.testing import assert_close


class BatchNormalizationTest(TestCase):
    def twins(self, shape, **options):
        layers = [
            module.BatchNormalization(momentum=0.5, **options)
            for module in (tfops.layers, keras.layers)
        ]
        for layer in layers:
            layer.build(shape)
        weights = [self.random.uniform(0.5, 2, weight.shape) for weight in layers[0].weights]
        for layer in layers:
            layer.set_weights(weights)
        return layers

    def step(self, layer, x, dy, **arguments):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = layer(x, **arguments)
        sources = [x, *layer.trainable_weights]
        return [
            y,
            *tape.gradient(y, sources, tf.cast(dy, y.dtype)),
            *map(tf.identity, layer.weights),
        ]

    @parameterized.product(
        [
            {"shape": [4, 5, 6, 19], "options": {}},
            {"shape": [2, 1, 1, 3], "options": {"epsilon": 0.1}},
            {"shape": [4, 5, 6, 1], "options": {"scale": False, "center": False}},
            {"shape": [4, 5, 6, 7], "options": {"trainable": False}},
            {"shape": [4, 5, 6, 7], "options": {"dtype": "mixed_bfloat16"}},
            {"shape": [4, 5, 6, 7], "options": {"dtype": "float64"}},
            {"shape": [4, 5, 6, 7], "options": {"axis": 1}},
            {"shape": [9, 7], "options": {}},
        ],
        training=[False, True],
        compiled=[False, True],
    )
    @on_each_device
    def test_values_gradients_and_averages_are_those_of_keras(
        self, shape, options, training, compiled
    ):
        ours, stock = self.twins(shape, **options)
        x, dy = self.normal(shape, ours.compute_dtype) * 3 + 5, self.normal(shape)
        step = tf.function(self.step, jit_compile=True, autograph=False) if compiled else self.step
        for actual, expected in zip(
            step(ours, x, dy, training=training),
            self.step(stock, x, dy, training=training),
            strict=True,
        ):
            assert_close(actual, expected)

    def test_a_compiled_batch_whose_size_depends_on_data(self):
        ours, stock = self.twins([6, 1, 1, 3])
        x, keep = self.normal([6, 1, 1, 3]), tf.range(6) < 2
        step = tf.function(
            lambda x, keep: ours(tf.boolean_mask(x, keep), training=True), jit_compile=True
        )
        assert_close(step(x, keep), stock(x[:2], training=True))
        assert_close(ours.moving_variance, stock.moving_variance)

    def test_a_mask_counts(self):
        ours, stock = self.twins([4, 5, 6, 7])
        x, mask = self.normal([4, 5, 6, 7]), self.normal([4, 5, 6]) > 0
        assert_close(ours(x, training=True, mask=mask), stock(x, training=True, mask=mask))

    @parameterized.parameters(False, True)
    def test_jacobian_and_second_order(self, training):
        def derivatives(layer):
            with tf.GradientTape() as outer:
                outer.watch(x)
                with tf.GradientTape(persistent=True) as inner:
                    inner.watch(x)
                    y = layer(x, training=training) ** 3
                penalty = inner.gradient(y, x) ** 2
            return inner.jacobian(y, x), outer.gradient(penalty, x)

        x = self.normal([2, 2, 2, 3])
        for actual, expected in zip(*map(derivatives, self.twins(x.shape)), strict=True):
            assert_close(actual, expected)

    def test_accelerate_swaps_it_and_revert_swaps_it_back(self):
        model = keras.Sequential([keras.Input([4, 4, 3]), keras.layers.BatchNormalization()])
        fast = tfops.accelerate(model)
        self.assertIs(type(fast.layers[0]), tfops.layers.BatchNormalization)
        self.assertIs(type(tfops.revert(fast).layers[0]), keras.layers.BatchNormalization)
        path = self.create_tempdir().full_path + "/model.keras"
        fast.save(path)
        self.assertIs(
            type(keras.saving.load_model(path).layers[0]), tfops.layers.BatchNormalization
        )
