"""Transposed convolution and the explicit gradients, with the arguments of `tf.nn`."""

from typing import Any

import tensorflow as tf

from tfops.ops import _conv_passes
from tfops.ops._autograph import do_not_convert
from tfops.ops._conv_options import ConvOptions
from tfops.ops._operands import as_tensors
from tfops.ops._shapes import (
    Sizes,
    checked_sizes,
    on_host,
    parse_sizes,
    read_sizes,
    shape_carrier,
    size_of,
    sizes_of,
)


@do_not_convert
def conv2d_transpose(
    input: Any,
    filters: Any,
    output_shape: Any,
    strides: Any,
    padding: Any = "SAME",
    data_format: str | None = "NHWC",
    dilations: Any = None,
    name: str | None = None,
    *,
    algorithm: str = "auto",
) -> tf.Tensor:
    """The transpose of `conv2d`: its gradient with respect to its input.

    Args:
        input: A tensor of the shape that `conv2d` gives for an input of `output_shape`.
        filters: `[height, width, output channels / groups, input channels]`.
        output_shape: The result's shape, as a list or a tensor; or its spatial sizes alone, if
            there is one group. A batch size of -1 stands for the input's.
        strides, padding, data_format, dilations, name, algorithm: As in `conv2d`.

    Example:
        >>> conv2d_transpose(tf.ones([8, 4, 4, 6]), tf.ones([3, 3, 5, 6]), [8, 8, 8, 5], 2).shape
        TensorShape([8, 8, 8, 5])
    """
    options = ConvOptions.parse(2, strides, padding, data_format, dilations, algorithm)
    return convolve_transposed(input, filters, output_shape, options, name)


@do_not_convert
def conv1d_transpose(
    input: Any,
    filters: Any,
    output_shape: Any,
    strides: Any,
    padding: Any = "SAME",
    data_format: str | None = "NWC",
    dilations: Any = None,
    name: str | None = None,
    *,
    algorithm: str = "auto",
) -> tf.Tensor:
    """As `conv2d_transpose`, with one spatial axis."""
    options = ConvOptions.parse(1, strides, padding, data_format, dilations, algorithm)
    return convolve_transposed(input, filters, output_shape, options, name)


@do_not_convert
def conv3d_transpose(
    input: Any,
    filters: Any,
    output_shape: Any,
    strides: Any,
    padding: Any = "SAME",
    data_format: str | None = "NDHWC",
    dilations: Any = None,
    name: str | None = None,
    *,
    algorithm: str = "auto",
) -> tf.Tensor:
    """As `conv2d_transpose`, with three spatial axes."""
    options = ConvOptions.parse(3, strides, padding, data_format, dilations, algorithm)
    return convolve_transposed(input, filters, output_shape, options, name)


@do_not_convert
def conv2d_backprop_input(
    input_sizes: Any,
    filter: Any = None,
    out_backprop: Any = None,
    strides: Any = None,
    padding: Any = None,
    use_cudnn_on_gpu: bool = True,
    data_format: str | None = "NHWC",
    dilations: Any = (1, 1, 1, 1),
    name: str | None = None,
    filters: Any = None,
    *,
    algorithm: str = "auto",
) -> tf.Tensor:
    """The gradient of `conv2d` with respect to its input, whose shape is `input_sizes`.

    As in `tf.compat.v1.nn`, `filters` is another name for `filter`. `use_cudnn_on_gpu` is ignored.
    """
    if (filter is None) == (filters is None) or out_backprop is None:
        raise ValueError("give out_backprop, and exactly one of filter and filters")
    options = ConvOptions.parse(2, strides, padding, data_format, dilations, algorithm)
    filters = filter if filters is None else filters
    return convolve_transposed(out_backprop, filters, input_sizes, options, name, "input_sizes")


@do_not_convert
def conv2d_backprop_filter(
    input: Any,
    filter_sizes: Any,
    out_backprop: Any,
    strides: Any,
    padding: Any,
    use_cudnn_on_gpu: bool = True,
    data_format: str | None = "NHWC",
    dilations: Any = (1, 1, 1, 1),
    name: str | None = None,
    *,
    algorithm: str = "auto",
) -> tf.Tensor:
    """The gradient of `conv2d` with respect to its filter, whose shape is `filter_sizes`.

    `use_cudnn_on_gpu` is ignored.
    """
    options = ConvOptions.parse(2, strides, padding, data_format, dilations, algorithm)
    x, dy = as_tensors(input=input, out_backprop=out_backprop)
    carrier = shape_carrier(read_sizes("filter_sizes", filter_sizes), x.dtype)
    return _conv_passes.filter_gradient(x, carrier, dy, options, name)


def convolve_transposed(
    dy: Any,
    filters: Any,
    shape: Any,
    options: ConvOptions,
    name: str | None = None,
    shape_name: str = "output_shape",
) -> tf.Tensor:
    """A transposed convolution of any rank."""
    dy, filters = as_tensors(input=dy, filters=filters)
    sizes = parse_sizes(shape_name, shape)
    if not isinstance(sizes, list):
        with on_host():
            given, others = sizes[:1], sizes[1:]
        batch = _batch_size(given, dy)
        with on_host():
            sizes = tf.concat([batch, others], 0)
    elif len(sizes) >= options.rank + 2:
        sizes = [_batch_size(sizes[0], dy), *sizes[1:]]
    elif len(sizes) == options.rank:
        sizes = _with_batch_and_channels(sizes, dy, filters, options)
    else:
        raise ValueError(
            f"{shape_name} must have {options.rank} or {options.rank + 2} entries, got {sizes}"
        )
    carrier = shape_carrier(checked_sizes(shape_name, sizes), dy.dtype)
    return _conv_passes.input_gradient(carrier, filters, dy, options, name)


def _batch_size(given: Any, dy: tf.Tensor) -> Any:
    """Takes -1 for the batch size of `dy`, as stock TensorFlow does with oneDNN."""
    if isinstance(given, int) and given != -1:
        return given
    # A scalar has no batch size, and the op will refuse it.
    actual = 0 if dy.shape.rank == 0 else size_of(dy, 0)
    if isinstance(given, int):
        return actual
    # Not tf.where, through which XLA cannot bound a batch size that depends on data.
    with on_host():
        return tf.maximum(given, -given * actual)


def _with_batch_and_channels(
    spatial: Sizes, dy: tf.Tensor, filters: tf.Tensor, options: ConvOptions
) -> Sizes:
    rank = options.rank + 2
    if filters.shape.rank not in (None, rank):
        raise ValueError(f"the filter must have rank {rank}, got {filters.shape}")
    dy, filters = (
        tf.ensure_shape(x, [None] * rank) if x.shape.rank is None else x for x in (dy, filters)
    )
    batch, channels = sizes_of(dy)[: 1 - rank], sizes_of(filters)[-2]
    if options.data_format == "channels_first":
        return [*batch, channels, *spatial]
    return [*batch, *spatial, channels]
