"""Brings Keras's eager calls of grouped and channels-first convolutions before the graph pass.

Keras hands these to XLA. Within a graph the pass sees that call, and puts ops of tfops in its
place. An eager call would go straight to XLA, so it gets a graph round it. Only this module changes
Python code for the switch, and it changes nothing that is traced.
"""

import functools
from typing import Any

import keras
import tensorflow as tf
from keras.src import backend
from tensorflow.python.eager.polymorphic_function.polymorphic_function import Function

_nn = getattr(backend, "ops", backend).nn  # Keras 3.16 moved it.
_stock = _nn.conv
# Keras 2 may be imported after the switch is set, so its call is caught in tf.function itself.
_call_function = Function.__call__


def redirect(on: bool) -> None:
    if keras.backend.backend() == "tensorflow" and _nn.conv in (_stock, _conv):
        _nn.conv = _conv if on else _stock
    if Function.__call__ in (_call_function, _call):
        Function.__call__ = _call if on else _call_function
    _traced.cache_clear()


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
