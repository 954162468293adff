"""What the convolution layers add to Keras's. These mixins come first in a layer's bases."""

import inspect
from collections.abc import Iterable, Sequence
from typing import Any

import keras
import tensorflow as tf

from tfops.layers._backend import require_tensorflow
from tfops.layers._older_keras import TAKES_OUTPUT_PADDING
from tfops.ops._autograph import do_not_convert
from tfops.ops._conv_options import ConvOptions
from tfops.ops._dispatch import is_portable
from tfops.ops._shapes import on_host, sizes_of
from tfops.ops.conv import convolve, convolve_depthwise, convolve_separable
from tfops.ops.conv_backprop import convolve_transposed

# Each size is an int, None or a scalar tensor.
Shape = tuple[Any, ...]


class Convolution(keras.layers.Layer):
    """Takes `algorithm`, explicit padding, and stride with dilation. Keras takes the rest."""

    padding: Any  # One of Keras's names, or a pair for each spatial axis.

    def __init__(self, *args: Any, algorithm: str = "auto", **kwargs: Any) -> None:
        require_tensorflow(f"layers.{type(self).__name__}")
        stock = inspect.signature(super().__init__).bind(*args, **kwargs)
        stock.apply_defaults()
        padding, dilation_rate = stock.arguments["padding"], stock.arguments["dilation_rate"]
        named = isinstance(padding, str)
        stock.arguments.update(padding=padding if named else "valid", dilation_rate=1)
        super().__init__(*stock.args, **stock.kwargs)

        checked = ConvOptions.parse(
            self.rank, self.strides, "VALID" if named else padding, None, dilation_rate, algorithm
        )
        self.algorithm = algorithm
        self.dilation_rate = tuple(checked.dilations)
        if not named:
            self.padding = tuple(checked.padding_pairs)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"algorithm": self.algorithm}

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        if isinstance(self.padding, str):
            return super().compute_output_shape(input_shape)
        axes = zip(
            self._spatial(input_shape), self.strides, self._spans(), self.padding, strict=True
        )
        spatial = [
            None if size is None else (size + before + after - span) // stride + 1
            for size, stride, span, (before, after) in axes
        ]
        if any(size is not None and size <= 0 for size in spatial):
            raise ValueError(
                f"{self.name}: the output's size would be zero or negative, since a filter that "
                f"spans {self._spans()} does not fit an input of shape {input_shape} with "
                f"padding={self.padding}"
            )
        return self._shape(input_shape[0], spatial, self._output_channels(input_shape))

    def _output_channels(self, input_shape: Shape) -> int | None:
        return self.filters

    def _spatial(self, shape: Sequence[Any]) -> Sequence[Any]:
        if len(shape) != self.rank + 2:
            raise ValueError(f"{self.name} takes inputs of rank {self.rank + 2}, got {shape}")
        return shape[2:] if self.data_format == "channels_first" else shape[1:-1]

    def _shape(self, batch: Any, spatial: list[Any], channels: Any) -> Shape:
        if self.data_format == "channels_first":
            return (batch, channels, *spatial)
        return (batch, *spatial, channels)

    def _spans(self) -> list[int]:
        """The filter's size along each axis, dilated."""
        return [(k - 1) * d + 1 for k, d in zip(self.kernel_size, self.dilation_rate, strict=True)]

    def _options(self, padding: Any = None) -> ConvOptions:
        padding = padding or self.padding
        if padding == "causal":
            padding = [(self._spans()[0] - 1, 0)]
        named = isinstance(padding, str)
        return ConvOptions(
            list(self.strides),
            padding.upper() if named else "EXPLICIT",
            [] if named else [size for pair in padding for size in pair],
            list(self.dilation_rate),
            self.data_format,
            self.algorithm,
        )


class Standard(Convolution):
    """Convolution across channels, whole or in groups."""

    def convolution_op(self, inputs: Any, kernel: Any) -> tf.Tensor:
        return convolve(inputs, kernel, self._options(), None, None)

    @do_not_convert
    def call(self, inputs: Any) -> tf.Tensor:
        # Replacing `convolution_op`, in a subclass or on an instance, is Keras's way to customise a
        # convolution. Its Conv1D never calls that method.
        replaced = getattr(self.convolution_op, "__func__", None) is not Standard.convolution_op
        if replaced and self.rank > 1:
            return super().call(inputs)
        return convolve(inputs, self.kernel, self._options(), self.bias, self.activation)


