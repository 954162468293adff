"""Batch normalization on the fused kernels, whether or not `enable` is in force.

The layer makes Keras's own ops, so gradients of any order, XLA, GPUs and saved files need nothing
new. It only puts them in a name scope, which their gradients inherit, and by which the graph pass
knows to fuse them.
"""

import functools
from typing import Any

import keras
import tensorflow as tf

from tfops.layers._backend import require_tensorflow
from tfops.ops._autograph import do_not_convert
from tfops.ops._dispatch import is_portable

_SCOPE = "tfops_normalization"  # As in cc/tensorflow/graph/editor.cc. SavedModels hold it.


@keras.saving.register_keras_serializable("tfops")
class BatchNormalization(keras.layers.BatchNormalization):
    """`keras.layers.BatchNormalization`, in a few trips through memory, with sums in float64.

    It takes the arguments of the Keras layer, and has its weights. On a GPU and under XLA it runs
    as that layer does.

    Example:
        >>> BatchNormalization()(tf.ones([8, 4, 4, 3]), training=True).shape
        TensorShape([8, 4, 4, 3])
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        require_tensorflow("layers.BatchNormalization")
        super().__init__(*args, **kwargs)

    @do_not_convert
    def call(self, inputs: Any, training: bool | None = None, mask: Any = None) -> tf.Tensor:
        if is_portable():
            return super().call(inputs, training, mask)
        if tf.executing_eagerly() and mask is None and self._is_plain(inputs):
            return self._call_in_a_graph(inputs, bool(training and self.trainable))
        with tf.name_scope(_SCOPE):
            return super().call(inputs, training, mask)

    def _is_plain(self, inputs: Any) -> bool:
        alike = self.variable_dtype == ("float64" if inputs.dtype == tf.float64 else "float32")
        own_moments = type(self)._moments is not keras.layers.BatchNormalization._moments
        special = self.synchronized or getattr(self, "renorm", False) or own_moments
        return isinstance(inputs, tf.Tensor) and alike and not special

    def _call_in_a_graph(self, x: tf.Tensor, learns: bool) -> tf.Tensor:
        """Eager ops cannot be fused."""
        averages = self.moving_mean, self.moving_variance
        scale = self.gamma if self.scale else tf.ones(self.moving_mean.shape, self.variable_dtype)
        offset = self.beta if self.center else tf.zeros(self.moving_mean.shape, self.variable_dtype)
        axis = self.axis % x.shape.rank
        shape = [size if i == axis else None for i, size in enumerate(x.shape)]
        normalize = _trace(
            tf.TensorSpec(shape, x.dtype), axis, self.epsilon, self.compute_dtype, learns
        )
        y, *statistics = normalize(
            x, *(tf.cast(v, self.variable_dtype) for v in (scale, offset, *averages))
        )
        for average, value in zip(averages, statistics, strict=True) if learns else ():
            average.assign(average * self.momentum + value * (1 - self.momentum))
        return y


@functools.lru_cache(maxsize=256)
def _trace(spec: tf.TensorSpec, axis: int, epsilon: float, dtype: str, learns: bool) -> Any:
    wide = tf.float64 if spec.dtype == tf.float64 else tf.float32

    def normalize(x: tf.Tensor, scale: Any, offset: Any, mean: Any, variance: Any) -> Any:
        with tf.name_scope(_SCOPE):
            x = tf.cast(x, wide)
            if learns:
                others = [i for i in range(x.shape.rank) if i != axis]
                mean, variance = keras.ops.moments(x, others)
            y = keras.ops.batch_normalization(x, mean, variance, axis, offset, scale, epsilon)
            return tf.cast(y, dtype), mean, variance

    vector = tf.TensorSpec([spec.shape[axis]], wide)
    return tf.function(normalize, autograph=False).get_concrete_function(spec, *[vector] * 4)
