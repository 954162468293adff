"""Shapes as the ops take them.

Sizes are int64, since an axis may be longer than 2^31. TensorFlow would do arithmetic in that type
on a GPU, and every op that takes a shape would then wait for the result to come back. So sizes that
are known only when the graph runs are handled within `on_host()`.
"""

import contextlib
import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

_MOST_ELEMENTS = 2**48  # As kMaxElements in the core.

# Python ints where they are known while tracing, and int64 scalar tensors elsewhere.
Sizes = list[Any]


def on_host() -> contextlib.AbstractContextManager[Any]:
    """Keep `tf.shape(x)` outside it, or the whole of `x` would be fetched to the host."""
    return tf.device("CPU:0")


def sizes_of(tensor: tf.Tensor) -> Sizes:
    """The sizes of a tensor of known rank."""
    static = tensor.shape.as_list()
    if None not in static:
        return static
    dynamic = tf.shape(tensor, tf.int64)
    with on_host():
        return [dynamic[axis] if size is None else size for axis, size in enumerate(static)]


def size_of(tensor: tf.Tensor, axis: int) -> Any:
    """The size of one axis of a tensor of any rank."""
    if tensor.shape.rank is not None and (size := tensor.shape.as_list()[axis]) is not None:
        return size
    dynamic = tf.shape(tensor, tf.int64)
    with on_host():
        return dynamic[axis]


def product(first: Any, second: Any) -> Any:
    """Of two sizes."""
    if isinstance(first, int) and isinstance(second, int):
        return first * second
    with on_host():
        return first * second


def reshape(tensor: tf.Tensor, sizes: Sizes) -> tf.Tensor:
    """`tf.reshape`, which would pack the sizes on the device, and again in every eager call."""
    if tf.executing_eagerly():
        return tf.raw_ops.Reshape(tensor=tensor, shape=_cached_vector(tuple(map(int, sizes))))
    return tf.reshape(tensor, _vector(sizes) if any(map(tf.is_tensor, sizes)) else sizes)


def _vector(sizes: Sequence[Any]) -> tf.Tensor:
    with on_host():
        return tf.convert_to_tensor(sizes, tf.int64)


_cached_vector = functools.lru_cache(maxsize=1024)(_vector)


def read_sizes(name: str, shape: Any) -> Sizes | tf.Tensor:
    """A caller's shape argument as sizes, or as a vector if even its length is unknown."""
    return checked_sizes(name, parse_sizes(name, shape))


def parse_sizes(name: str, shape: Any) -> Sizes | tf.Tensor:
    """As `read_sizes`, but the sizes may be any integers."""
    if not isinstance(shape, list) and tf.is_tensor(shape):
        return _parse_vector(name, tf.convert_to_tensor(shape))
    try:
        return [size if isinstance(size, int) else _read_size(size) for size in shape]
    except (AttributeError, TypeError):
        raise ValueError(f"{name} must be a sequence of integers, got {shape!r}") from None


def _parse_vector(name: str, shape: tf.Tensor) -> Sizes | tf.Tensor:
    if shape.dtype not in (tf.int32, tf.int64) or shape.shape.rank not in (1, None):
        raise ValueError(f"{name} must be an int32 or int64 vector, got {shape!r}")
    if (static := tf.get_static_value(shape)) is not None:
        return static.tolist()
    with on_host():
        if not shape.shape.is_fully_defined():
            return tf.cast(shape, tf.int64)
        # Shape inference sees through more ops than `get_static_value` does.
        inferred = enumerate(tf.fill(shape, 0).shape.as_list())
        return [tf.cast(shape[axis], tf.int64) if size is None else size for axis, size in inferred]


def checked_sizes(name: str, sizes: Sizes | tf.Tensor) -> Sizes | tf.Tensor:
    """Refuses what can be seen to be wrong while tracing. The ops check the rest."""
    if not isinstance(sizes, list):
        return sizes
    known = [size for size in sizes if isinstance(size, int) and size != 0]
    if min(known, default=0) < 0 or math.prod(known) > _MOST_ELEMENTS:
        raise ValueError(
            f"{name} must hold sizes from 0 up, with a product of at most 2^48, got {sizes}"
        )
    return sizes


def _read_size(size: Any) -> Any:
    if tf.is_tensor(size):
        size = tf.convert_to_tensor(size)
    if not tf.is_symbolic_tensor(size):
        return size.__index__()
    with on_host():
        return tf.cast(size, tf.int64)


def shape_carrier(shape: Sequence[Any] | tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    """An empty tensor of shape `[0, *shape]`: XLA can read a shape from that, but not a vector."""
    if isinstance(shape, tf.Tensor):
        with on_host():
            shape = tf.concat([[0], tf.cast(shape, tf.int64)], 0)
        return tf.zeros(shape, dtype)
    static = (0, *[size if isinstance(size, int) else None for size in shape])
    if None not in static:
        return (_cached_empty if tf.executing_eagerly() else _empty)(static, dtype)
    carrier = tf.fill(_vector([0, *shape]), tf.constant(0, dtype))
    carrier.set_shape(static)
    return carrier


def _empty(shape: tuple[Any, ...], dtype: tf.DType) -> tf.Tensor:
    return tf.constant(np.empty(shape, dtype.as_numpy_dtype))


# Making an eager tensor takes as long as a small convolution.
_cached_empty = functools.lru_cache(maxsize=1024)(_empty)


def carrier_like(tensor: tf.Tensor) -> tf.Tensor:
    """The shape carrier of a tensor's own shape and dtype."""
    shape = tf.shape(tensor, tf.int64) if tensor.shape.rank is None else sizes_of(tensor)
    return shape_carrier(shape, tensor.dtype)
