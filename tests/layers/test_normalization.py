import json

import keras
import numpy as np
import pytest
import tensorflow as tf
from absl.testing import parameterized
from tensorflow.core.protobuf.device_properties_pb2 import NamedDevice
from tensorflow.python.grappler import cluster, tf_optimizer

import tfops
from tests.enable.support import kernels
from tests.support import TestCase, assert_tight, on_each_device, op_types, run_python

FUSED = "_TfopsPointwise"


def by_definition(layer, x, dy, learns):
    """The output, the gradients and the new weights, in float64."""
    x, dy = (np.moveaxis(np.asarray(each, np.float64), layer.axis, -1) for each in (x, dy))
    axes = tuple(range(x.ndim - 1))
    weights = {weight.name: np.asarray(weight, np.float64) for weight in layer.weights}
    averages = {"moving_mean": x.mean(axes), "moving_variance": x.var(axes)}
    mean, variance = ((averages if learns else weights)[name] for name in averages)
    deviation = np.sqrt(variance + layer.epsilon)
    normalized, gamma = (x - mean) / deviation, weights.get("gamma", 1)
    through_statistics = dy.mean(axes) + normalized * (dy * normalized).mean(axes) if learns else 0
    gradients = {"gamma": (dy * normalized).sum(axes), "beta": dy.sum(axes)}
    for name in averages if learns else ():
        weights[name] = weights[name] * layer.momentum + averages[name] * (1 - layer.momentum)
    return [
        np.moveaxis(normalized * gamma + weights.get("beta", 0), -1, layer.axis),
        np.moveaxis((dy - through_statistics) * gamma / deviation, -1, layer.axis),
        *(gradients[weight.name] for weight in layer.trainable_weights),
        *weights.values(),
    ]


def derivative(layer, x, directions):
    """Differentiates the training layer once along each direction."""
    if not directions:
        return layer(x, training=True)
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = derivative(layer, x, directions[1:])
    return tape.gradient(y, x, tf.cast(directions[0], x.dtype))


