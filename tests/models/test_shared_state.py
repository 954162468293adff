"""What is done to a model, or to its copy from `accelerate` or `revert`, holds for both."""

import copy
import gc
import weakref
from unittest import mock

import keras
import numpy as np
from absl.testing import parameterized
from keras import layers as stock

import tfops
from tests.models.support import ConversionTestCase, sequential
from tests.support import assert_tight

TOKENS = np.int32([[3, 1, 0, 8, 2], [7, 7, 4, 5, 6]])


def text_model():
    layers = [
        stock.Embedding(9, 4, name="table"),
        stock.Normalization(name="standardize"),
        stock.Conv1D(4, 3, name="conv"),
        stock.BatchNormalization(name="norm"),
        stock.Dense(2, name="head"),
    ]
    return keras.Sequential([keras.Input([5], dtype="int32"), *layers])


def ids(variables):
    return [*map(id, variables)]


@parameterized.parameters(0, 1, 2)
class EveryHandleTest(ConversionTestCase):
    """Changes the original, its accelerated copy, or the reverted copy of that."""

    def setUp(self):
        super().setUp()
        self.models = [self.randomized(text_model())]
        self.models.append(tfops.accelerate(self.models[0]))
        self.models.append(tfops.revert(self.models[1]))
        # It goes through the same changes, and has never met tfops.
        self.alone = text_model()
        self.alone.set_weights(self.models[0].get_weights())

    def check(self, which, change):
        before = self.alone(TOKENS, training=False)
        for model in (self.models[which], self.alone):
            change(model)
        expected = self.alone(TOKENS)
        self.assertFalse(np.array_equal(before, expected))
        for model in self.models:
            self.assertEqual(model(TOKENS).dtype, expected.dtype)
            assert_tight(model(TOKENS), expected)
            self.assertEqual(ids(model.weights), ids(self.models[0].weights))
            self.assertEqual(ids(model.trainable_weights), ids(self.models[0].trainable_weights))
            self.assertLen(model.trainable_weights, len(self.alone.trainable_weights))

    def check_traced(self, which, change):
        for model in self.models:
            model.predict_on_batch(TOKENS)
        self.check(which, change)
        for model in self.models:
            assert_tight(model.predict_on_batch(TOKENS), self.alone(TOKENS))

    def test_adapt(self, which):
        data = self.normal([8, 5, 4]).numpy() * 3 + 5
        self.check_traced(which, lambda model: model.get_layer("standardize").adapt(data))

    def test_load_weights(self, which):
        path = self.folder / "other.weights.h5"
        self.randomized(text_model()).save_weights(path)
        self.check_traced(which, lambda model: model.load_weights(path))

    def test_set_weights(self, which):
        weights = self.randomized(text_model()).get_weights()
        self.check(which, lambda model: model.set_weights(weights))

    def test_lora(self, which):
        def change(model):
            for name in ("table", "conv", "head"):
                layer = model.get_layer(name)
                layer.enable_lora(2, a_initializer="ones", b_initializer="ones")

        self.check(which, change)

    def test_quantize(self, which):
        for model in self.models:
            model.predict_on_batch(TOKENS)
        self.check(which, lambda model: model.quantize("int8"))
        for model in self.models:
            self.assertEqual(model.get_layer("table").quantization_mode, "int8")
            assert_tight(model.predict_on_batch(TOKENS), self.alone(TOKENS))

    def test_dtype_policy(self, which):
        def change(model):
            for layer in model.layers[2:]:
                layer.dtype_policy = "mixed_float16"

        self.check(which, change)

    def test_plain_attributes(self, which):
        def change(model):
            model.get_layer("conv").activation = keras.activations.tanh
            model.get_layer("norm").epsilon = 0.5

        self.check(which, change)

    def test_an_attribute_of_the_users_that_is_named_algorithm(self, which):
        self.models[which].algorithm = self.models[which].get_layer("head").algorithm = "greedy"
        for model in self.models:
            self.assertEqual({model.algorithm, model.get_layer("head").algorithm}, {"greedy"})

    def test_add_and_pop(self, which):
        def change(model):
            model.pop()
            model.add(stock.Dense(3, kernel_initializer="ones"))

        self.check(which, change)
        self.assertIs(type(self.models[1].get_layer("conv")), tfops.layers.Conv1D)
        changed = self.models[which]
        features = keras.Model(changed.inputs[0], changed.layers[-1].output)
        assert_tight(features(TOKENS), self.alone(TOKENS))

    def test_trainable(self, which):
        self.models[which].trainable = False
        frozen = self.models[0].get_weights()
        for model in self.models:
            self.assertFalse(model.trainable or model.get_layer("norm").trainable)
            model(TOKENS, training=True)  # A frozen normalization keeps its averages.
        for weight, expected in zip(self.models[0].weights, frozen, strict=True):
            self.assertAllEqual(weight, expected)
        self.models[which - 1].trainable = True
        for model in self.models:
            self.assertLen(model.trainable_weights, len(self.alone.trainable_weights))

    def test_a_patch_and_its_removal(self, which):
        with mock.patch.object(self.models[which].get_layer("head"), "call", lambda x: x[..., :1]):
            self.assertEqual({model(TOKENS).shape[-1] for model in self.models}, {1})
        self.assertEqual({model(TOKENS).shape[-1] for model in self.models}, {2})

    def test_changes_within_a_container(self, which):
        self.models[which].get_layer("conv").notes = {"scales": [1]}
        self.models[which - 1].get_layer("conv").notes["scales"].append(2)
        for model in self.models:
            self.assertEqual(list(model.get_layer("conv").notes["scales"]), [1, 2])


