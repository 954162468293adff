import contextlib
import functools
import io
import warnings
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from absl.testing import parameterized
from keras import layers as stock

import tfops
from tests.support import TestCase
from tfops import layers as ours
from tfops.testing import assert_close


@keras.saving.register_keras_serializable("tests")
class Subclassed(keras.Model):
    """Holds its layers in every kind of container."""

    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.stem = stock.Conv2D(4, 3, activity_regularizer="l2")
        self.blocks = [stock.DepthwiseConv2D(3), (stock.BatchNormalization(), stock.ReLU())]
        self.heads = {"up": keras.Sequential([stock.Conv2DTranspose(2, 2, 2)])}
        self.scale = self.add_weight((), "ones")

    def build(self, shape):
        self.call(keras.ops.zeros((1, *shape[1:])))

    def call(self, x):
        norm, relu = self.blocks[1]
        return self.heads["up"](relu(norm(self.blocks[0](self.stem(x))))) * self.scale


def subclassed():
    model = Subclassed()
    model(np.zeros((1, 8, 8, 3), "float32"))
    return model


def sequential():
    return keras.Sequential(
        [keras.Input((8, 8, 3)), stock.Conv2D(4, 3, activation="relu"), stock.SeparableConv2D(2, 3)]
    )


def functional():
    """With a shared layer, a frozen layer, a nested model and a bare operation."""
    image = keras.Input((8, 8, 3))
    shared = stock.Conv2D(3, 3, padding="same", kernel_regularizer="l2", name="shared")
    x = stock.Conv2D(3, 1, trainable=False, name="frozen")(shared(shared(image)) + image)
    return keras.Model(image, sequential()(stock.BatchNormalization(name="norm")(x)))


def all_layers(model):
    return model._flatten_layers()


def packages(model):
    """Where the convolution and embedding layers come from."""
    names = ("Conv", "Embedding")
    kinds = {type(x) for x in all_layers(model) if any(n in type(x).__name__ for n in names)}
    return {kind.__module__.partition(".")[0] for kind in kinds}


class ConversionTestCase(TestCase):
    def setUp(self):
        super().setUp()
        self.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", ".*creates its layers anew")
        self.folder = Path(self.create_tempdir())
        self.x = self.normal((2, 8, 8, 3)).numpy()

    def randomized(self, model):
        model.set_weights([self.random.uniform(0.1, 1, w.shape) for w in model.weights])
        return model


@parameterized.parameters(sequential, functional, subclassed)
class EveryKindTest(ConversionTestCase):
    def test_swaps_layers_and_shares_variables(self, make):
        model = self.randomized(make())
        model.compile("adam", "mse", metrics=["mae"])
        before = all_layers(model)
        fast = tfops.accelerate(model)
        back = tfops.revert(fast)

        self.assertEqual(all_layers(model), before)
        self.assertTrue(model.compiled)
        self.assertNoCommonElements(all_layers(fast), before)
        for copy, package in ((model, "keras"), (fast, "tfops"), (back, "keras")):
            self.assertIs(type(copy), type(model))
            self.assertEqual(packages(copy), {package})
            self.assertEqual([x.name for x in all_layers(copy)], [x.name for x in before])
            for kind in ("weights", "trainable_weights"):
                self.assertEqual(*([*map(id, getattr(m, kind))] for m in (copy, model)))
            assert_close(copy(self.x), model(self.x))
            assert_close(copy.losses, model.losses)
        self.assertFalse(fast.compiled)
        self.assertEmpty(fast.metrics)

    def test_trains_as_the_original_does(self, make):
        model, other = make(), make()
        other.set_weights(model.get_weights())
        y = self.normal(model(self.x).shape)
        for each in (tfops.accelerate(model), other):
            each.compile(keras.optimizers.SGD(0.01), "mse")
            each.train_on_batch(self.x, y)
        for trained, expected in zip(model.weights, other.weights, strict=True):
            assert_close(trained, expected, atol=1e-6)

    def test_weights_files_load_both_ways(self, make):
        path = self.folder / "model.weights.h5"
        for source, target in (
            (make(), tfops.accelerate(make())),
            (tfops.accelerate(make()), make()),
        ):
            self.randomized(source).save_weights(path)
            target.load_weights(path)
            assert_close(target(self.x), source(self.x))

    def test_keras_files_round_trip(self, make):
        fast = tfops.accelerate(self.randomized(make()), algorithm="gemm")
        fast.save(self.folder / "model.keras")
        loaded = keras.saving.load_model(self.folder / "model.keras")
        self.assertEqual(packages(loaded), {"keras" if make is subclassed else "tfops"})
        self.assertContainsSubset(
            {getattr(x, "algorithm", "gemm") for x in loaded.layers}, {"gemm"}
        )
        assert_close(loaded(self.x), fast(self.x))


