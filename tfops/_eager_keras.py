"""What the switch changes in Keras's eager calls. No other module changes Python code for it.

Keras hands grouped and channels-first convolutions to XLA. Within a graph the pass sees that call,
and puts ops of tfops in its place. An eager call would go straight to XLA, so it gets a graph round
it. And a weight that is loaded gets memory of its own. Nothing that is traced changes.
"""

import functools
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras.src import backend
from tensorflow.python.eager.polymorphic_function.polymorphic_function import Function

_nn = getattr(backend, "ops", backend).nn  # Keras 3.16 moved it.
_stock = _nn.conv
_stock_assign = keras.Variable.assign
# Keras 2 may be imported after the switch is set, so its call is caught in tf.function itself.
_call_function = Function.__call__


def redirect(on: bool) -> None:
    if keras.backend.backend() == "tensorflow":
        if _nn.conv in (_stock, _conv):
            _nn.conv = _conv if on else _stock
        if keras.Variable.assign in (_stock_assign, _assign):
            keras.Variable.assign = _assign if on else _stock_assign
    if Function.__call__ in (_call_function, _call):
        Function.__call__ = _call if on else _call_function
    _traced.cache_clear()


def _assign(variable: Any, value: Any) -> Any:
    # TensorFlow copies an array, and wraps the copy if that happens to be aligned. A chain cannot
    # tell it from memory that its owner may write again, and would compare its bytes in every call.
    is_array = not tf.is_tensor(value) and getattr(value, "dtype", None) == np.float32
    if is_array and variable.dtype == "float32" and tf.executing_eagerly():
        value = tf.raw_ops.DeepCopy(x=keras.ops.convert_to_tensor(value))
    return _stock_assign(variable, value)


def _call(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    if function._name == "_jit_compiled_convolution_op" and tf.executing_eagerly():
        if not hasattr(function, "_tfops_graph"):
            inner = functools.partial(_call_function, function)
            function._tfops_graph = tf.function(inner, autograph=False)
        function = function._tfops_graph
    return _call_function(function, *args, **kwargs)


def _conv(
    inputs: Any,
    kernel: Any,
    strides: Any = 1,
    padding: Any = "valid",
    data_format: str | None = None,
    dilation_rate: Any = 1,
) -> Any:
    if tf.executing_eagerly():
        data_format = data_format or keras.config.image_data_format()
        x, filters = map(keras.ops.convert_to_tensor, (inputs, kernel))
        dense = isinstance(x, tf.Tensor) and x.shape.rank == filters.shape.rank > 2
        if dense and (data_format == "channels_first" or x.shape[-1] != filters.shape[-2]):
            specs = (tf.TensorSpec(each.shape, each.dtype) for each in (x, filters))
            options = _frozen(strides), padding, data_format, _frozen(dilation_rate)
            return _traced(*specs, *options)(x, filters)
    return _stock(inputs, kernel, strides, padding, data_format, dilation_rate)


def _frozen(sizes: Any) -> Any:
    return sizes if isinstance(sizes, int) else tuple(sizes)


@functools.lru_cache(maxsize=256)
def _traced(x: tf.TensorSpec, filters: tf.TensorSpec, *options: Any) -> Any:
    function = tf.function(lambda x, filters: _stock(x, filters, *options), autograph=False)
    return function.get_concrete_function(x, filters)
