"""Convolution, with the arguments of `tf.nn`."""

from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from tfops.ops import _conv_passes
from tfops.ops._autograph import do_not_convert
from tfops.ops._conv_options import ConvOptions
from tfops.ops._operands import as_tensors
from tfops.ops._shapes import on_host, product, reshape, size_of, sizes_of

Activation = str | Callable[[tf.Tensor], tf.Tensor] | None

# By identity, since a caller's activation need not be hashable.
_FUSED = {
    id(keras.activations.linear): "none",
    id(keras.activations.relu): "relu",
    id(keras.activations.relu6): "relu6",
    id(tf.nn.relu): "relu",
    id(tf.nn.relu6): "relu6",
}


@do_not_convert
def conv2d(
    input: Any,
    filters: Any,
    strides: Any,
    padding: Any,
    data_format: str | None = "NHWC",
    dilations: Any = None,
    name: str | None = None,
    *,
    bias: Any = None,
    activation: Activation = None,
    algorithm: str = "auto",
) -> tf.Tensor:
    """Computes `activation(tf.nn.conv2d(input, filters, ...) + bias)`.

    Args:
        input: `[*batch, height, width, channels]`, or `[*batch, channels, height, width]` if
            `data_format` is `"NCHW"`; float16, bfloat16, float32 or float64.
        filters: `[height, width, channels / groups, outputs]`. The groups follow from the shapes.
        strides: An int, or a list of 1, 2 or 4 ints.
        padding: `"SAME"`, `"VALID"`, an int, an int or a pair `[before, after]` for each spatial
            axis, or four pairs in the order of `data_format`.
        data_format: `"NHWC"` or `"NCHW"`.
        dilations: As `strides`, with which it may be combined.
        name: A name for the operation.
        bias: `[outputs]`, added in the same pass.
        activation: Any Keras activation. `"relu"` and `"relu6"` run in the same pass.
        algorithm: For this pass and its gradients: `"auto"`, `"direct"` (auto without Winograd,
            which spreads a NaN over its tile), `"gemm"`, `"winograd"`, `"depthwise"` or `"naive"`.

    Returns:
        A tensor of the input's dtype and format. Each spatial size is
        `(padded input - dilated filter) // stride + 1`.

    Example:
        >>> conv2d(tf.ones([8, 32, 32, 3]), tf.ones([3, 3, 3, 16]), 2, 1, activation="relu").shape
        TensorShape([8, 16, 16, 16])
    """
    options = ConvOptions.parse(2, strides, padding, data_format, dilations, algorithm)
    return convolve(input, filters, options, bias, activation, name)


@do_not_convert
def conv1d(
    input: Any,
    filters: Any,
    stride: Any,
    padding: Any,
    data_format: str | None = "NWC",
    dilations: Any = None,
    name: str | None = None,
    *,
    bias: Any = None,
    activation: Activation = None,
    algorithm: str = "auto",
) -> tf.Tensor:
    """As `conv2d`, with one spatial axis. `data_format` is `"NWC"` or `"NCW"`.

    Example:
        >>> conv1d(tf.ones([8, 100, 4]), tf.ones([5, 4, 16]), 1, "VALID").shape
        TensorShape([8, 96, 16])
    """
    options = ConvOptions.parse(1, stride, padding, data_format, dilations, algorithm)
    return convolve(input, filters, options, bias, activation, name)


@do_not_convert
def conv3d(
    input: Any,
    filters: Any,
    strides: Any,
    padding: Any,
    data_format: str | None = "NDHWC",
    dilations: Any = None,
    name: str | None = None,
    *,
    bias: Any = None,
    activation: Activation = None,
    algorithm: str = "auto",
) -> tf.Tensor:
    """As `conv2d`, with three spatial axes. `data_format` is `"NDHWC"` or `"NCDHW"`.

    Example:
        >>> conv3d(tf.ones([2, 8, 8, 8, 4]), tf.ones([3, 3, 3, 4, 16]), 2, "SAME").shape
        TensorShape([2, 4, 4, 4, 16])
    """
    options = ConvOptions.parse(3, strides, padding, data_format, dilations, algorithm)
    return convolve(input, filters, options, bias, activation, name)


@do_not_convert
def depthwise_conv2d(
    input: Any,
    filter: Any,
    strides: Any,
    padding: Any,
    data_format: str | None = None,
    dilations: Any = None,
    name: str | None = None,
    *,
    bias: Any = None,
    activation: Activation = None,
    algorithm: str = "auto",
) -> tf.Tensor:
    """As `conv2d`, with each channel in a group of its own.

    `filter` is `[height, width, channels, multiplier]`, and the output has `channels * multiplier`
    channels.

    Example:
        >>> depthwise_conv2d(tf.ones([8, 9, 9, 4]), tf.ones([3, 3, 4, 2]), 1, "SAME").shape
        TensorShape([8, 9, 9, 8])
    """
    options = ConvOptions.parse(2, strides, padding, data_format, dilations, algorithm)
    return convolve_depthwise(input, filter, options, bias, activation, name)


