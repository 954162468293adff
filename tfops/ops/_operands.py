"""Converts a convolution's operands to tensors of one floating-point type."""

from typing import Any

import tensorflow as tf

FLOAT_TYPES = (tf.float32, tf.float64, tf.float16, tf.bfloat16)


def as_tensors(**operands: Any) -> list[tf.Tensor]:
    """As in TensorFlow, lists and arrays take the type of the tensors."""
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
