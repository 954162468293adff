from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from absl.testing import parameterized

import tfops
from tests.conv_reference import Conv
from tests.support import TestCase, run_python
from tfops import layers
from tfops.ops._dispatch import stock_ops
from tfops.testing import assert_close, compare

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


def zoo():
    """An output for each thing that stock TensorFlow or TFLite has trouble with."""
    image = keras.Input((None, None, 4), name="image")
    indices = keras.Input((3,), dtype="int32", name="indices")
    first = layers.Conv2D(4, 3, 2, 1, "channels_first", 2, groups=2)(layers.NHWCToNCHW()(image))
    row, volume = keras.ops.mean(image, 1), keras.ops.stack([image, -image, image], 1)
    outputs = {
        "plain": layers.Conv2D(5, 3, 2, "same", activation="relu")(image),
        "first": layers.NCHWToNHWC()(first),
        "depthwise": layers.DepthwiseConv2D(3, 2, "same", 2, dilation_rate=2)(image),
        "separable": layers.SeparableConv2D(3, 3, (1, 2), activation="relu6")(image),
        "causal": layers.Conv1D(3, 3, padding="causal", dilation_rate=2)(row),
        "volume": layers.Conv3D(2, 2, (2, 1, 2), "same", dilation_rate=(1, 2, 1))(volume),
        "up": layers.Conv2DTranspose(3, 3, 2, "same")(image),
        "grouped_up": layers.Conv2DTranspose(6, 3, 2, 1, 1, dilation_rate=2, groups=2)(image),
        "first_up": layers.Conv3DTranspose(2, 2, data_format="channels_first")(volume),
        "embedded": layers.Embedding(9, 2)(indices),
        "raise": layers.Gather(axis=1)(row, keras.ops.abs(indices)),
        "negative": layers.Gather(axis=1, batch_dims=1, mode="negative")(row, indices),
        "clip": layers.Gather(axis=2, mode="clip")(row, indices),
        "zero": layers.Gather(axis=2, batch_dims=1, mode="zero")(row, indices),
    }
    return keras.Model([image, indices], outputs)


def tiny():
    return keras.Sequential([keras.Input((4, 4, 2)), layers.Conv2D(2, 3)])


class TracedEarlier(keras.Model):
    def __init__(self):
        super().__init__()
        self.swap = tf.function(tfops.nhwc_to_nchw, input_signature=[tf.TensorSpec([None, 2, 3])])

    def call(self, x):
        return self.swap(x)


class ExportTest(TestCase):
    def setUp(self):
        super().setUp()
        self.folder = Path(self.create_tempdir())

    def contents(self):
        return {path: path.is_file() and path.read_bytes() for path in self.folder.rglob("*")}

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

    def test_a_failed_export_leaves_the_earlier_one_whole(self):
        model = TracedEarlier()
        model(tf.zeros([1, 2, 3]))
        tfops.export(model, self.folder)
        before = self.contents()
        for path in (self.folder, self.folder / "new"):
            with self.assertRaisesRegex(ValueError, "not portable: it holds Tfops>NhwcToNchw"):
                tfops.export(model, path, portable=True)
        self.assertEqual(self.contents(), before)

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
        with self.assertRaisesRegex(ValueError, "got 'onnx'"):
            tfops.export(tiny(), self.folder, format="onnx")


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