@do_not_convert
def separable_conv2d(
    input: Any,
    depthwise_filter: Any,
    pointwise_filter: Any,
    strides: Any,
    padding: Any,
    data_format: str | None = None,
    dilations: Any = None,
    name: str | None = None,
    *,
    bias: Any = None,
    activation: Activation = None,
    algorithm: str = "auto",
) -> tf.Tensor:
    """`depthwise_conv2d`, then a 1 x 1 `conv2d` with the bias and the activation.

    `pointwise_filter` is `[1, 1, channels * multiplier, outputs]`. The algorithms `"winograd"` and
    `"depthwise"` apply to the first step only.

    Example:
        >>> filters = tf.ones([3, 3, 4, 2]), tf.ones([1, 1, 8, 5])
        >>> separable_conv2d(tf.ones([8, 9, 9, 4]), *filters, 1, "VALID").shape
        TensorShape([8, 7, 7, 5])
    """
    options = ConvOptions.parse(2, strides, padding, data_format, dilations, algorithm)
    return convolve_separable(
        input, depthwise_filter, pointwise_filter, options, bias, activation, name
    )


def convolve(
    x: Any,
    filters: Any,
    options: ConvOptions,
    bias: Any,
    activation: Activation,
    name: str | None = None,
) -> tf.Tensor:
    """A convolution of any rank."""
    if bias is None:
        x, filters = as_tensors(input=x, filters=filters)
    else:
        x, filters, bias = as_tensors(input=x, filters=filters, bias=bias)
    if activation is None:
        return _conv_passes.forward(x, filters, options, bias, name=name)
    function = keras.activations.get(activation)
    fused = _FUSED.get(id(function))
    y = _conv_passes.forward(x, filters, options, bias, fused or "none", name)
    return y if fused else function(y)


def convolve_depthwise(
    x: Any,
    filters: Any,
    options: ConvOptions,
    bias: Any,
    activation: Activation,
    name: str | None = None,
) -> tf.Tensor:
    """A depthwise convolution of any rank."""
    x, filters = as_tensors(input=x, filter=filters)
    rank = options.rank + 2
    if filters.shape.rank not in (None, rank) or (x.shape.rank is not None and x.shape.rank < rank):
        raise ValueError(
            f"input and filter must have rank {rank}, got {x.shape} and {filters.shape}"
        )
    if filters.shape.rank is None:
        filters = tf.ensure_shape(filters, [None] * rank)
    *window, channels, multiplier = sizes_of(filters)

    # Reshaped, the filter would fit other numbers of channels too, so the op cannot check this.
    came = size_of(x, options.channel_axis)
    static = isinstance(came, int) and isinstance(channels, int)
    if not static or came != channels:
        mismatch = "the last filter axis but one must match the input channels"
        mismatch += f" (input {x.shape} {options.data_format}, filter {filters.shape})"
        if static:
            raise ValueError(mismatch)
        with on_host():
            matches = tf.debugging.assert_equal(
                tf.cast(came, tf.int64), tf.cast(channels, tf.int64), mismatch
            )
        with tf.control_dependencies([matches]):
            x = tf.identity(x)

    depth = 0 if isinstance(channels, int) and channels == 0 else 1
    grouped = reshape(filters, [*window, depth, product(channels, multiplier)])
    return convolve(x, grouped, options, bias, activation, name)


def convolve_separable(
    x: Any,
    depthwise: Any,
    pointwise: Any,
    options: ConvOptions,
    bias: Any,
    activation: Activation,
    name: str | None = None,
) -> tf.Tensor:
    """A separable convolution of any rank."""
    x, depthwise, pointwise = as_tensors(
        input=x, depthwise_filter=depthwise, pointwise_filter=pointwise
    )
    ones = [1] * options.rank
    if not pointwise.shape.is_compatible_with([*ones, None, None]):
        raise ValueError(
            f"pointwise_filter must have shape {[*ones, '?', '?']}, got {pointwise.shape}"
        )
    algorithm = options.algorithm if options.algorithm in ("naive", "gemm") else "auto"
    second = ConvOptions(ones, "VALID", [], ones, options.data_format, algorithm)
    return convolve(
        convolve_depthwise(x, depthwise, options, None, None),
        pointwise,
        second,
        bias,
        activation,
        name,
    )