class AccelerateTest(ConversionTestCase):
    def test_the_copy_has_a_graph_of_its_own(self):
        model = functional()
        fast = tfops.accelerate(model)
        features = [keras.Model(m.input, m.get_layer("norm").output) for m in (fast, model)]
        assert_close(*(each(self.x) for each in features))
        self.assertFalse(fast.get_layer("frozen").trainable)

    def test_named_inputs_and_masks(self):
        tokens = keras.Input((None,), dtype="int32", name="tokens")
        x = stock.Embedding(9, 4, mask_zero=True)(tokens)
        outputs = {"mean": stock.GlobalAveragePooling1D()(x), "state": stock.GRU(2)(x)}
        model = keras.Model({"tokens": tokens}, outputs)
        fast = tfops.accelerate(model)
        self.assertEqual(packages(fast), {"tfops"})
        batch = {"tokens": np.array([[3, 1, 0, 0]])}
        self.assertAllClose(fast(batch), model(batch))

    def test_follows_sets_keys_partials_and_methods(self):
        class Tangled(keras.Model):
            def __init__(self):
                super().__init__()
                self.convs = {stock.Conv2D(3, 1)}
                self.scales = dict.fromkeys(self.convs, 2.0)
                self.steps = [self.__scaled, functools.partial(*self.convs)]

            def __scaled(self, x):
                (conv,) = self.convs
                return conv(x) * self.scales[conv]

            def call(self, x):
                return self.steps[1](self.steps[0](x))

        model = Tangled()
        expected = model(self.x)
        fast = tf.function(tfops.accelerate(model), autograph=False)
        assert_close(fast(self.x), expected)
        types = [op.type for op in fast.get_concrete_function(self.x).graph.get_operations()]
        self.assertEqual(types.count("Tfops>GemmConv"), 2)

    def test_a_replaced_method_keeps_its_effect(self):
        model = sequential()
        model.layers[0].convolution_op = lambda x, kernel: keras.ops.conv(x, -kernel)
        assert_close(tfops.accelerate(model)(self.x), model(self.x))

    def test_lora_and_quantized_layers(self):
        layers = [keras.Input((5,), dtype="int32"), stock.Embedding(9, 4), stock.Conv1D(2, 3)]
        model = keras.Sequential(layers)
        model.layers[1].enable_lora(2)
        self.randomized(model).layers[0].quantize("int8")
        tokens = np.array([[3, 1, 0, 8, 2]])
        assert_close(tfops.accelerate(model)(tokens), model(tokens))

    def test_reports_what_it_left_and_why(self):
        class Negated(stock.Conv2D):
            def call(self, x):
                return -super().call(x)

        layers = [
            stock.Conv2D(2, 1, name="a"),
            Negated(2, 1, name="b"),
            ours.Conv2D(2, 1, name="c"),
        ]
        model = keras.Sequential([keras.Input((8, 8, 3)), *layers])
        with contextlib.redirect_stdout(io.StringIO()) as report:
            fast = tfops.accelerate(model, verbose=True)
        self.assertIs(type(fast.layers[1]), Negated)
        assert_close(fast(self.x), model(self.x))
        self.assertRegex(
            report.getvalue(),
            r"a \(Conv2D\): swapped\nb \(Negated\): left: a subclass.*\nc .*already.*\nSwapped 1 ",
        )

    def test_says_that_a_subclassed_model_must_be_accelerated_again(self):
        with self.assertWarnsRegex(UserWarning, r"Subclassed.*accelerate\(\) again after loading"):
            tfops.accelerate(subclassed())

    def test_says_that_an_unbuilt_model_shares_nothing(self):
        with self.assertWarnsRegex(UserWarning, "not built"):
            fast = tfops.accelerate(keras.Sequential([stock.Conv2D(2, 3)]))
        self.assertEqual(fast(self.x).shape, (2, 6, 6, 2))
        self.assertEqual(packages(fast), {"tfops"})

    def test_bad_arguments(self):
        self.assertRaisesRegex(ValueError, "takes a Keras model, got str", tfops.accelerate, "a")
        self.assertRaisesRegex(
            ValueError, "algorithm", tfops.accelerate, sequential(), algorithm="x"
        )


