"""Wherever a graph comes from, its convolutions run on tfops and the program stays the same."""

import contextlib

import numpy as np
import tensorflow as tf
from absl.testing import parameterized

import tfops
from tests.enable.support import TestCase, kernels, traced
from tests.support import run_python, with_gradients

v1 = tf.compat.v1

# Logical devices and clusters can be set only before TensorFlow first runs.
STRATEGIES = """
import multiprocessing, os, json, sys
import keras, numpy as np, tensorflow as tf, tfops
from examples.train_two_workers import free_addresses
from tests.enable.support import CONVOLUTIONS, kernels, stock_convolutions

def train(strategy):
    keras.utils.set_random_seed(0)
    with strategy.scope():
        layers = keras.layers.Conv2D(4, 3, activation="relu"), keras.layers.Conv2D(2, 3, groups=2)
        model = keras.Sequential([keras.Input([6, 6, 2]), *layers])
        optimizer = keras.optimizers.SGD(0.01)
        optimizer.build(model.weights)

    def step(x):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(model(x) ** 2)
        optimizer.apply(tape.gradient(loss, model.weights), model.weights)

    images = np.random.default_rng(0).normal(size=(8, 6, 6, 2)).astype("float32")
    run = tf.function(lambda x: strategy.run(step, [x]))
    batches = tf.data.Dataset.from_tensor_slices(images).batch(4)
    for x in strategy.experimental_distribute_dataset(batches):
        run(x)
    return np.concatenate([weights.ravel() for weights in model.get_weights()])

def check(strategy):
    with tfops.enable():
        weights, counts = kernels(lambda: train(strategy))
    assert CONVOLUTIONS <= counts.keys() and not stock_convolutions(counts), counts
    tfops.testing.assert_close(weights, train(tf.distribute.get_strategy()))
    # One write, since three processes share the pipe and print() would make several.
    os.write(sys.stdout.fileno(), f"{strategy.num_replicas_in_sync} replicas\\n".encode())

def predict_on_two_devices():
    # Each device numbers its own arguments, so a chain cannot find its variables by the function's.
    filters = []
    for value, device in enumerate(["CPU:1", "CPU:0", "CPU:0"], 2):
        with tf.device(device):
            filters.append(tf.Variable(tf.fill([1, 1, 1, 1], float(value))))

    @tf.function
    def predict(x):
        results = []
        for each in filters:
            with tf.device(each.device):
                results.append(tf.nn.conv2d(x, each, 1, "SAME"))
        return tf.squeeze(results)

    with tfops.enable():
        y, counts = kernels(lambda: predict(tf.ones([1, 1, 1, 1])))
    assert list(y) == [2, 3, 4] and counts["_TfopsChain"], (y, counts)

def work(index, addresses):
    task = {"type": "worker", "index": index}
    os.environ["TF_CONFIG"] = json.dumps({"cluster": {"worker": addresses}, "task": task})
    check(tf.distribute.MultiWorkerMirroredStrategy())

if __name__ == "__main__":
    addresses, spawn = free_addresses(), multiprocessing.get_context("spawn")
    workers = [spawn.Process(target=work, args=(i, addresses), daemon=True) for i in range(2)]
    for worker in workers:
        worker.start()
    cpu = tf.config.list_physical_devices("CPU")[0]
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    check(tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]))
    predict_on_two_devices()
    for worker in workers:
        worker.join(120)
"""


def conv(x, w):
    return tf.nn.conv2d(x, w, 1, "SAME")


# Each has a constant that the pass makes an attribute of, or drops.
WITH_CONSTANTS = [
    lambda x, w, keep: tf.where(keep, x, 0.0),
    lambda x, w, keep: tf.reduce_sum(x, [0, 1]),
    lambda x, w, keep: (
        tf.nn.moments(x, [0, 1, 2], keepdims=True)[0] + tf.nn.moments(x, [0, 1, 2])[1]
    ),
    lambda x, w, keep: tf.nn.conv2d(tf.pad(x, [[0, 0], [1, 2], [2, 1], [0, 0]]), w, 1, "VALID"),
]


