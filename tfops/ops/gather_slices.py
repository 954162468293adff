"""The sparse gradient of a gather on axis 0.

Whoever applies the slices adds duplicates in their own dtype, where 256 + 1 can be 256. So the
slices of a half type are merged here, in float32.
"""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tfops.ops._dispatch import raw_ops
from tfops.ops._shapes import reshape, shape_carrier

# Sorting costs about as much for each index as filling this many entries of a table.
_TABLE_ROWS_PER_INDEX = 128


def gradient_slices(
    params_shape: tf.Tensor, indices: tf.Tensor, grad: Any, mode: str
) -> tf.IndexedSlices:
    """Returns the gradient as slices whose indices are in range, merged for half types."""
    slices = _eagerly if tf.executing_eagerly() else _in_graph
    values, rows = slices(params_shape, indices, tf.convert_to_tensor(grad), mode)
    return tf.IndexedSlices(values, rows, params_shape)


def _is_half(values: tf.Tensor) -> bool:
    return values.dtype in (tf.float16, tf.bfloat16)


def _nearest(rows: tf.Tensor, limit: Any) -> tf.Tensor:
    return tf.maximum(tf.minimum(rows, limit - 1), 0)


def _resolve(indices: tf.Tensor, limit: Any, mode: str) -> tf.Tensor:
    """The rows that the indices name. Only `"zero"` leaves any out of range."""
    rows = indices if indices.dtype == tf.int64 else tf.cast(indices, tf.int64)
    if mode == "negative":
        return tf.where(rows < 0, rows + limit, rows)
    return _nearest(rows, limit) if mode == "clip" else rows


def _eagerly(
    params_shape: tf.Tensor, indices: tf.Tensor, grad: tf.Tensor, mode: str
) -> tuple[tf.Tensor, tf.Tensor]:
    limit, *row_shape = params_shape.numpy().tolist()
    count = indices.shape.num_elements()
    rows = _resolve(reshape(indices, [count]), limit, mode)
    values = reshape(grad, [count, *row_shape])

    if _is_half(values):
        rows, slots = tf.unique(rows)
        if len(rows) < count:
            carrier = shape_carrier([len(rows), *row_shape], values.dtype)
            values = raw_ops.tfops_gather_grad(carrier, slots, values)
    if mode == "zero":
        kept = tf.where((rows >= 0) & (rows < limit))[:, 0]
        rows, values = tf.gather(rows, kept), tf.gather(values, kept)
    return values, rows


def _in_graph(
    params_shape: tf.Tensor, indices: tf.Tensor, grad: tf.Tensor, mode: str
) -> tuple[tf.Tensor, tf.Tensor]:
    """Leaves slices of zeros, "blanks", where `_eagerly` would drop or merge.

    `tf.vectorized_map` cannot stack results whose sizes depend on the indices.
    """
    count, limit = _known(tf.size(indices, params_shape.dtype)), _known(params_shape)[0]
    row_shape = params_shape[1:]
    values = tf.reshape(grad, tf.concat([[count], row_shape], 0))
    rows = _resolve(tf.reshape(indices, [count]), tf.cast(limit, tf.int64), mode)
    if mode != "zero" and not _is_half(values):
        return values, rows

    nearest = _nearest(rows, tf.cast(limit, tf.int64)) if mode == "zero" else rows
    if _is_half(values):
        size = tf.minimum(tf.cast(count, params_shape.dtype), limit)
        slots, names = _merge(nearest, count, limit, size)
    else:
        # An empty table has no row for a blank to name.
        size = count * tf.minimum(tf.cast(limit, params_shape.dtype), 1)
        slots, names = tf.range(tf.size(rows)), nearest[:size]
    if mode == "zero":
        slots = tf.where(tf.equal(rows, nearest), slots, -1)
    carrier = tf.zeros(tf.concat([[0, size], row_shape], 0), values.dtype)
    return raw_ops.tfops_gather_grad(carrier, slots, values, mode="zero"), names


def _known(sizes: tf.Tensor) -> Any:
    """As Python's ints, if shapes settle them while tracing."""
    static = tf.get_static_value(sizes)
    return sizes if static is None else static.tolist()


def _merge(rows: tf.Tensor, count: Any, limit: Any, size: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Gives each distinct row one of `size` slots. Returns each row's slot, and each slot's row.

    A blank names a row that was gathered too, so that an optimizer touches no other.
    """

    def by_row() -> tuple[tf.Tensor, tf.Tensor]:
        # Only an empty table's rows can be out of range, and a negative segment is dropped.
        slots = tf.cast(tf.minimum(rows, tf.cast(limit, tf.int64) - 1), tf.int32)
        names = tf.math.unsorted_segment_max(rows, slots, size)
        return slots, tf.maximum(names, tf.reduce_min(rows))

    def by_position() -> tuple[tf.Tensor, tf.Tensor]:
        return _first_positions(rows, count, limit), rows[:size]

    return _choose(limit <= count, by_row, by_position)


def _first_positions(rows: tf.Tensor, count: Any, limit: Any) -> tf.Tensor:
    """For each of `rows`, where that row first occurs. The cost follows their number."""
    positions = tf.range(tf.size(rows))

    def by_table(keys: tf.Tensor, size: Any) -> tf.Tensor:
        firsts = tf.math.unsorted_segment_min(positions, keys, size)
        return raw_ops.tfops_gather(firsts, keys, mode="clip")

    def by_sorting() -> tf.Tensor:
        # Numbers the distinct rows from 0, so that a table of `count` entries will do.
        ordered, order = tf.math.top_k(rows, tf.size(rows))
        changes = tf.not_equal(ordered, tf.concat([ordered[:1], ordered[:-1]], 0))
        numbers = tf.cumsum(tf.cast(changes, tf.int32))
        return by_table(tf.math.unsorted_segment_sum(numbers, order, count), count)

    small = limit // _TABLE_ROWS_PER_INDEX <= count
    return _choose(small, lambda: by_table(rows, limit), by_sorting)


def _choose(condition: Any, if_true: Callable[[], Any], if_false: Callable[[], Any]) -> Any:
    """`tf.cond` would put both branches in the graph, even for a condition that is known."""
    if isinstance(condition, bool):
        return if_true() if condition else if_false()
    return tf.cond(condition, if_true, if_false)