class RevertTest(ConversionTestCase):
    def model_of(self, name, arguments, size=8):
        layer = getattr(ours, name)(name="odd", **arguments)
        x = keras.Input((*[size] * getattr(layer, "rank", 2), 8), dtype=layer.dtype)
        return self.randomized(keras.Model(x, layer(x)))

    @parameterized.parameters(
        ("Conv2D", {"padding": 1}, 0),
        ("Conv2D", {"padding": 0, "strides": 2}, 0),
        ("Conv2D", {"padding": 1, "strides": 2, "dtype": "float64"}, 2),
        ("Conv1D", {"padding": [(3, 0)], "data_format": "channels_first"}, 2),
        ("Conv1D", {"padding": "causal", "strides": 2, "dilation_rate": 2}, 2),
        ("Conv2D", {"padding": "same", "strides": (3, 2), "dilation_rate": 2}, 3),
        ("SeparableConv2D", {"padding": (2, 1), "strides": 2, "dilation_rate": 2}, 2),
        ("Conv2DTranspose", {"padding": 1, "strides": 2, "output_padding": 1}, 2),
        ("Conv1DTranspose", {"padding": 1, "strides": 4}, 2),
    )
    def test_in_stock_parts(self, name, arguments, parts):
        model = self.model_of(name, {"filters": 2, "kernel_size": 3, **arguments})
        back = tfops.revert(model)
        self.assertLen(getattr(back.get_layer("odd"), "layers", []), parts)
        back.save(self.folder / "model.keras")
        loaded = keras.saving.load_model(self.folder / "model.keras")
        self.assertEqual(packages(loaded), {"keras"})
        x = self.normal((2, *model.input_shape[1:]), model.input.dtype)
        assert_close(loaded(x), model(x))

    @parameterized.parameters("NCHWToNHWC", "NHWCToNCHW")
    def test_layouts_become_permutations(self, name):
        image = keras.Input((5, 5, 8))
        model = keras.Model(image, getattr(ours, name)(name="odd", dtype="mixed_float16")(image))
        tfops.revert(model).save(self.folder / "model.keras")
        back = keras.saving.load_model(self.folder / "model.keras")
        self.assertIsInstance(back.get_layer("odd"), stock.Permute)
        x = self.normal((2, 5, 5, 8))
        self.assertAllEqual(back(x), model(x))

    def test_a_padding_for_one_size_is_not_used_for_another(self):
        layer = ours.Conv1D(2, 3, 2, "same", dilation_rate=2)
        layer(self.x[0])
        with self.assertRaisesRegex(ValueError, r"expected shape=\(None, 8, None\)"):
            tfops.revert(layer)(self.x[0, :, :7])
        inputs = [keras.Input((size, 3)) for size in (8, 7)]
        with self.assertRaisesRegex(ValueError, "differs between its inputs"):
            tfops.revert(keras.Model(inputs, [layer(x) for x in inputs]))

    @parameterized.parameters(
        ("Conv2DTranspose", {"groups": 2}, "neither groups"),
        ("Conv2D", {"strides": 2, "dilation_rate": 2, "padding": "same"}, "unknown size"),
    )
    def test_names_a_layer_that_it_cannot_express(self, name, arguments, reason):
        model = self.model_of(name, {"filters": 2, "kernel_size": 3, **arguments}, size=None)
        with self.assertRaisesRegex(ValueError, rf"cannot revert odd \({name}\).*{reason}"):
            tfops.revert(model)
