from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from absl.testing import parameterized
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

import tfops
from tests.conv_reference import Conv
from tests.models.to_export import TracedEarlier, tiny, zoo
from tests.support import TestCase, run_python
from tfops import layers
from tfops.ops._dispatch import stock_ops
from tfops.testing import assert_close, compare

SIGNATURE = [tf.TensorSpec([None, 4, 6, 6]), tf.TensorSpec([None, 3], tf.int32)]

# Loads each export, and saves its outputs and the gradients with which it would be fine-tuned.
HOST = """
import sys
import numpy as np
import tensorflow as tf

folder, *exports = sys.argv[1:]
inputs = list(np.load(f"{folder}/inputs.npz").values())
for export in exports:
    if export == "portable":
        converter = tf.lite.TFLiteConverter.from_saved_model(f"{folder}/{export}")
        run = tf.lite.Interpreter(model_content=converter.convert()).get_signature_runner()
        np.savez(f"{folder}/tflite.npz", **run(image=inputs[0], indices=inputs[1]))
        assert "tfops" not in sys.modules
    else:
        import tfops
    loaded = tf.saved_model.load(f"{folder}/{export}")
    with tf.GradientTape() as tape:
        outputs = loaded.serve(inputs)
    gradients = map(tf.convert_to_tensor, tape.gradient(outputs, loaded.trainable_variables))
    np.savez(f"{folder}/{export}.npz", *gradients, **outputs)
"""


class Module(tf.Module):
    """Holds every op of tfops that a model can."""

    def __init__(self, draw):
        self.filter, self.bias = tf.Variable(draw([3, 3, 2, 4])), tf.Variable(draw([4]))
        self.table = tf.Variable(draw([5, 4]))

    @tf.function(input_signature=SIGNATURE, autograph=False)
    def predict(self, image, indices):
        # TensorFlow saves no shape for this node in the function that it derives for gradients.
        image = tf.split(image, [1, 5], 2)[1]
        y = tfops.conv2d(
            tfops.nchw_to_nhwc(image), self.filter, 1, "SAME", bias=self.bias, activation="relu6"
        )
        columns = tfops.gather(y, [2, 0, 7], axis=2, mode="clip")
        return columns * tfops.gather(self.table, indices, mode="zero")[:, None]

    @tf.function(input_signature=SIGNATURE, autograph=False)
    def gradients(self, image, indices):
        sources = image, self.filter, self.bias, self.table
        with tf.GradientTape() as tape:
            tape.watch(image)
            y = self.predict(image, indices)
        return [tf.convert_to_tensor(gradient) for gradient in tape.gradient(y, sources)]


def ops_of_tfops(folder):
    (graph,) = SavedModel.FromString((folder / "saved_model.pb").read_bytes()).meta_graphs
    nodes = [node for function in graph.graph_def.library.function for node in function.node_def]
    return {node.op for node in [*graph.graph_def.node, *nodes] if "Tfops>" in node.op}


