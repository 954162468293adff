"""Gather and layout conversion in stock ops."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tfops.ops._shapes import sizes_of


def gather(
    params: Any,
    indices: Any,
    axis: int = 0,
    batch_dims: int = 0,
    mode: str = "raise",
    name: str | None = None,
) -> tf.Tensor:
    params = tf.convert_to_tensor(params)
    indices = tf.convert_to_tensor(indices)
    if indices.dtype == tf.int16:
        indices = tf.cast(indices, tf.int32)
    if batch_dims < 0:
        batch_dims += known_rank(indices)
    if mode == "raise":
        return tf.gather(params, indices, axis=axis, batch_dims=batch_dims, name=name)

    limit = tf.shape(params, indices.dtype)[axis]
    if mode == "negative":
        rows = tf.where(indices < 0, indices + limit, indices)
    else:
        rows = tf.maximum(tf.minimum(indices, limit - 1), 0)
    slices = tf.gather(params, rows, axis=axis, batch_dims=batch_dims, name=name)
    if mode != "zero":
        return slices
    rank = known_rank(params)
    axis %= rank
    sizes = sizes_of(indices)
    outer, inner = [1] * (axis - batch_dims), [1] * (rank - axis - 1)
    shape = [*sizes[:batch_dims], *outer, *sizes[batch_dims:], *inner]
    found = tf.reshape(tf.equal(rows, indices), shape)
    return tf.where(found, slices, tf.zeros([], slices.dtype))


def resource_gather(handle: tf.Tensor, indices: Any, dtype: tf.DType, **options: Any) -> tf.Tensor:
    return gather(tf.raw_ops.ReadVariableOp(resource=handle, dtype=dtype), indices, **options)


def gather_gradient(carrier: tf.Tensor, indices: Any, grad: Any, **options: Any) -> tf.Tensor:
    return transpose_of(lambda params: gather(params, indices, **options), carrier, grad)


def nchw_to_nhwc(x: Any, name: str | None = None) -> tf.Tensor:
    x = tf.convert_to_tensor(x)
    return tf.transpose(x, [0, *range(2, known_rank(x)), 1], name=name)


def nhwc_to_nchw(x: Any, name: str | None = None) -> tf.Tensor:
    x = tf.convert_to_tensor(x)
    last = known_rank(x) - 1
    return tf.transpose(x, [0, last, *range(1, last)], name=name)


def known_rank(x: tf.Tensor) -> int:
    if x.shape.rank is None:
        raise ValueError(f"a portable export needs tensors of known rank, got {x}")
    return x.shape.rank


def widened(x: tf.Tensor) -> tf.Tensor:
    """Half types in float32, since stock ops would sum in the half type."""
    return tf.cast(x, tf.float32) if x.dtype in (tf.float16, tf.bfloat16) else x


def transpose_of(
    linear: Callable[[tf.Tensor], tf.Tensor], carrier: tf.Tensor, grad: tf.Tensor
) -> tf.Tensor:
    """The gradient of a linear function of a tensor of the carried shape."""
    wide = widened(grad)
    zeros = tf.zeros(sizes_of(carrier)[1:], wide.dtype)
    with tf.GradientTape() as tape:
        tape.watch(zeros)
        result = linear(zeros)
    return tf.cast(tf.convert_to_tensor(tape.gradient(result, zeros, wide)), grad.dtype)
