"""Notices that a model is being traced for a runtime which has no ops of tfops.

Converters offer no hook, and some write an op that they do not know without complaint. So this
looks for them among its callers.
"""

import inspect

import tensorflow as tf

_FORMATS = {
    "keras.src.export.litert": "litert",
    "keras.src.export.onnx": "onnx",
    "keras.src.export.openvino": "openvino",
    "openvino.tools.ovc.convert": "openvino",
    "tensorflow.lite.python.lite": "litert",
    "tf2onnx.convert": "onnx",
}


def converting_to() -> str | None:
    """The format for which a converter is tracing, if one is."""
    frame = None if tf.executing_eagerly() else inspect.currentframe()
    while frame is not None:
        if format := _FORMATS.get(frame.f_globals.get("__name__", "")):
            return format
        frame = frame.f_back
    return None
