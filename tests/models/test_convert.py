import contextlib
import functools
import io
import warnings

import keras
import numpy as np
import tensorflow as tf
from absl.testing import parameterized
from keras import layers as stock

import tfops
from tests.models.support import (
    ConversionTestCase,
    all_layers,
    functional,
    packages,
    sequential,
    subclassed,
)
from tests.support import KERAS, assert_tight, op_types
from tfops import layers as ours

# Before 3.15, a separable layer with stride and dilation needs a part that picks its outputs.
PARTS = 3 if KERAS < (3, 15) else 2


class PlainStep:
    def __init__(self, layers):
        self.layers = layers

    def __call__(self, x):
        return self.layers[0](x)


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
            assert_tight(copy(self.x), model(self.x))
            assert_tight(copy.losses, model.losses)

    def test_trains_as_the_original_does(self, make):
        model, other = make(), make()
        other.set_weights(model.get_weights())
        y = self.normal(model(self.x).shape)
        for each in (tfops.accelerate(model), other):
            each.compile(keras.optimizers.SGD(0.01), "mse")
            each.train_on_batch(self.x, y)
        for trained, expected in zip(model.weights, other.weights, strict=True):
            assert_tight(trained, expected)

    def test_weights_files_load_both_ways(self, make):
        path = self.folder / "model.weights.h5"
        for source, target in (
            (make(), tfops.accelerate(make())),
            (tfops.accelerate(make()), make()),
        ):
            self.randomized(source).save_weights(path)
            target.load_weights(path)
            assert_tight(target(self.x), source(self.x))

    def test_keras_files_round_trip(self, make):
        fast = tfops.accelerate(self.randomized(make()), algorithm="gemm")
        fast.save(self.folder / "model.keras")
        loaded = keras.saving.load_model(self.folder / "model.keras")
        self.assertEqual(packages(loaded), {"keras" if make is subclassed else "tfops"})
        self.assertContainsSubset(
            {getattr(x, "algorithm", "gemm") for x in loaded.layers}, {"gemm"}
        )
        assert_tight(loaded(self.x), fast(self.x))


