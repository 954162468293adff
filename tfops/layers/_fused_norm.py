"""TensorFlow's fused batch normalization, for a channels-last batch that it learns from."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf
from tensorflow.core.framework.attr_value_pb2 import AttrValue

_Triple = tuple[tf.Tensor, tf.Tensor, tf.Tensor]


def normalize_batch(x: tf.Tensor, scale: Any, offset: Any, epsilon: float) -> _Triple:
    """Returns the normalized `x`, and the mean and the sample variance of each channel."""
    if x.dtype == tf.float32 or tf.executing_eagerly():
        return tuple(_forward(x, scale, offset, epsilon)[:3])

    # Grappler keeps a GPU's graph channels-last only if it finds stock convolutions of a half type
    # there. Among ours it would transpose round both passes, although cuDNN is fastest on half
    # types as they are. (It wants float32 channels-first, so there the transposes are due.)
    @tf.custom_gradient
    def normalize(x: tf.Tensor, scale: Any, offset: Any) -> tuple[_Triple, Callable[..., Any]]:
        y, mean, variance, *saved = _keep_layout(_forward(x, scale, offset, epsilon))

        def gradient(dy: tf.Tensor, *_: tf.Tensor) -> _Triple:
            results = tf.raw_ops.FusedBatchNormGradV3(
                y_backprop=dy,
                x=x,
                scale=scale,
                reserve_space_1=saved[0],
                reserve_space_2=saved[1],
                reserve_space_3=saved[2],
                epsilon=epsilon,
            )
            return tuple(_keep_layout(results)[:3])

        return (y, mean, variance), gradient

    return normalize(x, tf.convert_to_tensor(scale), tf.convert_to_tensor(offset))


def _forward(x: tf.Tensor, scale: Any, offset: Any, epsilon: float) -> Any:
    return tf.raw_ops.FusedBatchNormV3(
        x=x, scale=scale, offset=offset, mean=[], variance=[], epsilon=epsilon
    )


def _keep_layout(outputs: Any) -> Any:
    """Marks their op as one that Grappler must preserve, which its layout pass then skips."""
    if tf.is_symbolic_tensor(outputs[0]):
        outputs[0].op._set_attr("_grappler_do_not_remove", AttrValue(b=True))
    return outputs
