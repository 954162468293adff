"""Exports, run in ONNX Runtime, LiteRT and OpenVINO. They need tests/requirements-export.txt."""

import importlib.util
import sys
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

import tfops
from tests.models.to_export import TracedEarlier, zoo
from tfops.testing import assert_close

FILES = {"onnx": "model.onnx", "litert": "model.tflite", "openvino": "model.xml"}
OLDEST_KERAS = {"litert": (3, 13), "openvino": (3, 11)}
PACKAGES = {
    "onnx": ["tf2onnx", "onnxruntime"],
    "litert": ["ai_edge_litert"],
    "openvino": ["openvino"],
}


@pytest.fixture(params=FILES)
def format(request, monkeypatch):
    # Both runtimes would report their use over the network.
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "1")
    monkeypatch.setitem(sys.modules, "openvino_telemetry", None)
    for package in PACKAGES[request.param]:
        if importlib.util.find_spec(package) is None:
            pytest.skip(f"needs {package}: see tests/requirements-export.txt")
    if tuple(map(int, keras.__version__.split(".")[:2])) < OLDEST_KERAS.get(request.param, ()):
        pytest.skip(f"Keras {keras.__version__} has no format {request.param}")
    return request.param


def run(file: Path, inputs):
    """Takes inputs of different dtypes, and gives the outputs in the runtime's own order."""
    by_dtype = {x.dtype.name: x for x in inputs}
    if file.suffix == ".onnx":
        import onnxruntime

        session = onnxruntime.InferenceSession(str(file))
        types = {"tensor(float)": "float32", "tensor(int32)": "int32"}
        return session.run(None, {x.name: by_dtype[types[x.type]] for x in session.get_inputs()})
    if file.suffix == ".xml":
        import openvino

        # On some processors its default is bfloat16.
        model = openvino.Core().compile_model(file, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
        return model([by_dtype[x.element_type.to_dtype().name] for x in model.inputs]).to_tuple()
    from ai_edge_litert.interpreter import Interpreter

    runner = Interpreter(str(file)).get_signature_runner("serving_default")
    details = runner.get_input_details().items()
    named = {name: by_dtype[np.dtype(x["dtype"]).name] for name, x in details}
    return list(runner(**named).values())


def in_order(outputs):
    return sorted(map(np.asarray, outputs), key=lambda y: (y.shape, y.sum()))


def randomized(model):
    random = np.random.default_rng(0)
    model.set_weights([random.uniform(0.1, 1, w.shape) for w in model.weights])
    return model


def accelerated():
    stock = keras.Sequential(
        [
            keras.Input((9, 8, 3)),
            keras.layers.Conv2D(4, 3, padding="same", dilation_rate=2),
            keras.layers.BatchNormalization(),
            keras.layers.ReLU(),
            keras.layers.SeparableConv2D(4, 3, 2, "same"),
            keras.layers.Conv2DTranspose(2, 3, 2),
        ]
    )
    return tfops.accelerate(randomized(stock))


@pytest.mark.parametrize("export", [keras.Model.export, tfops.export], ids=["keras", "tfops"])
def test_an_accelerated_model_runs(export, format, tmp_path):
    model, file = accelerated(), tmp_path / FILES[format]
    x = np.random.default_rng(0).standard_normal([2, 9, 8, 3], np.float32)
    expected = model(x)
    export(model, str(file), format=format)
    assert_close(run(file, [x])[0], expected)
    assert {path.stem for path in tmp_path.iterdir()} == {"model"}
    graph = tf.function(model).get_concrete_function(x).graph
    assert "Tfops>GemmConv" in {op.type for op in graph.get_operations()}


@pytest.mark.parametrize("size", [(12, 9), (None, None)], ids=["fixed", "any_size"])
def test_every_kind_of_layer_runs(size, format, tmp_path):
    model, file = randomized(zoo(size)), tmp_path / "new" / FILES[format]
    image = np.random.default_rng(0).standard_normal([2, 12, 9, 4], np.float32)
    inputs = [image, np.array([[0, -1, 5], [8, 2, -6]], "int32")]
    expected = model(inputs)
    tfops.export(model, file, format=format)
    # Each runtime names and orders the outputs in its own way.
    for found, right in zip(*map(in_order, (run(file, inputs), expected.values())), strict=True):
        assert_close(found, right)


def test_a_function_that_was_traced_earlier_is_refused(format, tmp_path):
    model = keras.Sequential([keras.Input((2, 3)), TracedEarlier()])
    file = tmp_path / FILES[format]
    model(tf.zeros([1, 2, 3]))
    file.write_text("earlier")
    with pytest.raises(ValueError, match=r"holds Tfops>NhwcToNchw.*portable=True"):
        tfops.export(model, file, format=format)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_tensorflows_own_converter_takes_an_accelerated_model():
    model, x = accelerated(), np.ones([1, 9, 8, 3], np.float32)
    flatbuffer = tf.lite.TFLiteConverter.from_keras_model(model).convert()
    runner = tf.lite.Interpreter(model_content=flatbuffer).get_signature_runner()
    (name,) = runner.get_input_details()
    assert_close(runner(**{name: x})["output_0"], model(x))
