"""The embedding layer."""

from typing import Any

import keras
import tensorflow as tf

from tfops.layers._backend import require_tensorflow
from tfops.ops._autograph import do_not_convert
from tfops.ops.gather import gather


@keras.saving.register_keras_serializable("tfops")
class Embedding(keras.layers.Embedding):
    """`keras.layers.Embedding` on `tfops.gather`, which reads the table in place.

    It takes the arguments of the Keras layer, and has its weights. Negative indices count from the
    end, and the table's gradient is sparse. Sparse indices and quantized tables take Keras's path.

    Example:
        >>> Embedding(1000, 16)(keras.ops.array([[3, 999, -1]])).shape
        TensorShape([1, 3, 16])
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        require_tensorflow("layers.Embedding")
        super().__init__(*args, **kwargs)

    @do_not_convert
    def call(self, inputs: Any) -> Any:
        if isinstance(inputs, tf.SparseTensor):
            return super().call(inputs)
        if isinstance(inputs, tf.RaggedTensor):
            return inputs.with_flat_values(self._look_up(inputs.flat_values))
        return self._look_up(inputs)

    def quantize(
        self, mode: str | None = None, type_check: bool = True, *args: Any, **kwargs: Any
    ) -> None:
        # Keras refuses subclasses, in case they compute something else.
        super().quantize(mode, type_check and type(self) is not Embedding, *args, **kwargs)

    def _look_up(self, indices: tf.Tensor) -> tf.Tensor:
        if indices.dtype not in (tf.int32, tf.int64):
            indices = tf.cast(indices, tf.int32)
        return tf.cast(gather(self.embeddings, indices, mode="negative"), self.compute_dtype)
