"""What the convolution layers add to Keras's. These mixins come first in a layer's bases."""

import inspect
from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from tfops.layers._backend import require_tensorflow
from tfops.ops._autograph import do_not_convert
from tfops.ops._conv_options import ConvOptions
from tfops.ops._dispatch import is_portable
from tfops.ops._shapes import sizes_of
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
        # Keras works it out for "valid" on the padded input, and raises its own errors.
        padded = [
            None if size is None else size + before + after
            for size, (before, after) in zip(self._spatial(input_shape), self.padding, strict=True)
        ]
        channels = input_shape[1 if self.data_format == "channels_first" else -1]
        padding, self.padding = self.padding, "valid"
        try:
            return super().compute_output_shape(self._shape(input_shape[0], padded, channels))
        finally:
            self.padding = padding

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
        # Overriding `convolution_op` is Keras's way to customise a convolution.
        if self.rank > 1 and type(self).convolution_op is not Standard.convolution_op:
            return super().call(inputs)
        return convolve(inputs, self.kernel, self._options(), self.bias, self.activation)


class Depthwise(Convolution):
    @do_not_convert
    def call(self, inputs: Any) -> tf.Tensor:
        return convolve_depthwise(inputs, self.kernel, self._options(), self.bias, self.activation)


class Separable(Convolution):
    @do_not_convert
    def call(self, inputs: Any) -> tf.Tensor:
        kernels = self.depthwise_kernel, self.pointwise_kernel
        return convolve_separable(inputs, *kernels, self._options(), self.bias, self.activation)


class Transposed(Convolution):
    """Also takes `groups`."""

    def __init__(self, *args: Any, groups: int = 1, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if not isinstance(groups, int) or groups < 1 or self.filters % groups:
            raise ValueError(
                f"groups must be a positive int that divides filters={self.filters}, got {groups!r}"
            )
        self.groups = groups

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"groups": self.groups}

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
        shape = self.compute_output_shape(tuple(sizes_of(inputs)))
        y = convolve_transposed(inputs, self.kernel, shape, options)
        if self.use_bias and is_portable() and self.data_format == "channels_first":
            # TFLite's converter takes a channels-first BiasAdd to have rank 4.
            y += tf.reshape(self.bias, [-1, *[1] * self.rank])
        elif self.use_bias:
            layout = "NC..." if self.data_format == "channels_first" else "N...C"
            y = tf.nn.bias_add(y, self.bias, layout)
        return y if self.activation is None else self.activation(y)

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
