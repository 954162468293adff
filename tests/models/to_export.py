"""Models for the tests of export."""

import keras
import tensorflow as tf

import tfops
from tfops import layers


def zoo(size=(None, None)):
    """An output for each thing that stock TensorFlow or TFLite has trouble with."""
    image = keras.Input((*size, 4), name="image")
    indices = keras.Input((3,), dtype="int32", name="indices")
    first = layers.Conv2D(4, 3, 2, 1, "channels_first", 2, groups=2)(layers.NHWCToNCHW()(image))
    row, volume = keras.ops.mean(image, 1), keras.ops.stack([image, -image, image], 1)
    outputs = {
        "plain": layers.Conv2D(5, 3, 2, "same", activation="relu")(image),
        "first": layers.NCHWToNHWC()(first),
        "depthwise": layers.DepthwiseConv2D(3, 2, "same", 2, dilation_rate=2)(image),
        "separable": layers.SeparableConv2D(3, 3, (1, 2), activation="relu6")(image),
        "causal": layers.Conv1D(3, 3, padding="causal", dilation_rate=2)(row),
        "volume": layers.Conv3D(2, 2, (2, 1, 2), "same", dilation_rate=(1, 2, 1))(volume),
        "up": layers.Conv2DTranspose(3, 3, 2, "same")(image),
        "grouped_up": layers.Conv2DTranspose(6, 3, 2, 1, 1, dilation_rate=2, groups=2)(image),
        "first_up": layers.Conv3DTranspose(2, 2, data_format="channels_first")(volume),
        "embedded": layers.Embedding(9, 2)(indices),
        "raise": layers.Gather(axis=1)(row, keras.ops.abs(indices)),
        "negative": layers.Gather(axis=1, batch_dims=1, mode="negative")(row, indices),
        "clip": layers.Gather(axis=2, mode="clip")(row, indices),
        "zero": layers.Gather(axis=2, batch_dims=1, mode="zero")(row, indices),
    }
    return keras.Model([image, indices], outputs)


def tiny():
    return keras.Sequential([keras.Input((4, 4, 2)), layers.Conv2D(2, 3)])


class TracedEarlier(keras.Model):
    def __init__(self):
        super().__init__()
        self.swap = tf.function(tfops.nhwc_to_nchw).get_concrete_function(
            tf.TensorSpec([None, 2, 3])
        )

    def call(self, x):
        return self.swap(x)
