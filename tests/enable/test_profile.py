import tempfile
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from tensorflow.tsl.profiler.protobuf.xplane_pb2 import XSpace

import tfops
from tests.enable.support import TestCase


class ProfileTest(TestCase):
    def setUp(self):
        super().setUp()
        self.x = self.normal([4, 16, 16, 32])
        self.model = keras.Sequential(
            [
                keras.Input(self.x.shape[1:]),
                keras.layers.Conv2D(32, 3, activation="relu", name="stem_1"),
                keras.layers.BatchNormalization(name="norm"),
                keras.layers.Conv2D(8, 1, groups=2, name="grouped"),
                keras.layers.Permute([2, 1, 3], name="turn"),
                keras.layers.MaxPool2D(name="pool"),
            ]
        )

    def rows(self, report):
        return {(row.layer, row.op): row for row in report.rows}

    def test_a_training_step(self):
        self.model.compile("sgd", "mse", jit_compile=False)
        report = tfops.profile(lambda: self.model.train_on_batch(self.x, np.ones([4, 7, 7, 8])))
        rows = self.rows(report)
        for key in (
            ("stem_1", "convolution"),
            ("stem_1", "filter gradient"),
            ("norm", "elementwise"),
        ):
            self.assertTrue(rows[key].on_tfops and rows[key].seconds_off and rows[key].seconds_on)
        plan = tfops.explain(self.x.shape, [3, 3, 32, 32], 1, "VALID")
        self.assertEqual(rows["stem_1", "convolution"].algorithms, [plan.forward.algorithm])
        self.assertTrue(rows["grouped", "input gradient"].on_tfops)
        self.assertTrue(rows["pool", "MaxPool"].on_tfops)
        self.assertFalse(rows["turn", "Transpose"].on_tfops)
        self.assertRegex(str(report), r"A step takes [\d.]+ ms with tfops off, and [\d.]+ ms")
        self.assertRegex(str(report), r"stem_1 +convolution +[\d.]+ +[\d.]+ +tfops \w+")
        self.assertRegex(str(report), r"turn\S*/transpose.*: it is no layout conversion")
        self.assertEqual(int(self.model.optimizer.iterations), 16)
        self.assertFalse(tfops.is_enabled())

    def test_eager_calls_are_named_by_their_layers(self):
        call = keras.Layer.__call__
        with tfops.enable(algorithm="gemm"):
            rows = self.rows(tfops.profile(lambda: self.model(self.x)))
            self.assertTrue(tfops.is_enabled())
        self.assertEqual(rows["stem_1", "convolution"].algorithms, ["gemm"])
        self.assertGreater(rows["stem_1", "convolution"].seconds_off, 0)
        self.assertIs(keras.Layer.__call__, call)

    def test_it_says_that_xla_has_the_step(self):
        compiled = tf.function(lambda: self.model(self.x), jit_compile=True)
        for step in compiled, tf.function(lambda: compiled() + 1):
            report = str(tfops.profile(step))
            self.assertIn("No op ran on tfops", report)
            self.assertIn("jit_compile=True", report)

    def test_it_says_that_an_open_session_does_not_follow(self):
        with tf.Graph().as_default(), tf.compat.v1.Session() as session:
            x = tf.compat.v1.placeholder("float32")
            y = tf.nn.conv2d(x, tf.ones([3, 3, 2, 2]), 1, "SAME", name="edges")
            report = tfops.profile(lambda: session.run(y, {x: np.ones([1, 4, 4, 2])}))
        self.assertRegex(str(report), "edges: it did not follow the switch.*a session")

    def test_an_error_leaves_the_switch_as_it_was(self):
        with self.assertRaises(ZeroDivisionError):
            tfops.profile(lambda: 1 / (not tfops.is_enabled()))
        self.assertFalse(tfops.is_enabled())
        with self.assertRaisesRegex(TypeError, "step must be a callable.*EagerTensor"):
            tfops.profile(self.x)

    def test_tensorboard_lists_the_swapped_ops(self):
        step = tf.function(self.model)
        with tfops.enable(), tempfile.TemporaryDirectory() as folder:
            with tf.profiler.experimental.Profile(folder):
                step(self.x)
                step(self.x, training=True)
            space = XSpace.FromString(next(Path(folder).rglob("*.xplane.pb")).read_bytes())
        # The profiler gives a display name to the events that it takes for ops.
        listed = {x.display_name for plane in space.planes for x in plane.event_metadata.values()}
        self.assertContainsSubset({"_TfopsChain", "_TfopsConv", "_TfopsPointwise"}, listed)
