"""The sparse gradient of a gather on axis 0."""

from typing import Any

import tensorflow as tf

from tfops.ops._dispatch import raw_ops
from tfops.ops._shapes import carrier_like, shape_carrier

# Sorting costs about as much for each index as filling this many entries of a table.
_TABLE_ROWS_PER_INDEX = 128


def gradient_slices(
    params_shape: tf.Tensor, indices: tf.Tensor, grad: Any, mode: str
) -> tf.IndexedSlices:
    """Returns the gradient as slices whose indices are in range, merged for half types."""
    count = tf.size(indices, params_shape.dtype)
    values_shape = tf.concat([[count], params_shape[1:]], 0)
    values = tf.reshape(tf.convert_to_tensor(grad), values_shape)
    rows = tf.cast(tf.reshape(indices, [count]), tf.int64)

    half = values.dtype in (tf.float16, tf.bfloat16)
    if mode != "raise" or half:
        limit = tf.cast(params_shape[0], tf.int64)
    if mode == "negative":
        rows = tf.where(rows < 0, rows + limit, rows)
    elif mode == "clip":
        rows = tf.maximum(tf.minimum(rows, limit - 1), 0)

    if (half or mode == "zero") and not tf.executing_eagerly():
        return tf.IndexedSlices(*_with_blanks(values, rows, limit, half), params_shape)

    # Whoever applies the slices would add duplicates in their own dtype, where 256 + 1 can be 256.
    if half:
        rows, slots = tf.unique(rows)
        sums = raw_ops.tfops_gather_grad(shape_carrier(values_shape, values.dtype), slots, values)
        values = sums[: tf.size(rows)]

    if mode == "zero":
        kept = tf.where((rows >= 0) & (rows < limit))[:, 0]
        rows, values = tf.gather(rows, kept), tf.gather(values, kept)
    return tf.IndexedSlices(values, rows, params_shape)


def _with_blanks(
    values: tf.Tensor, rows: tf.Tensor, limit: tf.Tensor, merge: bool
) -> tuple[tf.Tensor, tf.Tensor]:
    """Leaves zeros where slices would be dropped or merged.

    `tf.vectorized_map` cannot stack results whose sizes depend on the indices.
    """
    count = tf.size(rows)
    nearest = tf.maximum(tf.minimum(rows, limit - 1), 0)
    slots = _first_positions(nearest, limit) if merge else tf.range(count)
    slots = tf.where(tf.equal(rows, nearest), slots, -1)
    sums = raw_ops.tfops_gather_grad(carrier_like(values), slots, values, mode="zero")
    # An empty table has no row for a blank to name.
    kept = count * tf.cast(limit > 0, tf.int32)
    return sums[:kept], nearest[:kept]


def _first_positions(rows: tf.Tensor, limit: tf.Tensor) -> tf.Tensor:
    """For each of `rows`, where that row first occurs. The cost follows their number."""
    count = tf.size(rows)

    def by_table(keys: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
        return tf.gather(tf.math.unsorted_segment_min(tf.range(count), keys, size), keys)

    def by_sorting() -> tf.Tensor:
        # Numbers the distinct rows from 0, so that a table of `count` entries will do.
        ordered, order = tf.math.top_k(rows, count)
        changes = tf.not_equal(ordered, tf.concat([ordered[:1], ordered[:-1]], 0))
        numbers = tf.cumsum(tf.cast(changes, tf.int32))
        return by_table(tf.math.unsorted_segment_sum(numbers, order, count), count)

    small = limit <= _TABLE_ROWS_PER_INDEX * tf.cast(count, tf.int64)
    return tf.cond(small, lambda: by_table(rows, tf.maximum(limit, 1)), by_sorting)
