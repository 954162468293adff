"""A Keras application as a PyTorch module with the same weights: a rival, and the way to ONNX.

It knows only the layers that the benchmarks' models have.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np
import torch
from keras import layers
from torch import nn
from torch.nn import functional

_Function = Callable[..., torch.Tensor]

_ACTIVATIONS: dict[str, _Function] = {
    "linear": lambda x: x,
    "relu": functional.relu,
    "sigmoid": torch.sigmoid,
    "silu": functional.silu,
    "gelu": functional.gelu,
    "hard_silu": functional.hardswish,
    "softmax": lambda x: x.softmax(1),
}


class TorchModel(nn.Module):
    """It takes channels-first images, which are fastest in channels-last memory."""

    def __init__(self, model: keras.Model) -> None:
        super().__init__()
        self.learners = nn.ModuleList()
        # Tensors go by the name of the layer, or the bare operation, that makes them.
        names = {id(_call(layer).output_tensors[0]): layer.name for layer in model.operations}
        self.first, *_ = names.values()
        self.calls = [
            (
                layer.name,
                self._convert(layer),
                [names[id(x)] for x in _call(layer).input_tensors],
            )
            for layer in model.operations[1:]
        ]
        self.last_readers = {source: name for name, _, sources in self.calls for source in sources}
        self.to(memory_format=torch.channels_last)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        alive = {self.first: x}
        for name, function, sources in self.calls:
            alive[name] = x = function(*(alive[source] for source in sources))
            for source in sources:
                if self.last_readers[source] == name:
                    del alive[source]
        return x

    def _convert(self, layer: Any) -> _Function:
        stages = self._stages(layer)
        if hasattr(layer, "activation"):
            stages.append(_ACTIVATIONS[layer.activation.__name__])
        return lambda *xs: functools.reduce(lambda x, stage: stage(x), stages[1:], stages[0](*xs))

    def _stages(self, layer: Any) -> list[_Function]:
        match layer:
            case keras.Sequential():
                return [self._convert(part) for part in layer.layers]
            case layers.Conv2D():
                return self._convolution(layer, layer.kernel, layer.bias)
            case layers.DepthwiseConv2D():
                return self._convolution(layer, layer.kernel, layer.bias, depthwise=True)
            case layers.SeparableConv2D():
                depthwise = self._convolution(layer, layer.depthwise_kernel, None, depthwise=True)
                mix = nn.Conv2d(*layer.pointwise_kernel.shape[2:], 1, bias=layer.use_bias)
                kernel = np.transpose(layer.pointwise_kernel, (3, 2, 0, 1))
                return [*depthwise, self._load(mix, weight=kernel, bias=layer.bias)]
            case layers.Dense():
                dense = nn.Linear(*layer.kernel.shape, bias=layer.use_bias)
                self._load(dense, weight=np.transpose(layer.kernel), bias=layer.bias)
                return [_along_channels(dense, layer)]
            case layers.LayerNormalization():
                layer_norm = nn.LayerNorm(layer.gamma.shape[0], layer.epsilon)
                return [
                    _along_channels(
                        self._load(layer_norm, weight=layer.gamma, bias=layer.beta), layer
                    )
                ]
            case _ if type(layer).__name__ == "LayerScale":  # ConvNeXt's own.
                gamma = nn.Parameter(torch.tensor(np.reshape(layer.gamma, (-1, 1, 1))))
                self.learners.append(nn.ParameterList([gamma]))
                return [lambda x: x * gamma]
            case layers.BatchNormalization():
                norm = nn.BatchNorm2d(layer.input.shape[-1], layer.epsilon, 1 - layer.momentum)
                statistics = {
                    "running_mean": layer.moving_mean,
                    "running_var": layer.moving_variance,
                }
                return [self._load(norm, weight=layer.gamma, bias=layer.beta, **statistics)]
        return _without_weights(layer)

    def _convolution(
        self, layer: Any, kernel: Any, bias: Any, depthwise: bool = False
    ) -> list[_Function]:
        if depthwise:
            kernel = np.reshape(kernel, (*kernel.shape[:2], 1, -1))
        *window, group_inputs, outputs = kernel.shape
        inputs = layer.input.shape[-1]
        both_sides, further = _padding(layer, window)
        convolve = nn.Conv2d(
            inputs,
            outputs,
            tuple(window),
            layer.strides,
            both_sides,
            groups=inputs // group_inputs,
            bias=bias is not None,
        )
        self._load(convolve, weight=np.transpose(kernel, (3, 2, 0, 1)), bias=bias)
        return [_pad((0, further[0]), (0, further[1])), convolve] if any(further) else [convolve]

    def _load(self, module: nn.Module, **weights: Any) -> nn.Module:
        arrays = {name: torch.tensor(np.array(w)) for name, w in weights.items() if w is not None}
        module.load_state_dict(arrays, strict=False)
        self.learners.append(module)
        return module


def _call(layer: Any) -> Any:
    """Its call in the model. A nested model's `input` and `output` are those of its own graph."""
    return layer._inbound_nodes[-1]


