import keras
import numpy as np
import tensorflow as tf
from absl.testing import parameterized

import tfops
from tests.support import KERAS, TestCase


class EmbeddingTest(TestCase):
    def twins(self, **arguments):
        ours, stock = (m.Embedding(10, 4, **arguments) for m in (tfops.layers, keras.layers))
        ours.build()
        stock.build()
        stock.set_weights([self.normal(w.shape) for w in stock.weights])
        ours.set_weights(stock.get_weights())
        return ours, stock

    @parameterized.parameters("int32", "int64", "int8", "float32")
    def test_matches_keras_with_negative_indices(self, dtype):
        ours, stock = self.twins()
        indices = np.array([[3, -1, 0], [9, -10, 3]], dtype)
        self.assertAllEqual(ours(indices), stock(indices))

    @parameterized.parameters(10, -11)
    def test_an_index_out_of_range_raises(self, index):
        with self.assertRaisesRegex(tf.errors.InvalidArgumentError, str(index)):
            self.twins()[0](np.array([0, index]))

    def test_the_gradient_is_sparse(self):
        ours, _ = self.twins()
        with tf.GradientTape() as tape:
            y = ours(np.array([[3, -1, 3]]))
        gradient = tape.gradient(y, ours.embeddings)
        self.assertIsInstance(gradient, tf.IndexedSlices)
        self.assertAllEqual(gradient.indices, [3, 9, 3])

    def test_ragged_and_sparse_indices(self):
        ours, stock = self.twins()
        ragged = tf.ragged.constant([[1, -2, 3], [], [4]])
        self.assertAllEqual(ours(ragged), stock(ragged))
        sparse = tf.sparse.from_dense([[0, 2], [5, 0]])
        self.assertAllEqual(ours(sparse), stock(sparse))

    def test_mask(self):
        ours, _ = self.twins(mask_zero=True)
        model = keras.Sequential([ours, keras.layers.GlobalAveragePooling1D()])
        self.assertAllClose(model(np.array([[2, 0, 0]]))[0], ours.embeddings[2])

    @parameterized.parameters({"lora_rank": 2}, {"dtype": "mixed_bfloat16"})
    def test_options(self, **arguments):
        ours, stock = self.twins(**arguments)
        indices = np.array([3, 7])
        self.assertEqual(ours(indices).dtype, stock(indices).dtype)
        self.assertAllEqual(ours(indices), stock(indices))
        self.assertEqual(ours.get_config() | {"name": ""}, stock.get_config() | {"name": ""})

    @parameterized.parameters("int8", "int4")
    def test_quantization(self, mode):
        ours, stock = self.twins()
        if mode == "int4" and KERAS < (3, 12):
            self.skipTest("Keras's Embedding has int4 from 3.12 on")
        ours.quantize(mode)
        stock.quantize(mode)
        self.assertEqual(ours.quantization_mode, mode)
        self.assertAllEqual(ours(np.array([3, -7])), stock(np.array([3, -7])))
