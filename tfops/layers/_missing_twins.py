"""The layers that Keras would have, to stand where a stock twin does in the bases of ours.

Keras's private base classes hold the weights and the config for any rank. They take the leading
arguments in another order than its 2-D layers do, and the rest in the same.
"""

from typing import Any

from keras.src.layers.convolutional.base_depthwise_conv import BaseDepthwiseConv
from keras.src.layers.convolutional.base_separable_conv import BaseSeparableConv

_Sizes = int | tuple[int, int, int]


class DepthwiseConv3D(BaseDepthwiseConv):
    def __init__(
        self,
        kernel_size: _Sizes,
        strides: _Sizes = (1, 1, 1),
        padding: str = "valid",
        depth_multiplier: int = 1,
        data_format: str | None = None,
        dilation_rate: _Sizes = (1, 1, 1),
        *args: Any,
        **kwargs: Any,
    ) -> None:
        geometry = kernel_size, strides, padding, data_format, dilation_rate
        super().__init__(3, depth_multiplier, *geometry, *args, **kwargs)


class SeparableConv3D(BaseSeparableConv):
    def __init__(
        self,
        filters: int,
        kernel_size: _Sizes,
        strides: _Sizes = (1, 1, 1),
        padding: str = "valid",
        data_format: str | None = None,
        dilation_rate: _Sizes = (1, 1, 1),
        depth_multiplier: int = 1,
        *args: Any,
        **kwargs: Any,
    ) -> None:
        geometry = kernel_size, strides, padding, data_format, dilation_rate
        super().__init__(3, depth_multiplier, filters, *geometry, *args, **kwargs)
