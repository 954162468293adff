"""Fast convolution, gather and layout ops for TensorFlow and Keras."""

# First, so that another TensorFlow release fails there, with advice, and not on a private import.
from tfops import _library, layers, testing  # noqa: F401
from tfops._profile import profile
from tfops._switch import disable, enable, is_enabled
from tfops.models.convert import accelerate, revert
from tfops.models.export import export
from tfops.ops import _flops, _vectorize  # noqa: F401  They register the ops with TensorFlow.
from tfops.ops.conv import conv1d, conv2d, conv3d, depthwise_conv2d, separable_conv2d
from tfops.ops.conv_backprop import (
    conv1d_transpose,
    conv2d_backprop_filter,
    conv2d_backprop_input,
    conv2d_transpose,
    conv3d_transpose,
)
from tfops.ops.explain import explain
from tfops.ops.gather import gather, gather_backprop
from tfops.ops.layout import nchw_to_nhwc, nhwc_to_nchw

__version__ = "0.2.0"

__all__ = [
    "accelerate",
    "conv1d",
    "conv1d_transpose",
    "conv2d",
    "conv2d_backprop_filter",
    "conv2d_backprop_input",
    "conv2d_transpose",
    "conv3d",
    "conv3d_transpose",
    "depthwise_conv2d",
    "disable",
    "enable",
    "explain",
    "export",
    "gather",
    "gather_backprop",
    "is_enabled",
    "layers",
    "nchw_to_nhwc",
    "nhwc_to_nchw",
    "profile",
    "revert",
    "separable_conv2d",
    "testing",
]