def _without_weights(layer: Any) -> list[_Function]:
    match layer:
        case layers.Activation() | layers.Dropout():  # No dropout spares the twin a little work.
            return [lambda x: x]
        case layers.ReLU():
            return [{None: functional.relu, 6: functional.relu6}[layer.max_value]]
        case layers.Add():
            return [operator.add]
        case _ if type(layer).__name__ == "CustomScaleLayer":  # InceptionResNetV2's own.
            return [lambda x, branch: x + branch * layer.scale]
        case layers.Multiply():
            return [operator.mul]
        case layers.Concatenate():
            return [lambda *xs: torch.cat(xs, 1)]
        case layers.ZeroPadding2D():
            return [_pad(*layer.padding)]
        case layers.Cropping2D():
            return [_pad(*(-np.array(layer.cropping)).tolist())]
        case _ if not isinstance(layer, layers.Layer):  # Such as x + y or x * (1 / 6).
            function = {"Add": operator.add, "Multiply": operator.mul}[type(layer).__name__]
            _, other = _call(layer).arguments.args
            return [
                function if isinstance(other, keras.KerasTensor) else lambda x: function(x, other)
            ]
        case layers.MaxPooling2D():
            both_sides, further = _padding(layer, layer.pool_size)
            return [
                nn.MaxPool2d(layer.pool_size, layer.strides, both_sides, ceil_mode=any(further))
            ]
        case layers.AveragePooling2D():
            both_sides, _ = _padding(layer, layer.pool_size)
            return [
                nn.AvgPool2d(layer.pool_size, layer.strides, both_sides, count_include_pad=False)
            ]
        case layers.GlobalAveragePooling2D():
            return [nn.AdaptiveAvgPool2d(1), *([] if layer.keepdims else [nn.Flatten()])]
        case layers.Reshape():  # Of pooled channels.
            return [lambda x: x.reshape(-1, *layer.target_shape[::-1])]
        case layers.Flatten():
            return [lambda x: x.permute(0, 2, 3, 1), nn.Flatten()]
        case layers.Rescaling():
            return [_scale(layer.scale, layer.offset)]
        case layers.Normalization():
            scale = 1 / np.sqrt(layer.variance)
            return [_scale(scale, -scale * np.array(layer.mean))]
    raise ValueError(f"the benchmark has no PyTorch twin of {type(layer).__name__}")


def _padding(layer: Any, window: Sequence[int]) -> tuple[Any, tuple[int, ...]]:
    """For each axis, what PyTorch can put on both sides, and what SAME adds at the end."""
    axes = zip(layer.input.shape[1:3], layer.output.shape[1:3], layer.strides, window, strict=True)
    totals = [max((outputs - 1) * stride + span - size, 0) for size, outputs, stride, span in axes]
    return tuple(total // 2 for total in totals), tuple(total % 2 for total in totals)


def _along_channels(module: nn.Module, layer: Any) -> _Function:
    """For a module that works on the last axis. In channels-last memory this copies nothing."""
    last = len(layer.input.shape) - 1  # The export to ONNX takes no negative axis.
    return module if last == 1 else lambda x: module(x.movedim(1, last)).movedim(last, 1)


def _pad(rows: Sequence[int], columns: Sequence[int]) -> _Function:
    return lambda x: functional.pad(x, (*columns, *rows))


def _scale(factor: Any, term: Any) -> _Function:
    factor, term = (
        torch.tensor(np.reshape(v, (-1, 1, 1)), dtype=torch.float32) for v in (factor, term)
    )
    return lambda x: x * factor + term
