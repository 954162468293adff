"""The inference runtimes that a Keras model could be converted for, each set up for one image."""

import importlib.util
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

from tfops import _machine

Predict = Callable[[], Any]


def _write_litert(model: keras.Model, image: np.ndarray, path: Path) -> None:
    traced = tf.function(model, autograph=False).get_concrete_function(image)
    frozen = convert_variables_to_constants_v2(traced)
    path.write_bytes(tf.lite.TFLiteConverter.from_concrete_functions([frozen]).convert())


def _write_onnx(model: keras.Model, image: np.ndarray, path: Path) -> None:
    """Through PyTorch, for the channels-first graph that these runtimes are made for."""
    import torch

    from tfops.bench.torch_model import TorchModel

    with warnings.catch_warnings():
        warnings.simplefilter(
            "ignore"
        )  # Of its deprecation. The other exporter needs more packages.
        torch.onnx.export(
            TorchModel(model).eval(), (torch.tensor(_planes(image)),), path, dynamo=False
        )


def _planes(image: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(image.transpose(0, 3, 1, 2))


def _litert(path: Path, image: np.ndarray) -> Predict:
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(str(path), num_threads=_machine.threads())
    interpreter.allocate_tensors()
    (source,), (result,) = interpreter.get_input_details(), interpreter.get_output_details()

    def predict() -> Any:
        interpreter.set_tensor(source["index"], image)
        interpreter.invoke()
        return interpreter.get_tensor(result["index"])

    return predict


def _onnx_runtime(path: Path, image: np.ndarray) -> Predict:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = _machine.threads()
    session = onnxruntime.InferenceSession(path, options)
    feed = {session.get_inputs()[0].name: _planes(image)}
    return lambda: session.run(None, feed)[0]


def _openvino(path: Path, image: np.ndarray) -> Predict:
    import openvino

    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": _machine.threads(),
        "INFERENCE_PRECISION_HINT": "f32",  # It would otherwise take bfloat16 where a CPU has it.
    }
    request = openvino.Core().compile_model(path, "CPU", settings).create_infer_request()
    planes = _planes(image)
    return lambda: request.infer([planes])[0]


class Runtime(NamedTuple):
    packages: tuple[str, ...]
    file: str
    write: Callable[[keras.Model, np.ndarray, Path], None]
    load: Callable[[Path, np.ndarray], Predict]

    def is_installed(self) -> bool:
        return all(map(importlib.util.find_spec, self.packages))


RUNTIMES = {
    "LiteRT": Runtime(("ai_edge_litert",), "model.tflite", _write_litert, _litert),
    "ONNX Runtime": Runtime(
        ("onnxruntime", "onnx", "torch"), "model.onnx", _write_onnx, _onnx_runtime
    ),
    "OpenVINO": Runtime(("openvino", "onnx", "torch"), "model.onnx", _write_onnx, _openvino),
}
