"""Gather, its dense gradient, and the gradients of both."""

import operator
from collections.abc import Callable
from typing import Any

import tensorflow as tf
from tensorflow.python.eager import forwardprop

from tfops.ops import gather_variables as variables
from tfops.ops._attributes import attribute_reader
from tfops.ops._dispatch import raw_ops
from tfops.ops._shapes import on_host, read_sizes, shape_carrier
from tfops.ops.gather_slices import gradient_slices

_MODES = ("raise", "negative", "clip", "zero")
_COMPOSITES = (
    tf.RaggedTensor,
    tf.compat.v1.ragged.RaggedTensorValue,
    tf.experimental.ExtensionType,
)


def gather(
    params: Any,
    indices: Any,
    validate_indices: Any = None,
    axis: Any = None,
    batch_dims: int = 0,
    name: str | None = None,
    *,
    mode: str = "raise",
) -> Any:
    """Takes the slices of `params` that `indices` names along `axis`, as `tf.gather` does.

    Args:
        params: A tensor or variable of strings or of any dtype of fixed size. A variable is read in
            place. If `params` or `indices` is ragged, `tf.gather` does the work.
        indices: An int16, int32 or int64 tensor of any rank.
        validate_indices: Ignored, as in `tf.gather`.
        axis: An integer or a scalar tensor. It defaults to `batch_dims`.
        batch_dims: How many leading axes `params` and `indices` share.
        name: A name for the operation.
        mode: What an index outside `[0, n)` does. `"raise"` makes it an error, `"negative"` counts
            from the end and makes it an error outside `[-n, n)`, `"clip"` takes the nearest end,
            and `"zero"` reads zeros or empty strings.

    Returns:
        A tensor of shape `params.shape[:axis] + indices.shape[batch_dims:] +
        params.shape[axis + 1:]`. Its gradient is a `tf.IndexedSlices` on axis 0, and otherwise
        dense.

    Example:
        >>> gather([10, 20, 30], [2, 5, -1], mode="zero").numpy().tolist()
        [30, 0, 0]
    """
    check_mode(mode)
    if isinstance(params, _COMPOSITES) or isinstance(indices, _COMPOSITES):
        if mode != "raise":
            raise ValueError(f"ragged and extension-type inputs need mode='raise', got {mode!r}")
        return tf.gather(params, indices, axis=axis, batch_dims=batch_dims, name=name)

    table = variables.unwrap(params)
    batch_dims = 0 if batch_dims is None else batch_dims
    attributes = _static_attributes(axis, batch_dims, mode)
    if attributes is None:
        folded, output_shape, attributes = _fold(tf.shape(table), indices, axis, batch_dims, mode)
        rows = raw_ops.tfops_gather(tf.reshape(table, folded), indices, **attributes)
        rows = tf.reshape(rows, output_shape, name=name)
    elif variables.can_read_in_place(table):
        handle = variables.watched_handle(table)
        rows = raw_ops.tfops_resource_gather(handle, indices, table.dtype, **attributes, name=name)
    else:
        rows = raw_ops.tfops_gather(table, indices, **attributes, name=name)
    return variables.autocast(params, rows)


def gather_backprop(
    params_shape: Any,
    indices: Any,
    grad: Any,
    axis: Any = None,
    batch_dims: int = 0,
    *,
    mode: str = "raise",
    name: str | None = None,
) -> tf.Tensor:
    """Computes the dense gradient of `gather`: adds each slice of `grad` where it was taken from.

    Duplicates are summed in the order of `indices`, so the bits are the same for any number of
    threads. Half types are summed in float32 and rounded once.

    Args:
        params_shape: The shape of the gather's `params`, as a sequence or an integer vector.
        indices: As in `gather`.
        grad: A floating-point or complex tensor with the shape of the gather's output.
        axis: As in `gather`.
        batch_dims: As in `gather`.
        mode: As in `gather`. `"zero"` drops the slices of indices that are out of range.
        name: A name for the operation.

    Returns:
        A tensor of shape `params_shape`, with the dtype of `grad`.

    Example:
        >>> gather_backprop([3], [2, 0, 2], [1.0, 2.0, 4.0]).numpy().tolist()
        [2.0, 0.0, 5.0]
    """
    check_mode(mode)
    grad = tf.convert_to_tensor(grad)
    carrier = shape_carrier(read_sizes("params_shape", params_shape), grad.dtype)
    attributes = _static_attributes(axis, batch_dims, mode)
    if attributes is not None:
        return raw_ops.tfops_gather_grad(carrier, indices, grad, **attributes, name=name)

    shape = tf.shape(carrier)[1:]
    folded, output_shape, attributes = _fold(shape, indices, axis, batch_dims, mode)
    message = "grad must have the shape of the gather's output"
    with tf.control_dependencies(
        [tf.debugging.assert_equal(tf.shape(grad), output_shape, message)]
    ):
        middle = tf.shape(indices)[attributes["batch_dims"] :]
        grad = tf.reshape(grad, tf.concat([folded[:-2], middle, folded[-1:]], 0))
    result = raw_ops.tfops_gather_grad(
        shape_carrier(folded, grad.dtype), indices, grad, **attributes
    )
    return tf.ensure_shape(tf.reshape(result, shape), carrier.shape[1:], name=name)


