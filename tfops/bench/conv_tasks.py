"""A convolution layer's three passes, as tfops, stock TensorFlow and PyTorch run them."""

import functools
from collections.abc import Callable
from typing import Any

import tensorflow as tf

import tfops
from tfops.bench.harness import Tasks, eager_and_traced
from tfops.bench.layer import PASSES, Layer


def _tensorflow_tasks(
    layer: Layer, filter_shape: list[int], *functions: Callable[..., Any], **options: Any
) -> Tasks:
    shapes = layer.input_shape, filter_shape, layer.output_shape
    x, w, dy = (tf.random.normal(shape, dtype=layer.dtype) for shape in shapes)
    forward, backprop_input, backprop_filter = (
        functools.partial(
            function,
            strides=layer.in_layout(1, *layer.strides, 1),
            dilations=layer.in_layout(1, *layer.dilations, 1),
            padding=layer.padding,
            data_format=layer.data_format,
            **options,
        )
        for function in functions
    )
    ways = (
        eager_and_traced(forward, x, w),
        eager_and_traced(lambda w, dy: backprop_input(shapes[0], w, dy), w, dy),
        eager_and_traced(lambda x, dy: backprop_filter(x, shapes[1], dy), x, dy),
    )
    return {name: way for name, way in zip(PASSES, ways, strict=True) if name in layer.passes}


def tfops_tasks(layer: Layer, algorithm: str = "auto") -> Tasks:
    functions = tfops.conv2d, tfops.conv2d_backprop_input, tfops.conv2d_backprop_filter
    return _tensorflow_tasks(layer, layer.filter_shape, *functions, algorithm=algorithm)


def stock_tasks(layer: Layer) -> Tasks:
    nn = tf.compat.v1.nn
    if layer.groups == 1 or layer.groups != layer.c:
        functions = nn.conv2d, nn.conv2d_backprop_input, nn.conv2d_backprop_filter
        return _tensorflow_tasks(layer, layer.filter_shape, *functions)
    if max(layer.dilations) > 1:
        return {}  # Stock's depthwise gradients run with a dilation, but give wrong results.
    return _tensorflow_tasks(
        layer,
        [*layer.filter, layer.c, layer.k // layer.c],
        nn.depthwise_conv2d_native,
        nn.depthwise_conv2d_native_backprop_input,
        nn.depthwise_conv2d_native_backprop_filter,
    )


def torch_tasks(layer: Layer) -> Tasks:
    import torch

    def channels_last(*nhwc: int) -> Any:
        return torch.randn(*nhwc).permute(0, 3, 1, 2)

    # PyTorch pads both ends alike. Where SAME does not, a stride of 1 gives one more row or column.
    padding, output_image = [], []
    for size, span, stride, outputs in zip(
        layer.image, layer.span, layer.strides, layer.output_image, strict=True
    ):
        padding.append(max(0, (outputs - 1) * stride + span - size + 1) // 2)
        output_image.append((size + 2 * padding[-1] - span) // stride + 1)
    x, dy = channels_last(*layer.input_shape), channels_last(layer.n, *output_image, layer.k)
    w = channels_last(layer.k, *layer.filter_shape[:3])
    geometry = layer.strides, padding, layer.dilations, False, [0, 0], layer.groups
    backward = functools.partial(torch.ops.aten.convolution_backward, dy, x, w, None, *geometry)
    ways = (
        lambda: torch.convolution(x, w, None, *geometry),
        lambda: backward([True, False, False]),
        lambda: backward([False, True, False]),
    )
    return {name: [way] for name, way in zip(PASSES, ways, strict=True) if name in layer.passes}