class ExportTest(TestCase):
    def setUp(self):
        super().setUp()
        self.folder = Path(self.create_tempdir())

    def test_exports_predict_and_fine_tune_in_a_new_process(self):
        model = zoo()
        model.set_weights([self.normal(w.shape) for w in model.weights])
        tfops.export(model, self.folder / "portable", portable=True)
        tfops.export(model, self.folder / "native")
        self.assertIn(b"Tfops>GemmConv", (self.folder / "native/saved_model.pb").read_bytes())
        inputs = [self.normal([2, 12, 9, 4]), np.array([[0, -1, 5], [8, 2, -6]], "int32")]
        np.savez(self.folder / "inputs.npz", *inputs)
        # Without oneDNN, stock TensorFlow refuses the most.
        run_python("-c", HOST, self.folder, "portable", "native", TF_ENABLE_ONEDNN_OPTS="0")

        with tf.GradientTape() as tape:
            outputs = model([tf.constant(x) for x in inputs])
        gradients = tape.gradient(outputs, model.trainable_variables)
        for export in ("native", "portable", "tflite"):
            results = np.load(self.folder / f"{export}.npz")
            for name, expected in outputs.items():
                self.assertWithinBound(tf.constant(results[name]), expected, f"{export} {name}")
            for i, expected in enumerate(gradients if export != "tflite" else []):
                assert_close(results[f"arr_{i}"], expected)

    def test_a_function_that_was_traced_earlier_is_rewritten(self):
        model, x = TracedEarlier(), self.normal([1, 2, 3])
        model(x)
        for portable in (False, True):
            tfops.export(model, self.folder, portable=portable)
            self.assertEqual(ops_of_tfops(self.folder), set() if portable else {"Tfops>NhwcToNchw"})
            loaded = tf.saved_model.load(self.folder)
            self.assertAllEqual(loaded.serve(x), model(x))

    def test_a_module_that_has_run_is_exported_and_left_as_it_was(self):
        module = Module(self.integers)
        inputs = self.integers([2, 4, 6, 6]), tf.constant([[3, -1, 9], [0, 0, 2]])
        expected = module.predict(*inputs)
        signature = module.predict.get_concrete_function()
        tfops.export(module, self.folder / "portable", portable=True, signatures=signature)
        tfops.export(module, self.folder / "native")
        self.assertEmpty(ops_of_tfops(self.folder / "portable"))
        self.assertLen(ops_of_tfops(self.folder / "native"), 9)

        loaded = tf.saved_model.load(self.folder / "portable")
        self.assertAllClose(loaded.predict(*inputs), expected, atol=0)
        self.assertAllClose(loaded.gradients(*inputs), module.gradients(*inputs), atol=0)
        tuned = [Module.gradients.python_function(each, *inputs) for each in (loaded, module)]
        self.assertAllClose(*tuned, atol=0)
        converter = tf.lite.TFLiteConverter.from_saved_model(str(self.folder / "portable"))
        run = tf.lite.Interpreter(model_content=converter.convert()).get_signature_runner()
        self.assertAllClose(run(image=inputs[0], indices=inputs[1])["output_0"], expected, atol=0)

    def test_a_loaded_model_is_made_portable(self):
        model, x = tiny(), self.normal([1, 4, 4, 2])
        tfops.export(model, self.folder / "native")
        module = tf.Module()
        module.inner = tf.saved_model.load(self.folder / "native")
        tfops.export(module, self.folder / "portable", portable=True)
        self.assertEmpty(ops_of_tfops(self.folder / "portable"))
        loaded = tf.saved_model.load(self.folder / "portable")
        assert_close(loaded.inner.serve(x), model(x))

    @parameterized.product(
        [
            {"kind": "Conv2D", "options": {"filters": 4, "dilation_rate": 2}, "op": "CONV_2D"},
            {"kind": "DepthwiseConv2D", "options": {"dilation_rate": 2}, "op": "DEPTHWISE_CONV_2D"},
            {
                "kind": "Conv2DTranspose",
                "options": {"filters": 4, "strides": 2},
                "op": "TRANSPOSE_CONV",
            },
        ],
        padding=["same", "valid"],
        use_bias=[False, True],
    )
    def test_a_block_is_one_op_of_tflite(self, kind, options, op, padding, use_bias):
        options = options | {"kernel_size": 3, "padding": padding, "use_bias": use_bias}
        convolution = getattr(layers, kind)(**options)
        block = [convolution, layers.BatchNormalization(), keras.layers.ReLU()]
        model, x = keras.Sequential([keras.Input((9, 8, 3)), *block]), self.normal([1, 9, 8, 3])
        model.set_weights([abs(self.normal(w.shape)) for w in model.weights])
        tfops.export(model, self.folder, portable=True, input_signature=[tf.TensorSpec(x.shape)])
        flatbuffer = tf.lite.TFLiteConverter.from_saved_model(str(self.folder)).convert()
        interpreter = tf.lite.Interpreter(model_content=flatbuffer)
        ops = [each["op_name"] for each in interpreter._get_ops_details()]
        self.assertEqual(ops, [op])
        run = interpreter.get_signature_runner()
        (name,) = run.get_input_details()
        assert_close(run(**{name: x})["output_0"], model(x))

    def test_replaces_an_earlier_export_and_keeps_other_files(self):
        (self.folder / "notes.txt").write_text("mine")
        x = self.normal([1, 4, 4, 2])
        for model in (tiny(), tiny()):
            tfops.export(model, self.folder, verbose=False)
            loaded = tf.saved_model.load(self.folder)
            self.assertAllEqual(loaded.serve(x), model(x))
        self.assertEqual((self.folder / "notes.txt").read_text(), "mine")
        self.assertEmpty(list(self.folder.glob(".*")))

    def test_the_model_keeps_our_ops_after_a_portable_export(self):
        model = tiny()
        tfops.export(model, self.folder, portable=True)
        graph = tf.function(model).get_concrete_function(tf.zeros([1, 4, 4, 2])).graph
        self.assertIn("Tfops>GemmConv", {op.type for op in graph.get_operations()})

    def test_bad_arguments(self):
        file = self.create_tempfile().full_path
        self.assertRaisesRegex(ValueError, "must name a folder", tfops.export, tiny(), file)
        self.assertRaisesRegex(ValueError, "Keras model", tfops.export, None, self.folder)
        for model, path, format, message in (
            (tiny(), file, "torch", "format must be one of .* got 'torch'"),
            (tiny(), self.folder, "onnx", "must name a file"),
            (tf.Module(), file, "onnx", "needs a Keras model.*portable=True"),
        ):
            with self.assertRaisesRegex(ValueError, message):
                tfops.export(model, path, format=format)