class LinkTest(ConversionTestCase):
    def test_a_vocabulary(self):
        lookup = stock.IntegerLookup(max_tokens=4)
        lookup.adapt([10, 20])
        model = keras.Sequential([keras.Input([2], dtype="int64"), lookup, stock.Embedding(4, 2)])
        fast = tfops.accelerate(model)
        lookup.adapt([30, 30, 40])
        self.assertAllEqual(fast(np.array([[30, 10]]))[0], model.get_weights()[-1][[1, 0]])

    def test_a_dropped_copy_is_freed_and_its_own_copy_still_follows(self):
        model = sequential()
        dropped = weakref.ref(tfops.accelerate(model).layers[0])
        back = tfops.revert(tfops.accelerate(model))
        gc.collect()
        self.assertIsNone(dropped())
        model.trainable = False
        self.assertFalse(back.layers[0].trainable)

    def test_a_deep_copy_is_on_its_own(self):
        model = sequential()
        fast = tfops.accelerate(model)
        for each in (model, fast):
            copy.deepcopy(each).trainable = False
        self.assertTrue(model.trainable and fast.trainable)

    def test_each_copy_keeps_its_algorithm(self):
        fast = tfops.accelerate(sequential())
        naive = tfops.accelerate(fast, algorithm="naive")
        fast.layers[0].algorithm = "gemm"
        self.assertEqual(naive.layers[0].algorithm, "naive")

    def test_stock_parts_follow_their_layer_or_raise(self):
        layer = tfops.layers.Conv2D(2, 3, 2, 1, dilation_rate=2)
        model = keras.Sequential([keras.Input([8, 8, 3]), layer])
        back = tfops.revert(model)
        layer.trainable, layer.dtype_policy = False, "mixed_float16"
        self.assertFalse(back.layers[0].trainable)
        self.assertEqual(back(self.x).dtype, "float16")
        with self.assertRaisesRegex(ValueError, "cannot change strides.*before converting"):
            layer.strides = (1, 1)
        self.assertEqual(layer.strides, (2, 2))


class CompiledTest(ConversionTestCase):
    def setUp(self):
        super().setUp()
        self.y = self.normal([2, 4, 4, 2])
        self.model = sequential()
        self.model.compile(keras.optimizers.Adam(0.01), "mse", metrics=["mae"], jit_compile=False)
        self.model.train_on_batch(self.x, self.y)

    def reloaded(self):
        self.model.save(self.folder / "model.keras")
        return keras.saving.load_model(self.folder / "model.keras")

    @parameterized.parameters(False, True)
    def test_training_goes_on_from_the_same_step(self, loaded):
        alone = self.reloaded()
        model = self.reloaded() if loaded else self.model
        fast = tfops.accelerate(model)
        for each in (fast, tfops.revert(fast)):
            logs, expected = (m.fit(self.x, self.y, verbose=0).history for m in (each, alone))
            self.assertAllClose(logs, expected, rtol=1e-5)
        self.assertEqual(int(model.optimizer.iterations), 3)
        for weight, expected in zip(model.weights, alone.weights, strict=True):
            assert_tight(weight, expected)
        fast.save(self.folder / "fast.keras")
        self.assertEqual(
            keras.saving.load_model(self.folder / "fast.keras").optimizer.iterations, 3
        )

    def test_compiling_the_copy_starts_afresh_and_leaves_the_original(self):
        fast = tfops.accelerate(self.model)
        fast.compile("sgd", "mae")
        self.assertEqual(list(fast.train_on_batch(self.x, self.y, return_dict=True)), ["loss"])
        logs = self.model.train_on_batch(self.x, self.y, return_dict=True)
        self.assertEqual(list(logs), ["loss", "mae"])
        self.assertEqual([int(m.optimizer.iterations) for m in (fast, self.model)], [1, 2])

    def test_a_compile_of_the_users_own_stays_with_its_model(self):
        class Gan(keras.Model):
            def __init__(self, critic):
                super().__init__()
                self.critic = critic

            def compile(self, critic_optimizer):
                super().compile()
                self.critic_optimizer = critic_optimizer

        first, second = keras.optimizers.SGD(), keras.optimizers.SGD()
        model = Gan(sequential())
        model.compile(first)
        fast = tfops.accelerate(model)
        self.assertIs(fast.critic_optimizer, first)
        fast.compile(second)
        self.assertEqual([m.critic_optimizer for m in (model, fast)], [first, second])
