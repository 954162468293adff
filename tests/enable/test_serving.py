"""What a chain keeps between calls: it follows the weights, and it is bounded."""

import gc
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from absl.testing import parameterized

import tfops
from tests.enable import support
from tfops import _trace


def network(channels=16):
    layers = [
        keras.Input((None, None, 3)),
        keras.layers.Conv2D(channels, 3),
        keras.layers.BatchNormalization(),
        keras.layers.ReLU(),
        keras.layers.Conv2D(channels, 3, padding="same"),
        keras.layers.GlobalAveragePooling2D(),
        keras.layers.Dense(5),
    ]
    return keras.Sequential(layers)


def serving(model, shape=(None, None, None, 3)):
    return tf.function(lambda x: model(x), input_signature=[tf.TensorSpec(shape)], autograph=False)


def kept_bytes(step):
    (chain,) = (run for run in _trace.record(step).runs if run.op == _trace.CHAIN)
    return chain.kept_bytes


class ServingTest(support.TestCase):
    def setUp(self):
        super().setUp()
        tfops.enable()
        self.model = network()
        self.serve = serving(self.model)
        self.x = tf.random.normal([2, 12, 12, 3])

    def change_by_assign(self):
        self.model.layers[1].moving_mean.assign(tf.random.normal([16]))

    def change_by_set_weights(self):
        self.model.set_weights(network().get_weights())

    def change_by_training(self):
        self.model.compile(keras.optimizers.SGD(0.1), "mse", jit_compile=False)
        self.model.train_on_batch(self.x, tf.ones([2, 5]))

    def change_by_load_weights(self):
        path = os.path.join(self.create_tempdir(), "other.weights.h5")
        other = network()
        other.save_weights(path)
        self.model.load_weights(path, skip_mismatch=True)

    def change_by_restore(self):
        path = os.path.join(self.create_tempdir(), "checkpoint")
        tf.train.Checkpoint(weights=[w.value for w in network().weights]).write(path)
        tf.train.Checkpoint(weights=[w.value for w in self.model.weights]).read(path)

    def change_by_scatter(self):
        self.model.layers[0].kernel.value.scatter_nd_add([[0, 0, 0]], tf.ones([1, 16]))

    def change_by_xla(self):
        kernel = self.model.layers[0].kernel
        tf.function(lambda: kernel.assign(kernel * 2), jit_compile=True)()

    def change_by_fused_optimizer(self):
        kernel = self.model.layers[0].kernel.value
        tf.raw_ops.ResourceApplyGradientDescent(
            var=kernel.handle, alpha=0.1, delta=tf.ones_like(kernel)
        )

    @parameterized.parameters(
        "assign",
        "set_weights",
        "training",
        "load_weights",
        "restore",
        "scatter",
        "xla",
        "fused_optimizer",
    )
    def test_the_next_call_has_the_new_weights(self, way):
        calls = self.serve, self.model.predict_on_batch
        for _ in range(3):
            before, _ = (call(self.x) for call in calls)
            getattr(self, f"change_by_{way}")()
            expected = self.model(self.x)
            self.assertNotAllClose(expected, before)
            for call in calls:
                self.assertSame(call(self.x), expected)

    def test_variables_that_are_passed_in_may_differ_from_call_to_call(self):
        @tf.function(autograph=False)
        def serve(unused, first, x, second, shared):
            y = tf.nn.conv2d(tf.nn.conv2d(x, first, 1, "SAME"), second, 1, "SAME") + shared
            return y, tf.sort(shared)

        def variables():
            return [
                tf.Variable(tf.random.normal(s)) for s in ([1], [3, 3, 3, 3], [3, 3, 3, 3], [3])
            ]

        for unused, first, second, shared in (variables(), variables()):
            for a, b in (first, second), (second, first):
                tfops.disable()
                self.assertIn(_trace.CHAIN, self.compare(serve, unused, a, self.x, b, shared))
        self.assertEqual(serve.experimental_get_tracing_count(), 1)

    def test_an_image_that_is_a_variable_or_a_constant(self):
        image = tf.Variable(self.x)
        filters = self.model.layers[0].kernel.value
        for function in (
            lambda: self.model(image),
            lambda: self.model(tf.ones([1, 6, 6, 3])),
            lambda: tf.nn.conv2d(image, filters, 1, "SAME"),
        ):
            serve = tf.function(function, autograph=False)
            for _ in range(2):
                image.assign_add(self.x)
                filters.assign(filters * 2)
                self.assertSame(serve(), function())

    def test_after_an_assignment_from_memory_that_the_caller_reuses(self):
        room = np.zeros(72 + 16, "float32")
        values = room[-room.ctypes.data % 64 // 4 :][:72].reshape(3, 3, 8, 1)  # Aligned: no copy.
        with tf.Graph().as_default(), tf.compat.v1.Session() as session:
            filters = tf.Variable(values)
            y = tf.nn.conv2d(tf.ones([1, 3, 3, 8]), filters, 1, "VALID")
            feed = tf.compat.v1.placeholder(tf.float32)
            assign = filters.assign(feed, read_value=False)
            for value in (1, 2, 3):
                values[...] = value
                session.run(assign, {feed: values})
                self.assertEqual(session.run(y).item(), 72 * value)

    def test_loaded_weights_get_memory_of_their_own(self):
        weights = [w + 1 for w in self.model.get_weights()]
        file = self.create_tempdir().full_path + "/model.weights.h5"
        self.model.save_weights(file)
        for load in lambda: self.model.load_weights(file), lambda: self.model.set_weights(weights):
            self.assertEqual(support.kernels(load)[1]["DeepCopy"], len(weights))
        self.assertSame(self.model.get_weights(), weights)
        tfops.disable()
        self.assertEqual(support.kernels(load)[1]["DeepCopy"], 0)

    def test_a_window_that_does_not_fit_ends_as_in_stock(self):
        filters = self.model.layers[0].kernel.value
        serve = serving(
            lambda x: tf.nn.max_pool2d(tf.nn.conv2d(x, filters, 1, "SAME"), 2, 2, "VALID")
        )
        tfops.disable()
        self.assertSameOutcome(lambda: serve(tf.ones([1, 1, 1, 3])))

    def test_while_other_threads_predict(self):
        filters = tf.Variable(tf.ones([3, 3, 8, 8]))
        x = tf.ones([1, 6, 6, 8])
        serve = serving(lambda x: tf.nn.conv2d(x, filters, 1, "VALID"), x.shape)
        done = threading.Event()

        def predict():
            last = 0
            while not done.is_set():
                (value,) = np.unique(serve(x))
                self.assertGreaterEqual(value, last)
                last = value

        with ThreadPoolExecutor(3) as pool:
            others = [pool.submit(predict) for _ in range(3)]
            try:
                for value in range(2, 150):
                    filters.assign_add(tf.ones_like(filters))
                    self.assertAllEqual(np.unique(serve(x)), [72 * value])
            finally:
                done.set()
            for other in others:
                other.result()

    def test_eight_threads_with_changing_shapes(self):
        images = [tf.random.normal([1 + i % 5, 3 + i, 40 - i, 3]) for i in range(24)]
        expected = [self.serve(x) for x in images]
        for x, y in zip(images, expected, strict=True):
            self.assertSame(y, self.model(x))
        order = np.random.permutation(24 * 8) % 24
        with ThreadPoolExecutor(8) as pool:
            for i, y in zip(order, pool.map(lambda i: self.serve(images[i]), order), strict=True):
                self.assertAllEqual(y, expected[i])

    @parameterized.parameters([[1, 8, 8, 4]], [[1, 1, 8, 3]], [[8, 8, 3]], [[1, 2, 8, 3]])
    def test_an_odd_shape_ends_as_in_stock_and_the_next_call_works(self, shape):
        first, second = (layer.kernel.value for layer in self.model.layers[0:4:3])

        def function(x):
            for filters in (first, second):
                x = tf.raw_ops.Conv2D(input=x, filter=filters, strides=[1] * 4, padding="VALID")
            return tf.nn.max_pool2d(x, 2, 2, "SAME")

        serve = serving(function, None)
        tfops.disable()
        self.assertSameOutcome(lambda: serve(tf.ones(shape)))
        tfops.enable()
        support.outcome(lambda: serve(tf.ones(shape)))
        y, counts = support.kernels(lambda: serve(self.x))
        self.assertSame(y, function(self.x))
        self.assertIn("_TfopsMaxPool", counts)

    def test_an_empty_batch(self):
        filters = self.model.layers[0].kernel.value
        serve = serving(lambda x: tf.nn.leaky_relu(tf.nn.conv2d(x, filters, 2, "SAME")))
        self.assertEqual(serve(tf.ones([0, 8, 8, 3])).shape, [0, 4, 4, 16])

    def test_a_variable_that_is_gone_is_stocks_error(self):
        self.serve(self.x)
        tf.raw_ops.DestroyResourceOp(resource=self.model.layers[0].kernel.value.handle)
        tfops.disable()
        self.assertSameOutcome(lambda: self.serve(self.x))

    def test_a_saved_model_is_one_chain_that_reads_its_own_variables(self):
        path = self.create_tempdir().full_path
        tf.saved_model.save(
            tf.train.Checkpoint(w=[w.value for w in self.model.weights]), path, self.serve
        )
        loaded = tf.saved_model.load(path)
        results, counts = support.kernels(lambda: loaded.signatures["serving_default"](self.x))
        self.assertSame(results["output_0"], self.model(self.x))
        self.assertEqual((counts[_trace.CHAIN], counts["ReadVariableOp"]), (1, 0))

    def test_what_is_kept_is_at_most_five_times_the_weights(self):
        model = network(256)
        serve = serving(model)
        for size in (4, 9, 14, 30, 62, 6, 100):
            x = tf.random.normal([1, size, size, 3])
            kept = kept_bytes(lambda x=x: serve(x))
            self.assertBetween(kept, 1, 5 * 4 * model.count_params())
            self.assertSame(serve(x), model(x))

    def test_dropping_the_model_frees_its_memory(self):
        def resident():
            gc.collect()
            return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")

        model = network(1024)
        serve = serving(model)
        kept = kept_bytes(lambda: serve(self.x))  # noqa: F821
        before = resident()
        del model, serve
        self.assertGreater(before - resident(), 0.9 * kept)
