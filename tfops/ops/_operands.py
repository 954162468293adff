"""Converts a convolution's operands to tensors of one floating-point type."""

from typing import Any

import keras
import tensorflow as tf

FLOAT_TYPES = (tf.float32, tf.float64, tf.float16, tf.bfloat16)


def as_tensors(**operands: Any) -> list[tf.Tensor]:
    """As in TensorFlow, lists and arrays take the type of the tensors.

    Eagerly, a plain variable stays one: an op reads it several times faster than Python does.
    """
    if tf.executing_eagerly():
        # A Keras variable's value is its tf.Variable, or under mixed precision a tensor.
        values = [x.value if isinstance(x, keras.Variable) else x for x in operands.values()]
        if _are_ready(values):
            return values
    return _convert(operands)


def _are_ready(values: list[Any]) -> bool:
    """Whether an eager op can take them as they are."""
    dtype = getattr(values[0], "dtype", None)
    for x in values:
        # By name, since the class is private, and its subclasses have their own ways of being read.
        plain = isinstance(x, tf.Tensor) or type(x).__name__ == "ResourceVariable"
        if not plain or x.dtype is not dtype:
            return False
    return dtype in FLOAT_TYPES


def _convert(operands: dict[str, Any]) -> list[tf.Tensor]:
    tensors = {name: x for name, x in operands.items() if isinstance(x, tf.Tensor)}
    others = [name for name in operands if name not in tensors]
    for name in sorted(others, key=lambda name: not tf.is_tensor(operands[name])):
        if operands[name] is None:
            raise ValueError(f"{name} must be a tensor, got None")
        hint = next((tensor.dtype for tensor in tensors.values()), None)
        typed = tf.is_tensor(operands[name])
        tensors[name] = tf.convert_to_tensor(operands[name], dtype_hint=None if typed else hint)
    dtype, *rest = (tensor.dtype for tensor in tensors.values())
    if dtype not in FLOAT_TYPES or rest.count(dtype) != len(rest):
        came = ", ".join(f"{name} is {tensor.dtype.name}" for name, tensor in tensors.items())
        raise ValueError(
            "the operands of a convolution must share one dtype, of float16, bfloat16, float32 "
            f"and float64, but {came}"
        )
    return [tensors[name] for name in operands]
