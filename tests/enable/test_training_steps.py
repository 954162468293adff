"""Rules for whole steps: averages first, the padding of tfops's own layers, and one thread."""

import os

import keras
import tensorflow as tf
from absl.testing import parameterized

import tfops
from tests.enable.support import TestCase, kernels, traced
from tests.support import run_python, with_gradients

layers = keras.layers
SHAPE = [2, 9, 12, 6]
# Prints the threads that ran a training step's convolutions.
THREADS = """
import tempfile, pathlib, tensorflow as tf, tfops
from tensorflow.tsl.profiler.protobuf.xplane_pb2 import XSpace
tf.config.threading.set_intra_op_parallelism_threads(2)
tf.config.threading.set_inter_op_parallelism_threads(2)
x, w = tf.ones([8, 32, 32, 32]), tf.ones([3, 3, 32, 32])
@tf.function
def step(x, w):
    y = x
    for _ in range(8):
        y = tf.nn.conv2d(y, w, 1, "SAME")
    return tf.gradients(y, [x, w], y)
tfops.enable()
step(x, w)
with tempfile.TemporaryDirectory() as folder:
    with tf.profiler.experimental.Profile(folder):
        step(x, w)
    space = XSpace.FromString(next(pathlib.Path(folder).rglob("*.xplane.pb")).read_bytes())
print(sum(
    any("_TfopsConvBackprop" in plane.event_metadata[e.metadata_id].name for e in line.events)
    for plane in space.planes for line in plane.lines
))
"""


def step_of(model, shapes="known"):
    def step(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = model(x, training=True)
        return y, tape.gradient(y, [x, *model.trainable_weights], y)

    return traced(step, shapes)


def sequential(*parts):
    return keras.Sequential([keras.Input(SHAPE[1:]), *parts])


class AverageFirstTest(TestCase):
    def pools(self, model, shapes="known"):
        """How many averages ran in the place of the model's one. One of those that moves is new."""
        step, x = step_of(model, shapes), self.normal(SHAPE)
        self.compare(step, x)
        with tfops.enable():
            runs = tfops._trace.record(lambda: step(x)).runs
        return sum(".tfops.AvgPool" in run.name for run in runs if run.op.startswith("_TfopsAvg"))

    @parameterized.product(
        ({"size": 2, "padding": "valid"}, {"size": 3, "padding": "same"}),
        shapes=["known", "batch"],
        groups=[1, 2],
    )
    def test_all_three_passes(self, size, padding, shapes, groups):
        convolution = layers.Conv2D(4, 1, groups=groups, use_bias=False)
        model = sequential(convolution, layers.AveragePooling2D(size, 2, padding))
        moved = self.pools(model, shapes)
        if groups == 1:  # Keras calls a function for a grouped one, with the filter as a value.
            self.assertEqual(moved, 2)

    def test_a_bias(self):
        convolution = layers.Conv2D(4, 1, bias_initializer="random_normal")
        self.assertEqual(self.pools(sequential(convolution, layers.AveragePooling2D(2))), 2)

    @parameterized.parameters(
        ({"kernel_size": 3}, 2),
        ({"kernel_size": 1, "strides": 2}, 2),
        ({"kernel_size": 1, "activation": "relu"}, 2),
        ({"kernel_size": 1}, 1),
    )
    def test_near_misses(self, options, strides):
        model = sequential(layers.Conv2D(4, **options), layers.AveragePooling2D(2, strides))
        self.assertEqual(self.pools(model), 0)


class OwnLayersTest(TestCase):
    @parameterized.product(
        kind=[lambda: layers.Conv2D(4, 3, 2, activation="relu"), lambda: layers.DepthwiseConv2D(3)],
        shapes=["known", "batch"],
    )
    def test_padding_with_the_switch_off(self, kind, shapes):
        model, x = sequential(layers.ZeroPadding2D(((0, 1), (2, 1))), kind()), self.normal(SHAPE)
        step = step_of(tfops.accelerate(model), shapes)
        step(x)  # Folding the constants runs a Slice too.
        actual, counts = kernels(lambda: step(x))
        self.assertSame(actual, step_of(model)(x))
        if shapes == "known":
            self.assertEmpty([op for op in counts if op.endswith(("Pad", "Slice"))])

    def test_an_average_with_the_switch_off(self):
        model, x = sequential(layers.Conv2D(4, 1), layers.AveragePooling2D(2)), self.normal(SHAPE)
        step = step_of(tfops.accelerate(model))
        self.assertSame(step(x), step_of(model)(x))

    def test_an_algorithm_that_cannot_serve_still_fails(self):
        def function(x, w):
            x = tf.pad(x, [[0, 0], [1, 1], [1, 1], [0, 0]])
            return tfops.conv2d(x, w, 2, "VALID", algorithm="winograd")

        with self.assertRaisesRegex(tf.errors.InvalidArgumentError, "winograd"):
            traced(with_gradients(function))(self.normal(SHAPE), self.normal([3, 3, 6, 4]))


class OneByOneTest(TestCase):
    def test_ops_that_fill_two_cores_stay_on_one_thread(self):
        cores = sorted(os.sched_getaffinity(0))[:2]
        program = f"import os; os.sched_setaffinity(0, {cores})\n{THREADS}"
        self.assertEqual(run_python("-c", program).stdout.strip(), "1")