class Depthwise(Convolution):
    @do_not_convert
    def call(self, inputs: Any) -> tf.Tensor:
        return convolve_depthwise(inputs, self.kernel, self._options(), self.bias, self.activation)

    def _output_channels(self, input_shape: Shape) -> int | None:
        channels = input_shape[1 if self.data_format == "channels_first" else -1]
        return None if channels is None else channels * self.depth_multiplier


class Separable(Convolution):
    @do_not_convert
    def call(self, inputs: Any) -> tf.Tensor:
        kernels = self.depthwise_kernel, self.pointwise_kernel
        return convolve_separable(inputs, *kernels, self._options(), self.bias, self.activation)


class Transposed(Convolution):
    """Also takes `groups`, and `output_padding`, which Keras before 3.15 refuses or forgets."""

    def __init__(self, *args: Any, groups: int = 1, **kwargs: Any) -> None:
        if len(args) > 4:
            output_padding = args[4]
            args = (*args[:4], *([None] if TAKES_OUTPUT_PADDING else []), *args[5:])
        else:
            output_padding = kwargs.pop("output_padding", None)
        super().__init__(*args, **kwargs)
        self.output_padding = self._checked_output_padding(output_padding)
        if not isinstance(groups, int) or groups < 1 or self.filters % groups:
            raise ValueError(
                f"groups must be a positive int that divides filters={self.filters}, got {groups!r}"
            )
        self.groups = groups

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"groups": self.groups, "output_padding": self.output_padding}

    def add_weight(self, *args: Any, **kwargs: Any) -> keras.Variable:
        # Keras's `build` asks for the kernel of a single group.
        if kwargs.get("name") == "kernel" and self.groups > 1:
            *size, filters, channels = kwargs["shape"]
            if channels % self.groups:
                raise ValueError(
                    f"groups={self.groups} does not divide the input's {channels} channels"
                )
            kwargs["shape"] = (*size, filters // self.groups, channels)
        return super().add_weight(*args, **kwargs)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        axes = zip(
            self._spatial(input_shape), self.strides, self._spans(), self._borders(), strict=True
        )
        spatial = [
            None if size is None else (size - 1) * stride + span - before - after + appended
            for size, stride, span, (before, after, appended) in axes
        ]
        if any(isinstance(size, int) and size < 0 for size in spatial):
            raise ValueError(
                f"{self.name}: padding={self.padding} crops more than the whole output for an "
                f"input of shape {input_shape}"
            )
        return self._shape(input_shape[0], spatial, self.filters)

    @do_not_convert
    def call(self, inputs: Any) -> tf.Tensor:
        options = self._options([(before, after) for before, after, _ in self._borders()])
        sizes = tuple(sizes_of(inputs))
        with on_host():
            shape = self.compute_output_shape(sizes)
        y = convolve_transposed(inputs, self.kernel, shape, options)
        if self.use_bias and is_portable() and self.data_format == "channels_first":
            # TFLite's converter takes a channels-first BiasAdd to have rank 4.
            y += tf.reshape(self.bias, [-1, *[1] * self.rank])
        elif self.use_bias:
            layout = "NC..." if self.data_format == "channels_first" else "N...C"
            y = tf.nn.bias_add(y, self.bias, layout)
        return y if self.activation is None else self.activation(y)

    def _checked_output_padding(self, value: Any) -> tuple[int, ...] | None:
        if value is None:
            return None
        sizes = tuple(value) if isinstance(value, Iterable) else (value,) * self.rank
        fits = (size in range(stride) for size, stride in zip(sizes, self.strides, strict=True))
        if len(sizes) != self.rank or not all(fits):
            raise ValueError(
                f"output_padding must be an int or {self.rank} ints, each at least 0 and strictly "
                f"less than strides={self.strides}, got {value!r}"
            )
        return tuple(map(int, sizes))

    def _borders(self) -> list[tuple[int, int, int]]:
        """For each axis, what is cropped before and after the full result, and what is appended."""
        borders = []
        for axis, (span, stride) in enumerate(zip(self._spans(), self.strides, strict=True)):
            appended = None if self.output_padding is None else self.output_padding[axis]
            if not isinstance(self.padding, str):
                before, after = self.padding[axis]
                borders.append((before, after, appended or 0))
            elif self.padding == "valid":
                borders.append((0, 0, max(stride - span, 0) if appended is None else appended))
            else:
                excess = span - (stride if appended is None else span % 2 + appended)
                crop = max(excess, 0)
                borders.append((crop // 2, crop - crop // 2, crop - excess))
        return borders
