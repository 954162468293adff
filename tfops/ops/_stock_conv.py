"""The three passes of convolution in stock ops.

Stock kernels refuse or miscompute many mixes of layout, groups, stride and dilation, above all in
their gradients, and TFLite has fewer still. So every problem is built from two ops that work
everywhere: the undilated, channels-last Conv2D of one group, and its depthwise twin.
"""

import math
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tfops.ops._conv_options import ConvOptions
from tfops.ops._converters import converting_to
from tfops.ops._shapes import Sizes, sizes_of
from tfops.ops._stock_movement import known_rank, nchw_to_nhwc, nhwc_to_nchw, transpose_of, widened

_ACTIVATIONS = {"none": tf.identity, "relu": tf.nn.relu, "relu6": tf.nn.relu6}


def forward(
    x: tf.Tensor,
    filters: tf.Tensor,
    biases: list[tf.Tensor],
    *attributes: Any,
    activation: str = "none",
    name: str | None = None,
) -> tf.Tensor:
    options = ConvOptions(*attributes)
    spans = _spans(filters, options)

    def convolve(x: tf.Tensor) -> tf.Tensor:
        # The op's own padding is what TFLite runs best.
        same = options.padding == "SAME" and options.rank < 3 and len(set(options.strides)) == 1
        same = same and 1 in (max(options.dilations), max(options.strides))
        if not same:
            x = _pad(x, _padding(_sizes(x)[1:-1], spans, options))
        padding = "SAME" if same else "VALID"
        y = _correlate(x, widened(filters), options.strides, options.dilations, padding)
        for bias in biases:
            y = tf.nn.bias_add(y, widened(bias))
        return _ACTIVATIONS[activation](y, name=name)

    return _channels_last(convolve, x, options)


def input_gradient(
    carrier: tf.Tensor,
    filters: tf.Tensor,
    dy: tf.Tensor,
    *attributes: Any,
    name: str | None = None,
) -> tf.Tensor:
    options = ConvOptions(*attributes)
    spans = _spans(filters, options)
    channels = carrier.shape[options.channel_axis]
    groups = _groups(channels, filters)
    sizes = _sizes(carrier)[-1 - options.rank :]
    sizes = sizes[1:] if options.data_format == "channels_first" else sizes[:-1]
    starts = [before for before, _ in _padding(sizes, spans, options)]

    def convolve(dy: tf.Tensor) -> tf.Tensor:
        if groups == 1 and (padding := _transposed_padding(dy, sizes, starts, spans, options)):
            # TFLite fuses what follows this op only if nothing is cropped in between.
            shape = [_sizes(dy)[0], *sizes, channels]
            strides = options.strides
            return tf.nn.conv2d_transpose(dy, widened(filters), shape, strides, padding, name=name)
        full = _spread(dy, widened(filters), groups, options)
        # Up to a stride's worth of the input's end is under no window.
        full = _pad(full, [(0, stride - 1) for stride in options.strides])
        window = (slice(start, start + size) for start, size in zip(starts, sizes, strict=True))
        return tf.identity(_keep_channels(full[(slice(None), *window)], channels), name)

    dx = _channels_last(convolve, dy, options)
    dx.set_shape(carrier.shape[1:])
    return dx


def filter_gradient(
    x: tf.Tensor, carrier: tf.Tensor, dy: tf.Tensor, *attributes: Any, name: str | None = None
) -> tf.Tensor:
    def convolve(filters: tf.Tensor) -> tf.Tensor:
        return forward(widened(x), filters, [], *attributes, name=name)

    return transpose_of(convolve, carrier, dy)


def epilogue_gradient(
    dy: tf.Tensor,
    y: tf.Tensor,
    spatial_rank: int,
    data_format: str = "channels_last",
    activation: str = "none",
) -> tuple[tf.Tensor, tf.Tensor]:
    if activation != "none":
        passed = (y > 0) & (y < 6) if activation == "relu6" else y > 0
        dy = tf.where(passed, dy, tf.zeros([], dy.dtype))
    rank = known_rank(dy)
    channel_axis = rank - 1 - spatial_rank * (data_format == "channels_first")
    sums = tf.reduce_sum(widened(dy), [axis for axis in range(rank) if axis != channel_axis])
    return dy, tf.cast(sums, dy.dtype)