def optimised_for_a_gpu(function, *inputs):
    """The types of the ops that Grappler leaves, with every op on a GPU that need not exist."""
    traced = tf.function(function, autograph=False).get_concrete_function(*inputs)
    graph = tf.compat.v1.train.export_meta_graph(
        graph_def=traced.graph.as_graph_def(), graph=traced.graph
    )
    graph.collection_def["train_op"].node_list.value.extend(y.name for y in traced.outputs)
    gpu = NamedDevice(
        name="/job:localhost/replica:0/task:0/device:GPU:0",
        properties={"type": "GPU", "environment": {"architecture": "9"}},
    )
    for node in graph.graph_def.node:
        node.device = gpu.name
    result = tf_optimizer.OptimizeGraph(
        tf.compat.v1.ConfigProto(), graph, cluster=cluster.Cluster(devices=[gpu])
    )
    return [node.op for node in result.node]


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
        return [y, *tape.gradient(y, sources, dy), *map(tf.identity, layer.weights)]

    def assert_all_tight(self, actual, expected):
        for pair in zip(actual, expected, strict=True):
            assert_tight(*pair)

    @parameterized.product(
        [
            {"shape": [4, 5, 6, 19], "options": {}},
            {"shape": [3, 1, 1, 3], "options": {"epsilon": 0.1}},
            {"shape": [4, 5, 6, 1], "options": {"scale": False, "center": False}},
            {"shape": [4, 5, 6, 7], "options": {"trainable": False}},
            {"shape": [4, 5, 6, 7], "options": {"dtype": "mixed_bfloat16"}},
            {"shape": [4, 5, 6, 7], "options": {"dtype": "mixed_float16", "axis": 3}},
            {"shape": [4, 5, 6, 19], "options": {"dtype": "float64"}},
            {"shape": [4, 5, 6], "options": {"dtype": "float64", "axis": 1, "scale": False}},
            {"shape": [40, 70], "options": {}},
            {"shape": [4, 9, 7], "options": {}},
            {"shape": [4, 5, 6, 7], "options": {"axis": 1}},
            {"shape": [2, 3, 4, 5, 6], "options": {"axis": -4, "dtype": "mixed_bfloat16"}},
        ],
        training=[False, True],
        traced=[False, True],
    )
    @on_each_device
    def test_the_fused_path_matches_the_definition(self, shape, options, training, traced):
        layer, _ = self.twins(shape, **options)
        x, dy = (self.normal(shape, layer.compute_dtype) for _ in range(2))
        x, learns = x * 3 + 5, training and layer.trainable
        expected = by_definition(layer, x, dy, learns)
        step = tf.function(self.step, autograph=False) if traced else self.step
        results, counts = kernels(lambda: step(layer, x, dy, training=training))
        self.assert_all_tight(results, expected)
        if "CPU" in results[0].device:
            self.assertIn(FUSED, counts)
            self.assertNoCommonElements({"Mean", "Sum", "Tile", "BroadcastTo"}, counts)

    def test_a_subclass_may_take_its_own_moments(self):
        class Uncentred(tfops.layers.BatchNormalization):
            def _moments(self, inputs, mask):
                return tf.zeros([3]), tf.ones([3])

        x = self.normal([8, 3])
        self.assertAllClose(Uncentred(epsilon=0)(x, training=True), x)

    @parameterized.product(
        [
            {"shape": [4, 5, 6, 7], "options": {"dtype": "float64"}, "masked": False},
            {"shape": [4, 5, 6, 7], "options": {"axis": 1}, "masked": False},
            {"shape": [4, 5, 6, 7], "options": {"synchronized": True}, "masked": False},
            {"shape": [4, 5, 6, 7], "options": {}, "masked": True},
            {"shape": [9, 7], "options": {}, "masked": False},
        ],
        training=[False, True],
    )
    def test_a_graph_gets_the_ops_of_keras(self, shape, options, masked, training):
        ours, stock = self.twins(shape, **options)
        x, mask = self.normal(shape, ours.dtype), self.normal(shape[:-1]) > 0 if masked else None
        actual, expected = (
            op_types(lambda x, layer=layer: layer(x, training=training, mask=mask), x)
            for layer in (ours, stock)
        )
        self.assertEqual(actual, expected)

    @parameterized.parameters(False, True)
    @on_each_device
    def test_under_xla(self, training):
        layer, _ = self.twins([4, 5, 6, 7])
        x, dy = self.normal([4, 5, 6, 7]) * 3 + 5, self.normal([4, 5, 6, 7])
        expected = by_definition(layer, x, dy, training)
        step = tf.function(self.step, jit_compile=True, autograph=False)
        self.assert_all_tight(step(layer, x, dy, training=training), expected)

    def test_a_compiled_batch_whose_size_depends_on_data(self):
        layer, _ = self.twins([6, 1, 1, 3])
        x, keep = self.normal([6, 1, 1, 3]), tf.range(6) < 2
        y, *_, variance = by_definition(layer, x[:2], x[:2], learns=True)
        step = tf.function(
            lambda x, keep: layer(tf.boolean_mask(x, keep), training=True), jit_compile=True
        )
        self.assert_all_tight([step(x, keep), layer.moving_variance], [y, variance])

    def test_a_ragged_input(self):
        layer, _ = self.twins([2, None, None, 3])
        rows = self.normal([5, 1, 2, 3])
        expected = by_definition(layer, rows, rows, learns=False)[0]
        y = layer(tf.RaggedTensor.from_row_lengths(rows[:, 0], [2, 3]))
        assert_tight(y.flat_values, expected[:, 0])
        self.assertAllEqual(y.row_lengths(), [2, 3])

    @parameterized.parameters(False, True)
    def test_jacobian_and_second_order(self, training):
        def derivatives(layer, x):
            with tf.GradientTape() as outer:
                outer.watch(x)
                with tf.GradientTape(persistent=True) as inner:
                    inner.watch(x)
                    y = layer(x, training=training) ** 3
                penalty = inner.gradient(y, x) ** 2
            return inner.jacobian(y, x), outer.gradient(penalty, x)

        x = self.normal([2, 2, 2, 3])
        ours, exact = self.twins(x.shape)[0], self.twins(x.shape, dtype="float64")[1]
        exact.set_weights(ours.get_weights())
        results = derivatives(ours, x), derivatives(exact, tf.cast(x, tf.float64))
        for actual, expected in zip(*results, strict=True):
            self.assertWithinBound(actual, expected)

    def check_derivative(self, layer, order, run=derivative):
        """Compares it with that of Keras's layer in float64, along random directions."""
        x, *directions = (self.normal([2, 3, 3, 4], layer.compute_dtype) for _ in range(order + 1))
        exact = keras.layers.BatchNormalization(dtype="float64")
        for each in (layer, exact):
            each.build(x.shape)
        expected = derivative(exact, tf.cast(x, tf.float64), directions)
        self.assertWithinBound(run(layer, x, directions), expected)

    def test_second_order_of_a_half_type_in_a_graph(self):
        layer = tfops.layers.BatchNormalization(dtype="mixed_float16")
        self.check_derivative(layer, 2, tf.function(derivative, autograph=False))

    @parameterized.parameters(derivative, tf.function(derivative, autograph=False))
    def test_third_order(self, run):
        self.check_derivative(tfops.layers.BatchNormalization(), 3, run)

    @parameterized.parameters("mixed_float16", "mixed_bfloat16")
    def test_grappler_puts_no_transposes_round_it_on_a_gpu(self, policy):
        kinds = [(keras.layers.Conv2D, 8, 3), (keras.layers.BatchNormalization,)] * 2
        layers = [kind(*arguments, dtype=policy) for kind, *arguments in kinds]
        model = tfops.accelerate(keras.Sequential([keras.Input([16, 16, 3]), *layers]))

        def step(x):
            with tf.GradientTape() as tape:
                y = model(x, training=True)
            return tape.gradient(y, model.trainable_weights)

        def with_a_fused_op(x):
            return tf.compat.v1.nn.fused_batch_norm(model(x, training=True), *[tf.ones([8])] * 2)

        images = tf.TensorSpec([4, 16, 16, 3])
        self.assertNotIn("Transpose", optimised_for_a_gpu(step, images))
        # The layout pass does run here.
        self.assertIn("Transpose", optimised_for_a_gpu(with_a_fused_op, images))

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


STATISTICS = """
import json, numpy as np, tensorflow as tf, tfops

random, shape, results = np.random.default_rng(0), [16, 512, 512, 1], {}
inputs = {"count": 255 * (random.random(shape) > 0.03), "mean": random.normal(1e5, 500, shape)}
for name, x in inputs.items():
    x = x.astype("float32")
    with tf.device("CPU:0"):
        layer = tfops.layers.BatchNormalization(momentum=0)
        layer(x, training=True)
    found = [weight.item() for weight in layer.get_weights()[2:]]
    results[name] = found, [x.mean(dtype="float64"), x.var(dtype="float64")]
print(json.dumps(results))
"""


@pytest.fixture(scope="module")
def statistics():
    return json.loads(run_python("-c", STATISTICS, TF_ENABLE_ONEDNN_OPTS="0").stdout)


@pytest.mark.parametrize("large", ["count", "mean"])
def test_the_statistics_of_a_large_batch(statistics, large):
    np.testing.assert_allclose(*statistics[large], rtol=2e-7)
