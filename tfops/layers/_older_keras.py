"""What older releases of Keras lack, found by asking Keras and not from its version."""

import functools
import inspect

import keras

# From 3.11 on, as the fifth argument.
TAKES_OUTPUT_PADDING = (
    "output_padding" in inspect.signature(keras.layers.Conv2DTranspose).parameters
)


@functools.cache
def depthwise_takes_stride_with_dilation() -> bool:
    """From 3.15 on, and so does the separable layer."""
    try:
        keras.layers.DepthwiseConv1D(2, strides=2, dilation_rate=2, name="probe")
    except ValueError:
        return False
    return True