class StockOpsTest(TestCase):
    """The stock ops that a portable export writes, run eagerly on many more problems."""

    def random_case(self):
        rank = self.random.integers(1, 4)
        groups, depth, width = self.random.integers(1, 4, 3).tolist()
        window, strides, dilations = self.random.integers(1, 4, (3, rank)).tolist()
        padding = ["SAME", "VALID", self.random.integers(0, 5, (rank, 2)).tolist()]
        return Conv(
            [2, *self.random.integers(7, 10, rank).tolist(), groups * depth],
            [*window, depth, groups * width],
            strides,
            padding[self.random.integers(3)],
            dilations if self.random.integers(2) else 1,
        )

    def test_an_unknown_rank_is_refused(self):
        with stock_ops(), self.assertRaisesRegex(ValueError, "needs tensors of known rank"):
            tf.function(tfops.nchw_to_nhwc).get_concrete_function(tf.TensorSpec(None))

    def test_random_convolutions(self):
        for index in range(60):
            case = self.random_case()
            x, w, dy = case.operands(self.normal, "float16" if index % 10 == 0 else "float32")
            expected = case.by_definition(x, w, dy)
            transpose = getattr(tfops, f"conv{case.rank}d_transpose")
            with stock_ops():
                y, *gradients = case.by_tfops(x, w, dy, channels_first=index % 2)
                dx = transpose(dy, w, x.shape, case.strides, case.padding, None, case.dilations)
            for result, right in zip((y, *gradients, dx), (*expected, expected[1]), strict=True):
                self.assertWithinBound(result, right, case)

    @parameterized.parameters(
        (lambda x: tfops.conv1d(x, x[0], 1, "SAME", bias=x[0, 0, 0]),),
        (lambda x: tfops.conv2d_backprop_filter(x, [2, 2, 2, 4], x, 1, "SAME", dilations=2),),
        (lambda x: tfops.gather(x, [[9, 1], [-1, 2]], axis=-2, batch_dims=-1, mode="zero"),),
        (lambda x: tfops.gather_backprop([2, 5, 4, 4], [4, 4, -7], x, 1, mode="clip"),),
    )
    def test_other_functions(self, function):
        compare(stock_ops()(function), function, [self.normal([2, 3, 4, 4])])
