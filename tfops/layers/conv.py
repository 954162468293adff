"""The convolution layers. Each has its Keras twin's name, since weights files are keyed by it."""

import keras

from tfops.layers import _missing_twins
from tfops.layers._conv_base import Depthwise, Separable, Standard, Transposed

_register = keras.saving.register_keras_serializable("tfops")


@_register
class Conv2D(Standard, keras.layers.Conv2D):
    """`keras.layers.Conv2D`, with the bias and a relu or relu6 applied in the same pass.

    It takes the arguments of the Keras layer, and has its weights. These arguments go further:

    Args:
        padding: Also an int, or for each spatial axis an int or a pair `(before, after)`.
        dilation_rate: May be combined with `strides`.
        algorithm: As in `tfops.conv2d`. Keyword-only.

    Example:
        >>> layer = Conv2D(16, 3, strides=2, padding=1, activation="relu")
        >>> layer(keras.ops.ones([8, 32, 32, 3])).shape
        TensorShape([8, 16, 16, 16])
    """


@_register
class Conv1D(Standard, keras.layers.Conv1D):
    """`keras.layers.Conv1D`, with the additions of `Conv2D`."""


@_register
class Conv3D(Standard, keras.layers.Conv3D):
    """`keras.layers.Conv3D`, with the additions of `Conv2D`."""


@_register
class DepthwiseConv1D(Depthwise, keras.layers.DepthwiseConv1D):
    """`keras.layers.DepthwiseConv1D`, with the additions of `Conv2D`."""


@_register
class DepthwiseConv2D(Depthwise, keras.layers.DepthwiseConv2D):
    """`keras.layers.DepthwiseConv2D`, with the additions of `Conv2D`."""


@_register
class DepthwiseConv3D(Depthwise, _missing_twins.DepthwiseConv3D):
    """`DepthwiseConv2D` with three spatial axes, which Keras lacks. It has the same arguments.

    The kernel is `[depth, height, width, channels, depth_multiplier]`, and the output has
    `channels * depth_multiplier` channels.

    Example:
        >>> layer = DepthwiseConv3D(3, strides=(1, 2, 2), padding="same", depth_multiplier=2)
        >>> layer(keras.ops.ones([2, 8, 16, 16, 4])).shape
        TensorShape([2, 8, 8, 8, 8])
    """


@_register
class SeparableConv1D(Separable, keras.layers.SeparableConv1D):
    """`keras.layers.SeparableConv1D`, with the additions of `Conv2D`."""


@_register
class SeparableConv2D(Separable, keras.layers.SeparableConv2D):
    """`keras.layers.SeparableConv2D`, with the additions of `Conv2D`."""


@_register
class SeparableConv3D(Separable, _missing_twins.SeparableConv3D):
    """`SeparableConv2D` with three spatial axes, which Keras lacks. It has the same arguments.

    The kernels are `[depth, height, width, channels, depth_multiplier]` and
    `[1, 1, 1, channels * depth_multiplier, filters]`.

    Example:
        >>> SeparableConv3D(6, 3, activation="relu")(keras.ops.ones([2, 8, 16, 16, 4])).shape
        TensorShape([2, 6, 14, 14, 6])
    """


@_register
class Conv2DTranspose(Transposed, keras.layers.Conv2DTranspose):
    """`keras.layers.Conv2DTranspose`, with the additions of `Conv2D`, and groups.

    Args:
        padding: Numbers crop the output, as in PyTorch.
        groups: Makes the kernel `[*kernel_size, filters / groups, input channels]`. Keyword-only.

    Example:
        >>> layer = Conv2DTranspose(6, 4, strides=2, padding=1, groups=2)
        >>> layer(keras.ops.ones([8, 16, 16, 4])).shape
        TensorShape([8, 32, 32, 6])
    """


@_register
class Conv1DTranspose(Transposed, keras.layers.Conv1DTranspose):
    """`keras.layers.Conv1DTranspose`, with the additions of `Conv2DTranspose`."""


@_register
class Conv3DTranspose(Transposed, keras.layers.Conv3DTranspose):
    """`keras.layers.Conv3DTranspose`, with the additions of `Conv2DTranspose`."""