class PlacesTest(TestCase):
    def setUp(self):
        super().setUp()
        self.x, self.w = self.normal([2, 6, 6, 4]), self.normal([3, 3, 4, 4]) / 6

    @parameterized.parameters(None, "SINGLE_THREADED_EXECUTOR")
    def test_control_flow(self, executor):
        def function(x, w, index):
            def body(i, x):
                x = tf.cond(i < 1, lambda: conv(x, w), lambda: tf.nn.relu(conv(x, -w)) * x + x)
                return i + 1, tf.switch_case(index, [lambda: x, lambda: conv(x, w)])

            return tf.while_loop(lambda i, _: i < 2, body, (0, x))[1]

        choice = tf.experimental.function_executor_type(executor)
        with choice if executor else contextlib.nullcontext():
            counts = self.compare(traced(with_gradients(function)), self.x, self.w, tf.constant(1))
        self.assertAllOurs(counts)
        self.assertEqual(counts["_TfopsConv"], 4)

    def test_tf_data(self):
        def blur(x):
            return tf.cond(
                x[0, 0, 0] > 0, lambda: conv(x[None], self.w), lambda: conv(x[None], -self.w)
            )

        dataset = tf.data.Dataset.from_tensor_slices(self.x).map(blur, num_parallel_calls=2)
        self.assertEqual(self.compare(lambda: list(dataset))["_TfopsConv"], 2)

    def test_a_session_can_fetch_and_feed_what_would_be_fused(self):
        with tf.Graph().as_default() as graph, tf.device("CPU:0"):
            x = v1.placeholder("float32", [None, 6, 6, 4], "x")
            w = v1.Variable(self.w.numpy(), use_resource=False)
            y = tf.nn.relu(
                tf.nn.bias_add(tf.nn.conv2d(x, w, 1, "SAME", name="c"), w[0, 0, 0], name="b")
            )
            z = tf.add(tf.multiply(y, x, "m"), x)
            gradients, initialize = tf.gradients(z * z, [x, w]), w.initializer
        feeds = {x: self.x.numpy()}

        def run():
            with v1.Session(graph=graph) as session:
                session.run(initialize)
                return [
                    session.run(z, feeds),
                    session.run([z, "c:0", "b:0", "m:0", *gradients], feeds),
                    session.run(z, {**feeds, "c:0": feeds[x]}),
                    session.run([z, graph.get_operation_by_name("m")], {**feeds, "b:0": feeds[x]})[
                        0
                    ],
                ]

        counts = self.compare(run)
        self.assertAllOurs(counts)
        self.assertEqual(counts["_TfopsConv"], 2)

    def test_a_v1_branch_that_is_not_taken_stays_dead(self):
        with tf.Graph().as_default() as graph, tf.device("CPU:0"):
            x, taken = v1.placeholder("float32", [2, 6, 6, 4]), v1.placeholder("bool", [])
            y = conv(x, self.w.numpy())
            otherwise, inside = tf.raw_ops.Switch(data=y, pred=taken)
            product = inside * y
            with tf.control_dependencies([product]):
                waits = tf.sin(x)
            outputs = [
                tf.raw_ops.Merge(inputs=[otherwise, waits]),
                tf.raw_ops.Merge(inputs=[otherwise, product + y]),
                tf.reduce_sum(y, [0, 1]),
                tf.raw_ops.Merge(inputs=[otherwise, tf.reduce_sum(y * inside, [0, 1])]),
            ]

        def run():
            with v1.Session(graph=graph) as session:
                return [session.run(outputs, {x: self.x.numpy(), taken: t}) for t in (False, True)]

        self.assertIn("_TfopsPointwise", self.compare(run))

    @parameterized.parameters(*WITH_CONSTANTS)
    def test_a_constant_keeps_its_reader_in_a_v1_loop(self, function):
        v1 = tf.compat.v1
        self.addCleanup(v1.enable_control_flow_v2)
        v1.disable_control_flow_v2()
        with tfops.enable(), tf.Graph().as_default(), v1.Session() as session:
            x, w = (v1.placeholder("float32", [3, 3, 3, 3]) for _ in range(2))
            keep, rounds = v1.placeholder("bool", []), v1.placeholder("int32", [])
            count, y = tf.while_loop(
                lambda i, _: i < rounds,
                lambda i, _: (i + 1, function(x, w, keep)),
                [0, function(x, w, keep)],
            )
            feed = {x: np.ones(x.shape), w: np.ones(x.shape), keep: True, rounds: 3}
            self.assertEqual(session.run([count, y, tf.nn.conv2d(x, w, 1, "SAME")], feed)[0], 3)

    @parameterized.parameters(*WITH_CONSTANTS)
    def test_a_constant_keeps_its_reader_after_an_assignment(self, function):
        v1 = tf.compat.v1
        with tfops.enable(), tf.Graph().as_default(), v1.Session() as session:
            x, w = (v1.placeholder("float32", [3, 3, 3, 3]) for _ in range(2))
            keep, slow = v1.placeholder("bool", []), v1.placeholder("float32", [400, 400])
            variable = tf.Variable(0.0)
            session.run(variable.initializer)
            assignment = variable.assign(tf.reduce_max(slow @ slow @ slow), read_value=False)
            with tf.control_dependencies([assignment]):
                y = function(x, w, keep)
            with tf.control_dependencies([y]):
                value = variable.read_value()
            feed = {x: np.ones(x.shape), w: np.ones(x.shape), keep: True, slow: np.ones(slow.shape)}
            results = session.run([value, y, tf.nn.conv2d(x, w, 1, "SAME")], feed)
        self.assertEqual(results[0], 400**2)

    def test_custom_gradients_and_overrides(self):
        @tf.custom_gradient
        def straight_through(x, w):
            return conv(x, w), lambda dy: (dy, tf.zeros_like(w))

        def guided(x, w):
            with v1.get_default_graph().gradient_override_map({"Relu": "Identity"}):
                y = tf.nn.relu(conv(x, w))
            return tf.gradients(y * y + y, [x, w])

        counts = self.compare(traced(with_gradients(straight_through)), self.x, self.w)
        self.assertEqual((counts["_TfopsConv"], counts["_TfopsConvBackpropInput"]), (1, 0))
        self.assertNotIn("ReluGrad", self.compare(traced(guided), self.x, self.w))

    def test_a_third_derivative_of_normalization(self):
        def function(x, w):
            y = conv(x, w)
            y = tf.nn.batch_normalization(y, *tf.nn.moments(y, [0, 1, 2]), None, None, 0.1)
            for _ in range(3):
                (y,) = tf.gradients(y * tf.cos(tf.stop_gradient(x)) * y, x)
            return y

        self.assertAllOurs(self.compare(traced(function), self.x, self.w), {"_TfopsConv"})

    def test_grapplers_mixed_precision(self):
        option = "auto_mixed_precision_onednn_bfloat16"
        self.addCleanup(tf.config.optimizer.set_experimental_options, {option: False})
        function = traced(lambda x, w: tf.nn.relu(tf.nn.bias_add(conv(x, w), w[0, 0, 0])))
        single = function(self.x, self.w)
        tf.config.optimizer.set_experimental_options({option: True})
        function = traced(lambda x, w: tf.nn.relu(tf.nn.bias_add(conv(x, w), w[0, 0, 0])))
        mixed, stock = kernels(lambda: function(self.x, self.w))
        if np.array_equal(mixed, single):
            self.skipTest("it needs oneDNN, on a CPU that has bfloat16")
        actual, counts = self.run_enabled(function, self.x, self.w)
        self.assertAllOurs(counts, {"_TfopsConv"})
        self.assertEqual(counts["Cast"] + counts["_TfopsPointwise"], stock["Cast"])
        tfops.testing.assert_close(tf.cast(actual, "bfloat16"), mixed)
        self.assertAllEqual(tf.cast(tf.cast(actual, "bfloat16"), "float32"), actual)

    def test_a_users_xla_function_is_left_to_xla(self):
        def _run_conv_block(x, w):  # Much like a name that Keras uses.
            return conv(x, w)

        compiled = tf.function(_run_conv_block, jit_compile=True)
        for function in compiled, traced(lambda x, w: compiled(x, w) + 1):
            self.assertNotIn("_TfopsConv", self.compare(function, self.x, self.w))

    def test_mirrored_strategy_and_two_workers(self):
        script = self.create_tempfile("strategies.py", STRATEGIES).full_path
        self.assertEqual(run_python(script, NEEDS="scipy sklearn").stdout, "2 replicas\n" * 3)