class AccelerateTest(ConversionTestCase):
    def test_the_copy_has_a_graph_of_its_own(self):
        model = functional()
        fast = tfops.accelerate(model)
        features = [keras.Model(m.input, m.get_layer("norm").output) for m in (fast, model)]
        assert_tight(*(each(self.x) for each in features))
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
        assert_tight(fast(self.x), expected)
        types = [op.type for op in fast.get_concrete_function(self.x).graph.get_operations()]
        self.assertEqual(types.count("Tfops>GemmConv"), 2)

    def test_follows_a_stored_tf_function(self):
        class Traced(keras.Model):
            def __init__(self):
                super().__init__()
                self.conv = stock.Conv2D(3, 1)
                self.step = tf.function(self.twice, autograph=False)

            def twice(self, x):
                return self.conv(self.conv(x))

            def call(self, x):
                return self.step(x)

        model = Traced()
        model.conv.build(self.x.shape)
        expected = model(self.x)
        fast = tfops.accelerate(model)
        assert_tight(fast(self.x), expected)
        # KerasHub stores its `generate_function` so, at the first call.
        model.later = tf.function(model.twice, autograph=False)
        for function, count in ((fast.step, 2), (fast.later, 2), (model.later, 0)):
            operations = function.get_concrete_function(self.x).graph.get_operations()
            self.assertEqual([op.type for op in operations].count("Tfops>GemmConv"), count)

    def test_attributes_that_are_named_like_those_of_tensorflow_or_keras(self):
        class Block(keras.Layer):
            def build(self, shape):
                self._self_attention_layer = stock.Conv2D(3, 1)
                self._self_scale, self.loss, self.train_function = 2.0, 3.0, tf.negative

            def call(self, x):
                y = self._self_attention_layer(x)
                return self.train_function(y * self._self_scale + self.loss)

        model = keras.Sequential([Block()])
        expected = model(self.x)
        fast = tfops.accelerate(model)
        assert_tight(fast(self.x), expected)
        self.assertIn("Tfops>GemmConv", op_types(fast, self.x))

    def test_tensorflow_checkpoints_load_both_ways(self):
        for source, target in (
            (functional(), tfops.accelerate(functional())),
            (tfops.accelerate(functional()), functional()),
        ):
            path = tf.train.Checkpoint(self.randomized(source)).write(str(self.folder / "model"))
            tf.train.Checkpoint(target).read(path).assert_consumed()
            assert_tight(target(self.x), source(self.x))

    def test_a_replaced_method_keeps_its_effect(self):
        model = sequential()
        model.layers[0].convolution_op = lambda x, kernel: keras.ops.conv(x, -kernel)
        assert_tight(tfops.accelerate(model)(self.x), model(self.x))

    def test_lora_and_quantized_layers(self):
        layers = [keras.Input((5,), dtype="int32"), stock.Embedding(9, 4), stock.Conv1D(2, 3)]
        model = keras.Sequential(layers)
        model.layers[1].enable_lora(2)
        self.randomized(model).layers[0].quantize("int8")
        tokens = np.array([[3, 1, 0, 8, 2]])
        assert_tight(tfops.accelerate(model)(tokens), model(tokens))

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
        assert_tight(fast(self.x), model(self.x))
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

    def test_says_that_nothing_was_swapped(self):
        with self.assertWarnsRegex(UserWarning, "nothing was swapped"):
            tfops.accelerate(keras.Sequential([keras.Input([3]), stock.Dense(2)]))

    @parameterized.parameters(
        lambda self, conv: lambda x: self.conv(x),
        lambda self, conv: lambda x: self.by_method(x),
        lambda self, conv: lambda x: conv(x),
        lambda self, conv: lambda x, layer=conv: layer(x),
        lambda self, conv: [tf.function(lambda x: conv(x), autograph=False)],
        lambda self, conv: stock.Lambda(lambda x: conv(x)),
        lambda self, conv: PlainStep([conv]),
    )
    def test_claims_no_swap_of_a_layer_that_a_closure_calls(self, make_step):
        class Indirect(keras.Model):
            def __init__(self):
                super().__init__()
                self.conv, self.last = stock.Conv2D(3, 1, name="held"), stock.Conv2D(3, 1, name="b")
                self.conv.build((None, 8, 8, 3))
                self.step, self.scale = make_step(self, self.conv), 2.0
                self.scaled = lambda x: x * self.scale

            def by_method(self, x):
                return self.conv(x)

            def call(self, x):
                return self.last(self.scaled(keras.tree.flatten(self.step)[0](x)))

        model = Indirect()
        expected = model(self.x)
        with (
            contextlib.redirect_stdout(io.StringIO()) as report,
            self.assertWarnsRegex(UserWarning, "^held: held by a lambda, a closure"),
        ):
            fast = tfops.accelerate(model, verbose=True)
        self.assertRegex(report.getvalue(), r"held \(Conv2D\): left.*\nb .*: swapped\nSwapped 1 ")
        assert_tight(fast(self.x), expected)

    def test_a_wrapper_without_call_is_converted_in_silence(self):
        class Gan(keras.Model):
            def __init__(self, generator, critic):
                super().__init__()
                self.generator, self.critic = generator, critic

        model = Gan(sequential(), functional())
        warnings.simplefilter("error", UserWarning)
        fast = tfops.accelerate(model)
        self.assertEqual(packages(fast), {"tfops"})
        self.assertEqual(*([*map(id, each.weights)] for each in (fast, model)))

    def test_a_keras_2_model_is_told_what_to_use(self):
        # tf_keras is no dependency, and only the class's origin matters.
        base = type("Sequential", (), {"__module__": "tf_keras.src.engine.sequential"})
        for model in (base(), type("Subclass", (base,), {})()):
            with self.assertRaisesRegex(ValueError, "of Keras 2.*`import keras`.*tfops.conv2d"):
                tfops.accelerate(model)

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
        ("SeparableConv2D", {"padding": (2, 1), "strides": 2, "dilation_rate": 2}, PARTS),
        ("Conv2DTranspose", {"padding": 1, "strides": 2, "output_padding": 1}, 2),
        ("Conv1DTranspose", {"padding": 1, "strides": 4}, 2),
        ("Conv1DTranspose", {"padding": 0, "strides": 5, "output_padding": 1}, 2),
    )
    def test_in_stock_parts(self, name, arguments, parts):
        model = self.model_of(name, {"filters": 2, "kernel_size": 3, **arguments})
        back = tfops.revert(model)
        self.assertLen(getattr(back.get_layer("odd"), "layers", []), parts)
        back.save(self.folder / "model.keras")
        loaded = keras.saving.load_model(self.folder / "model.keras")
        self.assertEqual(packages(loaded), {"keras"})
        x = self.normal((2, *model.input_shape[1:]), model.input.dtype)
        # Without oneDNN, older releases of Keras run channels-first only under XLA.
        run = tf.function(loaded, jit_compile=True) if "data_format" in arguments else loaded
        assert_tight(run(x), model(x))

    def test_output_padding_beyond_the_full_result(self):
        arguments = {"filters": 2, "kernel_size": 3, "strides": 3, "output_padding": 2}
        model = self.model_of("Conv1DTranspose", {"padding": 1, **arguments})
        x = self.normal((2, 8, 8))
        assert_tight(tfops.revert(model)(x), model(x))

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
        ("SeparableConv3D", {}, "Keras has no such layer.*portable=True"),
        ("Conv2D", {"strides": 2, "dilation_rate": 2, "padding": "same"}, "unknown size"),
    )
    def test_names_a_layer_that_it_cannot_express(self, name, arguments, reason):
        model = self.model_of(name, {"filters": 2, "kernel_size": 3, **arguments}, size=None)
        with self.assertRaisesRegex(ValueError, rf"cannot revert odd \({name}\).*{reason}"):
            tfops.revert(model)
