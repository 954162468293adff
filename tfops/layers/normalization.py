"""Batch normalization in one op.

Keras builds it from a dozen elementwise ops, which take up to half of a training step once the
convolutions are fast.
"""

import math
from typing import Any

import keras
import tensorflow as tf

from tfops.layers._backend import require_tensorflow
from tfops.layers._fused_norm import normalize_batch
from tfops.ops._autograph import do_not_convert
from tfops.ops._dispatch import is_portable
from tfops.ops._shapes import on_host, sizes_of
from tfops.ops.conv import conv2d


@keras.saving.register_keras_serializable("tfops")
class BatchNormalization(keras.layers.BatchNormalization):
    """`keras.layers.BatchNormalization`, fused for channels-last images.

    It takes the arguments of the Keras layer, and has its weights. Other ranks and axes, float64,
    masks, `renorm`, `synchronized` and XLA take Keras's path.

    Example:
        >>> BatchNormalization()(tf.ones([8, 4, 4, 3]), training=True).shape
        TensorShape([8, 4, 4, 3])
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        require_tensorflow("layers.BatchNormalization")
        super().__init__(*args, **kwargs)

    @do_not_convert
    def call(self, inputs: Any, training: bool | None = None, mask: Any = None) -> tf.Tensor:
        learns = training and self.trainable
        # TFLite, and XLA on a GPU, fold Keras's form of inference into its neighbours.
        folded = not learns and (is_portable() or tf.config.get_visible_devices("GPU"))
        # XLA fuses Keras's form itself, and miscounts the fused op's batch if data sets its size.
        compiled = tf.__internal__.get_enclosing_xla_context() is not None
        if folded or compiled or mask is not None or not self._fuses(inputs):
            return super().call(inputs, training, mask)
        scale = self.gamma if self.scale else tf.ones(self.moving_mean.shape)
        offset = self.beta if self.center else tf.zeros(self.moving_mean.shape)
        normalize = self._by_batch if learns else self._by_averages
        return tf.cast(normalize(inputs, scale, offset), self.compute_dtype)

    def _fuses(self, inputs: Any) -> bool:
        plain = not (self.synchronized or getattr(self, "renorm", False))
        single = self.variable_dtype == "float32" and inputs.dtype != tf.float64
        dense = not isinstance(inputs, tf.RaggedTensor | tf.SparseTensor)
        return plain and single and dense and len(inputs.shape) == 4 and self.axis in (-1, 3)

    def _by_batch(self, x: tf.Tensor, scale: Any, offset: Any) -> tf.Tensor:
        # The op widens a half type itself. Under `autocast=False`, `x` may have any type.
        x = tf.cast(x, x.dtype if x.dtype == self.compute_dtype else tf.float32)
        y, mean, variance = normalize_batch(x, scale, offset, self.epsilon)
        # The op reports the sample's variance, and Keras tracks the population's.
        sizes = sizes_of(x)
        with on_host():
            count = tf.cast(math.prod(sizes[:-1]), tf.float32)
        variance *= tf.maximum(count - 1, 1) / count
        for average, value in ((self.moving_mean, mean), (self.moving_variance, variance)):
            average.assign(average * self.momentum + value * (1 - self.momentum))
        return y

    def _by_averages(self, x: tf.Tensor, scale: Any, offset: Any) -> tf.Tensor:
        """A scale and a shift for each channel are a 1 x 1 depthwise convolution."""
        factor = tf.math.rsqrt(self.moving_variance + self.epsilon) * scale
        shift = offset - self.moving_mean * factor
        x = tf.cast(x, tf.float32)
        return conv2d(x, tf.reshape(factor, [1, 1, 1, -1]), 1, "VALID", bias=shift)
