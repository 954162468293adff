"""tf.vectorized_map, jacobians and tf.data."""

import tensorflow as tf
from absl.testing import parameterized

import tfops
from tests.support import TestCase, with_gradients


class VectorizedTest(TestCase):
    def check(self, function, inputs, mapped):
        """Maps over the first axis of the `mapped` inputs, and gives the others' first entry."""

        def body(slices):
            given = dict(zip(mapped, slices, strict=True))
            return with_gradients(function)(*(given.get(i, x[0]) for i, x in enumerate(inputs)))

        stacked = [inputs[i] for i in mapped]
        results = tf.vectorized_map(body, stacked, fallback_to_while_loop=False)
        looped = [body([x[i] for x in stacked]) for i in range(len(inputs[0]))]
        for result, expected in zip(results, zip(*looped, strict=True), strict=True):
            self.assertAllEqual(result, tf.stack(expected))

    @parameterized.product(mapped=[(0,), (1,), (2,), (0, 1, 2)], data_format=["NHWC", "NCHW"])
    def test_convolution(self, mapped, data_format):
        def convolve(x, w, b):
            return tfops.conv2d(x, w, 2, "SAME", data_format, bias=b, activation="relu")

        shapes = [3, 2, 4, 5, 4], [3, 3, 2, 2, 6], [3, 6]
        self.check(convolve, [self.integers(shape) for shape in shapes], mapped)

    @parameterized.product(
        [
            {"axis": 0, "batch_dims": 0, "mode": "negative", "dtype": "float32"},
            {"axis": 0, "batch_dims": 0, "mode": "zero", "dtype": "float32"},
            {"axis": 0, "batch_dims": 0, "mode": "clip", "dtype": "bfloat16"},
            {"axis": -1, "batch_dims": 0, "mode": "clip", "dtype": "float32"},
            {"axis": 2, "batch_dims": -1, "mode": "zero", "dtype": "float32"},
        ],
        mapped=[(0,), (1,), (0, 1)],
    )
    def test_gather(self, mapped, dtype, **options):
        inputs = [self.integers([3, 4, 2, 5], dtype), self.integers([3, 4, 6], "int32")]
        self.check(lambda params, indices: tfops.gather(params, indices, **options), inputs, mapped)

    def test_half_gradients_of_a_large_table(self):
        indices = tf.constant([[7, 4999, 7], [0, 0, 0], [3, 2, 1]])
        self.check(tfops.gather, [self.integers([3, 5000, 2], "bfloat16"), indices], (1,))

    def test_traced_half_gradients_round_once(self):
        gradient = tf.function(with_gradients(lambda x, i: tfops.gather(x, i, mode="zero")))
        indices = tf.constant([1, 7, -1] * 5000)
        self.assertAllEqual(gradient(tf.ones([2], tf.bfloat16), indices)[1], [0, 4992])
        self.assertEqual(gradient(tf.ones([0], tf.bfloat16), indices)[1].shape, [0])

    @parameterized.parameters(tfops.nchw_to_nhwc, tfops.nhwc_to_nchw)
    def test_layout(self, function):
        self.check(function, [self.integers([3, 2, 4, 5, 6])], (0,))

    def test_per_example_gradients_of_layers(self):
        embed, convolve = tfops.layers.Embedding(7, 4), tfops.layers.SeparableConv1D(2, 3)
        tokens = tf.constant(self.random.integers(0, 7, (3, 1, 6)))
        convolve(embed(tokens[0]))

        def gradients(example):
            with tf.GradientTape() as tape:
                loss = tf.reduce_sum(convolve(embed(example)) ** 2)
            found = tape.gradient(loss, embed.weights + convolve.weights)
            return [tf.convert_to_tensor(gradient) for gradient in found]

        @tf.function(input_signature=[tf.TensorSpec([None, 1, None], tf.int64)])
        def per_example(tokens):
            return tf.vectorized_map(gradients, tokens, fallback_to_while_loop=False)

        expected = zip(*map(gradients, tokens), strict=True)
        self.assertAllClose(per_example(tokens), [tf.stack(each) for each in expected])

    def test_jacobian(self):
        x, w = self.integers([1, 4, 4, 2]), self.integers([3, 3, 2, 2])

        def jacobians(convolve):
            with tf.GradientTape() as tape:
                tape.watch([x, w])
                y = convolve(x, w, 2, "SAME")
            return tape.jacobian(y, [x, w])

        traced = tf.function(lambda: jacobians(tfops.conv2d)).get_concrete_function()
        self.assertNotIn("While", str(traced.graph.as_graph_def()))
        self.assertAllClose(traced(), jacobians(tf.nn.conv2d), atol=0)

    def test_in_a_parallel_dataset_map(self):
        images, w = self.integers([8, 1, 3, 9, 9]), self.integers([3, 3, 3, 4])

        def transform(image):
            edges = tfops.conv2d(tfops.nchw_to_nhwc(image), w, 1, "SAME")
            return tfops.gather(edges, [3, 0], axis=-1)

        mapped = tf.data.Dataset.from_tensor_slices(images).map(transform, num_parallel_calls=4)
        self.assertAllEqual(list(mapped), [transform(image) for image in images])
