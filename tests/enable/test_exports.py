"""A file that is written with the switch on is the file that stock writes."""

import collections
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

import tfops
from tests.enable.support import TestCase
from tests.enable.test_keras import residual
from tests.support import run_python

WITHOUT_TFOPS = """
import sys, keras, numpy as np, tensorflow as tf
folder = sys.argv[1]
x, expected = np.load(f"{folder}/x.npy"), np.load(f"{folder}/y.npy")
loaded = tf.saved_model.load(f"{folder}/on")
for y in loaded.serve(x), keras.saving.load_model(f"{folder}/on.keras")(x):
    np.testing.assert_allclose(y, expected, atol=1e-5)
print("tfops" in sys.modules)
"""


def ops_in(folder):
    graph = SavedModel.FromString((folder / "saved_model.pb").read_bytes()).meta_graphs[0].graph_def
    bodies = [graph.node, *(function.node_def for function in graph.library.function)]
    return collections.Counter(node.op for body in bodies for node in body)


class ExportsTest(TestCase):
    def setUp(self):
        super().setUp()
        self.folder = Path(self.create_tempdir())
        self.x = self.normal([1, 8, 8, 4]).numpy()
        self.model = residual(keras, [8, 8, 4])
        with tfops.enable():
            self.model.compile("sgd", "mse", jit_compile=False)
            self.model.train_on_batch(self.x, np.ones([1, 4, 4, 2]))
            self.y = self.model.predict_on_batch(self.x)

    def test_saved_model_and_keras_file(self):
        self.model.export(self.folder / "off", verbose=False)
        tfops.enable()
        self.model.export(self.folder / "on", verbose=False)
        self.model.save(self.folder / "on.keras")
        self.assertEqual(ops_in(self.folder / "on"), ops_in(self.folder / "off"))
        np.save(self.folder / "x.npy", self.x)
        np.save(self.folder / "y.npy", self.y)
        self.assertEqual(run_python("-c", WITHOUT_TFOPS, self.folder).stdout, "False\n")

    def test_tflite(self):
        def convert(name):
            signature = [tf.TensorSpec(self.x.shape)]
            self.model.export(self.folder / name, input_signature=signature, verbose=False)
            converter = tf.lite.TFLiteConverter.from_saved_model(str(self.folder / name))
            interpreter = tf.lite.Interpreter(model_content=converter.convert())
            return interpreter, [op["op_name"] for op in interpreter._get_ops_details()]

        _, stock = convert("off")
        tfops.enable()
        interpreter, ops = convert("on")
        self.assertEqual(ops, stock)
        run = interpreter.get_signature_runner("serving_default")
        (y,) = run(**dict.fromkeys(run.get_input_details(), self.x)).values()
        self.assertSame(y, self.y)

    def test_onnx(self):
        pytest.importorskip("tf2onnx")
        onnx = pytest.importorskip("onnx")
        from onnx.reference import ReferenceEvaluator

        # tf2onnx cannot see into the XLA function of a grouped layer, with or without tfops.
        model = keras.Sequential(
            [keras.layers.Conv2D(4, 3, dilation_rate=2), keras.layers.BatchNormalization()]
        )
        expected = model(self.x)

        def convert(name):
            model.export(self.folder / name, format="onnx", verbose=False)
            return onnx.load(self.folder / name)

        stock = convert("off.onnx")
        tfops.enable()
        ours = convert("on.onnx")
        self.assertCountEqual(*([node.op_type for node in x.graph.node] for x in (ours, stock)))
        (y,) = ReferenceEvaluator(ours).run(None, {ours.graph.input[0].name: self.x})
        self.assertSame(y, expected)