def _sizes(x: tf.Tensor) -> Sizes:
    # TFLite lacks some arithmetic on int64.
    return [size if isinstance(size, int) else tf.cast(size, tf.int32) for size in sizes_of(x)]


def _spans(filters: tf.Tensor, options: ConvOptions) -> list[int]:
    if not filters.shape.is_fully_defined():
        raise ValueError(f"a portable export needs the filter's whole shape, got {filters.shape}")
    return [(k - 1) * d + 1 for k, d in zip(filters.shape[:-2], options.dilations, strict=True)]


def _groups(channels: int | None, filters: tf.Tensor) -> int:
    depth, outputs = filters.shape[-2:]
    if channels is None or channels % depth or outputs % (channels // depth):
        raise ValueError(
            f"a portable export needs a known number of channels that the filter {filters.shape} "
            f"divides into groups, got {channels}"
        )
    return channels // depth


def _padding(sizes: Sizes, spans: list[int], options: ConvOptions) -> list[tuple[Any, Any]]:
    if options.padding != "SAME":
        return options.padding_pairs or [(0, 0)] * options.rank
    pairs = []
    for size, span, stride in zip(sizes, spans, options.strides, strict=True):
        total = span - 1 - (0 if stride == 1 else (size - 1) % stride)
        total = max(total, 0) if isinstance(total, int) else tf.maximum(total, 0)
        pairs.append((total // 2, total - total // 2))
    return pairs


def _pad(x: tf.Tensor, pairs: list[tuple[Any, Any]]) -> tf.Tensor:
    if all(isinstance(size, int) and size == 0 for pair in pairs for size in pair):
        return x
    return _keep_channels(tf.pad(x, [(0, 0), *pairs, (0, 0)]), x.shape[-1])


def _keep_channels(x: tf.Tensor, channels: int) -> tf.Tensor:
    """TFLite needs the channels, which its shape inference loses when other sizes are tensors."""
    # tf2onnx does not need them, and merges such a reshape wrongly with the one before it.
    if x.shape[1:].is_fully_defined() or converting_to() == "onnx":
        x.set_shape([*x.shape[:-1], channels])
        return x
    return tf.reshape(x, [*_sizes(x)[:-1], channels])


def _channels_last(
    function: Callable[[tf.Tensor], tf.Tensor], x: tf.Tensor, options: ConvOptions
) -> tf.Tensor:
    """Gives `function` a channels-last tensor with one batch axis, in float32 or wider."""
    if x.shape.rank is None or x.shape.rank < options.rank + 2:
        raise ValueError(f"the input must have a known rank of {options.rank + 2} or more: {x}")
    if x.shape.rank > options.rank + 2:
        return _over_batch_axes(lambda x: _channels_last(function, x, options), x, options.rank + 1)
    if options.data_format == "channels_first":
        return tf.cast(nhwc_to_nchw(function(nchw_to_nhwc(widened(x)))), x.dtype)
    return tf.cast(function(widened(x)), x.dtype)


def _over_batch_axes(
    function: Callable[[tf.Tensor], tf.Tensor], x: tf.Tensor, kept: int
) -> tf.Tensor:
    """Merges all but the last `kept` axes around the call."""
    sizes = _sizes(x)
    y = function(tf.reshape(x, [math.prod(sizes[:-kept]), *sizes[-kept:]]))
    return tf.reshape(y, [*sizes[:-kept], *_sizes(y)[1:]])


def _correlate(
    x: tf.Tensor, filters: tf.Tensor, strides: list[int], dilations: list[int], padding: str
) -> tf.Tensor:
    """Takes "SAME" only for what one op of TFLite computes."""
    if len(strides) == 1:
        # The depthwise op wants equal strides, and a single row does not mind.
        rows = tf.expand_dims(x, 1), tf.expand_dims(filters, 0)
        return tf.squeeze(_correlate(*rows, strides * 2, [1, *dilations], padding), 1)
    if len(strides) == 3:
        return _correlate_planes(x, filters, strides, dilations)

    groups = _groups(x.shape[-1], filters)
    depthwise = groups > 1 and filters.shape[-2] == 1
    if max(dilations) > 1 or (depthwise and strides[0] != strides[1]):
        every = tf.nn.with_space_to_batch(
            x,
            dilations,
            padding,
            lambda phases, *_, **__: _correlate(
                _keep_channels(phases, x.shape[-1]), filters, [1, 1], [1, 1], "VALID"
            ),
            filters.shape,
        )
        # Even a slice that takes everything would keep TFLite from fusing what follows.
        taken = every if max(strides) == 1 else every[:, :: strides[0], :: strides[1]]
        return _keep_channels(taken, filters.shape[-1])
    if depthwise:
        filters = tf.reshape(filters, [*filters.shape[:2], groups, -1])
        return tf.nn.depthwise_conv2d(x, filters, [1, *strides, 1], padding)
    if groups == 1:
        return tf.nn.conv2d(x, filters, strides, padding)
    parts = zip(tf.split(x, groups, -1), tf.split(filters, groups, -1), strict=True)
    return tf.concat([tf.nn.conv2d(*part, strides, padding) for part in parts], -1)


def _correlate_planes(
    x: tf.Tensor, filters: tf.Tensor, strides: list[int], dilations: list[int]
) -> tf.Tensor:
    """A 3-D convolution as the sum of a 2-D one for each plane of the filter."""
    total = None
    for tap, plane in enumerate(tf.unstack(filters)):
        unread = (filters.shape[0] - 1 - tap) * dilations[0]
        term = _over_batch_axes(
            lambda x, plane=plane: _correlate(x, plane, strides[1:], dilations[1:], "VALID"),  # type: ignore[misc]
            x[:, tap * dilations[0] : -unread or None : strides[0]],
            kept=3,
        )
        total = term if total is None else total + term
    return total


def _transposed_padding(
    dy: tf.Tensor, sizes: Sizes, starts: list[Any], spans: list[int], options: ConvOptions
) -> str | None:
    """The padding with which the stock 2-D op gives an output of `sizes`, if there is one."""
    given = dy.shape[1:-1].as_list()
    known = all(isinstance(size, int) for size in (*given, *sizes))
    if options.rank != 2 or max(options.dilations) > 1 or not known:
        return None
    axes = list(zip(given, sizes, starts, spans, options.strides, strict=True))
    if all(start == 0 and size == (n - 1) * s + k for n, size, start, k, s in axes):
        return "VALID"
    same = all(start == (k - s) // 2 and size == n * s for n, size, start, k, s in axes)
    return "SAME" if same else None


def _spread(dy: tf.Tensor, filters: tf.Tensor, groups: int, options: ConvOptions) -> tf.Tensor:
    """The transposed convolution with nothing cropped."""
    *window, depth, _ = filters.shape
    spans = _spans(filters, options)
    if options.rank == 2 and groups == 1 and max(options.dilations) == 1:
        batch, *sizes, _ = _sizes(dy)
        sizes = [(n - 1) * s + k for n, s, k in zip(sizes, options.strides, spans, strict=True)]
        full = tf.nn.conv2d_transpose(dy, filters, [batch, *sizes, depth], options.strides, "VALID")
        return _keep_channels(full, depth)

    # Otherwise: zeros between the pixels, and the mirrored filter with its channel axes swapped.
    for axis, stride in enumerate(options.strides, 1):
        sizes = _sizes(dy)
        before, after = math.prod(sizes[: axis + 1]), math.prod(sizes[axis + 1 :])
        dy = tf.pad(tf.reshape(dy, [before, 1, after]), [(0, 0), (0, stride - 1), (0, 0)])
        dy = tf.reshape(dy, [*sizes[:axis], sizes[axis] * stride, *sizes[axis + 1 :]])
    mirrored = tf.reverse(tf.reshape(filters, [math.prod(window), depth, groups, -1]), [0])
    mirrored = tf.reshape(tf.transpose(mirrored, [0, 3, 2, 1]), [*window, -1, groups * depth])
    padded = _pad(dy, [(span - 1, span - 1) for span in spans])
    return _correlate(padded, mirrored, [1] * options.rank, options.dilations, "VALID")
