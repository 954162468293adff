"""Finds the storage behind any kind of variable, so that gather can read it in place.

TensorFlow and Keras have no public way to do that, so their private parts are all used here.
"""

import functools
from typing import Any

import keras
import tensorflow as tf
from keras.src.backend.common import AutocastScope
from tensorflow.python.framework import auto_control_deps_utils
from tensorflow.python.ops import resource_variable_ops

from tfops._library import CUDA_BUILD

# Lets a tf.function run several gathers from one variable at once.
auto_control_deps_utils.register_read_only_resource_op("Tfops>ResourceGather")


def unwrap(params: Any) -> Any:
    """Returns the plain variable or tensor that reading `params` here and now would read."""
    if isinstance(params, keras.Variable):
        with AutocastScope(None):
            params = params.value
    if isinstance(params, tf.distribute.DistributedValues) and isinstance(params, tf.Variable):
        params = params._get()
    return params


def autocast(params: Any, rows: tf.Tensor) -> tf.Tensor:
    """Applies to `rows` the mixed-precision cast that `unwrap` spared the whole of `params`."""
    return params._maybe_autocast(rows) if isinstance(params, keras.Variable) else rows


def can_read_in_place(params: Any) -> bool:
    """Whether `params` is a variable on a device for which this build has kernels."""
    if not isinstance(params, resource_variable_ops.BaseResourceVariable):
        return False
    device_type = _device_type(params.device)
    return device_type in (None, "CPU") or (device_type == "GPU" and bool(CUDA_BUILD))


@functools.cache
def _device_type(device: str) -> str | None:
    return tf.DeviceSpec.from_string(device).device_type


def watched_handle(variable: tf.Variable) -> tf.Tensor:
    """Returns the variable's handle, and tells gradient tapes that it is being read."""
    resource_variable_ops.variable_accessed(variable)
    return variable.handle


def shape_behind(handle: tf.Tensor) -> tf.Tensor:
    """Returns the shape of a handle's variable, as a constant where that is known."""
    return resource_variable_ops.variable_shape(handle)