def check_mode(mode: str) -> None:
    if mode not in _MODES:
        raise ValueError(f"mode must be 'raise', 'negative', 'clip' or 'zero', got {mode!r}")


def _static_attributes(axis: Any, batch_dims: int, mode: str) -> dict[str, Any] | None:
    """Returns the ops' attributes, or None if the axis will be known only when the graph runs."""
    if axis is None:
        axis = batch_dims
    elif tf.is_tensor(axis):
        axis = tf.get_static_value(tf.convert_to_tensor(axis))
        if axis is None:
            return None
    return {
        "axis": _int64("axis", axis),
        "batch_dims": _int64("batch_dims", batch_dims),
        "mode": mode,
    }


def _int64(name: str, value: Any) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be one integer, got {value!r}") from None
    if not -(2**63) <= number < 2**63:
        raise ValueError(f"{name} must fit in 64 bits, got {number}")
    return number


def _fold(
    params_shape: tf.Tensor, indices: Any, axis: tf.Tensor, batch_dims: int, mode: str
) -> tuple[tf.Tensor, tf.Tensor, dict[str, Any]]:
    """Fixes a run-time axis in place, by merging the axes before it and those after it.

    Returns:
        The shape `[*batch, outer, n, inner]` for params, the shape of the output before that
        merging, and the ops' attributes.
    """
    indices = tf.convert_to_tensor(indices)
    if batch_dims < 0:
        if indices.shape.rank is None or batch_dims < -indices.shape.rank:
            raise ValueError(
                f"with a run-time axis, batch_dims {batch_dims} needs indices of known rank "
                f"{-batch_dims} or more, got shape {indices.shape}"
            )
        batch_dims += indices.shape.rank

    axis = tf.ensure_shape(tf.convert_to_tensor(axis), [])
    if not axis.dtype.is_integer:
        raise TypeError(f"axis must be one integer, got a tensor of {axis.dtype.name}")
    with on_host():
        given, rank = axis, tf.size(params_shape, tf.int64)
        axis = tf.cast(given, tf.int64)
        axis = tf.where(axis < 0, axis + rank, axis)
        message = "axis must name an axis of params after the batch axes, got"
        valid = tf.debugging.Assert(
            (batch_dims <= axis) & (axis < rank), [message, given, "for", params_shape]
        )
    with on_host(), tf.control_dependencies([valid]):
        before, after = params_shape[:axis], params_shape[axis + 1 :]
        merged = [tf.reduce_prod(before[batch_dims:]), params_shape[axis], tf.reduce_prod(after)]
    output_shape = tf.concat([before, tf.shape(indices)[batch_dims:], after], 0)
    # Shape inference cannot see that the two slices together have a fixed length.
    if params_shape.shape[0] and indices.shape.rank is not None:
        output_rank = params_shape.shape[0] - 1 + indices.shape[batch_dims:].rank
        output_shape = tf.ensure_shape(output_shape, [output_rank])
    return (
        tf.concat([before[:batch_dims], merged], 0),
        output_shape,
        {"axis": batch_dims + 1, "batch_dims": batch_dims, "mode": mode},
    )


def _attributes_of(get_attr: Callable[[str], Any]) -> dict[str, Any]:
    return {
        "axis": get_attr("axis"),
        "batch_dims": get_attr("batch_dims"),
        "mode": tf.compat.as_str(get_attr("mode")),
    }


def _params_gradient(op: tf.Operation, params_shape: tf.Tensor, grad: Any) -> Any:
    attributes = _attributes_of(attribute_reader(op))
    rank = params_shape.shape[0]
    if attributes["axis"] == 0 or -attributes["axis"] == rank:
        return gradient_slices(params_shape, op.inputs[1], grad, attributes["mode"])
    return gather_backprop(params_shape, op.inputs[1], grad, **attributes)


@tf.RegisterGradient("Tfops>Gather")
def _gather_gradient(op: tf.Operation, grad: Any) -> list[Any]:
    gradient = _params_gradient(op, tf.shape(op.inputs[0]), grad)
    if isinstance(gradient, tf.Tensor):
        gradient.set_shape(op.inputs[0].shape)
    return [gradient, None]


@tf.RegisterGradient("Tfops>ResourceGather")
def _resource_gather_gradient(op: tf.Operation, grad: Any) -> list[Any]:
    return [_params_gradient(op, variables.shape_behind(op.inputs[0]), grad), None]


@tf.RegisterGradient("Tfops>GatherGrad")
def _gather_grad_gradient(op: tf.Operation, grad: Any) -> list[Any]:
    return [
        None,
        None,
        gather(tf.convert_to_tensor(grad), op.inputs[1], **_attributes_of(op.get_attr)),
    ]


def _gather_tangent(attrs: Any, inputs: Any, _outputs: Any, tangents: Any) -> list[tf.Tensor]:
    named = dict(zip(attrs[::2], attrs[1::2], strict=True))
    return [gather(tangents[0], inputs[1], **_attributes_of(named.get))]


# Forward mode transposes an op's gradient unless told otherwise, and cannot do so with slices.
forwardprop._SPECIAL_CASES["Tfops>Gather"] = _gather_tangent
forwardprop._SPECIAL_CASES["Tfops>ResourceGather"] = _gather_tangent
