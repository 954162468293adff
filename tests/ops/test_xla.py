"""Both ways that an op is compiled: a call to our kernels, and the GPU's lowering to XLA's ops."""

import keras
import numpy as np
import tensorflow as tf
from absl.testing import parameterized

import tfops
from tests.conv_reference import Conv
from tests.support import TestCase, with_gradients
from tfops.testing import assert_close

OPS = ("GemmConv", "GemmConvGradInput", "GemmConvGradFilter", "GemmConvGradEpilogue", "Gather")
OPS += ("ResourceGather", "GatherGrad", "NchwToNhwc", "NhwcToNchw")
BOTH = (False, True)


def compiled(function, lowered=False, **options):
    labels = {f"Tfops>{op}": "lowered" for op in OPS if lowered}

    def labelled(*inputs):
        with tf.compat.v1.get_default_graph()._kernel_label_map(labels):
            return function(*inputs)

    return tf.function(labelled, jit_compile=True, autograph=False, **options)


class XlaTest(TestCase):
    def setUp(self):
        super().setUp()
        self.enter_context(tf.device("CPU"))

    def check(self, function, inputs, lowered):
        """Compiled, `function` must give what it gives eagerly, and in the way that was asked."""
        fast = compiled(function, lowered)
        self.assertAllEqual(*map(self.flat, (fast(*inputs), function(*inputs))))
        calls_ours = '"tfops.' in fast.experimental_get_compiler_ir(*inputs)("hlo")
        self.assertNotEqual(calls_ours, lowered)

    def flat(self, tensors):
        return np.concatenate([[*x.shape, *np.ravel(x)] for x in tf.nest.flatten(tensors)])

    @parameterized.product(
        [
            {"case": Conv([2, 9, 8, 4], [3, 2, 2, 6], (2, 1), "SAME", (2, 3)), "first": False},
            {"case": Conv([2, 9, 8, 4], [3, 3, 1, 8], 3, [(0, 4), (2, 1)]), "first": True},
            {"case": Conv([2, 11, 3], [4, 3, 5], 2, "VALID", 2), "first": True},
            {"case": Conv([1, 4, 5, 6, 2], [2, 3, 1, 2, 3], (1, 2, 3)), "first": False},
            {"case": Conv([0, 8, 8, 3], [3, 3, 3, 4], 1, "VALID"), "first": False},
        ],
        lowered=BOTH,
    )
    def test_three_passes(self, case, first, lowered):
        operands = case.operands(self.normal)
        results = compiled(lambda *x: case.by_tfops(*x, first), lowered)(*operands)
        for result, expected in zip(results, case.by_definition(*operands), strict=True):
            self.assertWithinBound(result, expected)

    @parameterized.product(dtype=["float64", "float16", "bfloat16"], lowered=BOTH)
    def test_dtypes(self, dtype, lowered):
        case = Conv([2, 8, 8, 8], [3, 3, 8, 4])
        operands = case.operands(self.normal, dtype)
        results = compiled(case.by_tfops, lowered)(*operands)
        for result, expected in zip(results, case.by_definition(*operands), strict=True):
            self.assertWithinBound(result, expected)

    @parameterized.product(
        [
            {"activation": "relu", "data_format": "NHWC"},
            {"activation": "relu6", "data_format": "NCHW"},
            {"activation": None, "data_format": "NHWC"},
        ],
        lowered=BOTH,
    )
    def test_bias_activation_and_batch_axes(self, activation, data_format, lowered):
        def convolve(x, w, b):
            return tfops.conv2d(x, w, 2, 1, data_format, bias=b, activation=activation)

        inputs = [self.integers(shape) for shape in ([2, 3, 4, 4, 4], [3, 3, 4, 5], [5])]
        self.check(with_gradients(convolve), inputs, lowered)

    @parameterized.parameters(*BOTH)
    def test_sizes_unknown_while_tracing(self, lowered):
        function = with_gradients(lambda x, w: tfops.depthwise_conv2d(x, w, 2, "SAME"))
        signature = [tf.TensorSpec([None, None, None, 3]), tf.TensorSpec([3, 3, 3, 2])]
        inputs = self.integers([2, 7, 6, 3]), self.integers([3, 3, 3, 2])
        results = compiled(function, lowered, input_signature=signature)(*inputs)
        self.assertAllEqual(self.flat(results), self.flat(function(*inputs)))

    def test_a_batch_whose_size_depends_on_data(self):
        def function(x, w):
            kept = tf.boolean_mask(x, x[:, 0, 0, 0] > 0)
            rows = tfops.gather(w, tf.where(w[:, 0, 0, 0] > 0)[:, 0])
            with tf.GradientTape() as tape:
                tape.watch([kept, w])
                y = tfops.conv2d(kept, w, 1, "SAME", activation="relu")
            return y, rows, tape.gradient(y, [kept, w])

        x, w = self.integers([6, 4, 4, 2]), self.integers([3, 3, 2, 2])
        self.assertAllEqual(self.flat(compiled(function)(x, w)), self.flat(function(x, w)))

    @parameterized.parameters(*BOTH)
    def test_groups_and_an_image_whose_sizes_depend_on_data(self, lowered):
        def convolve(x, w):
            return tfops.conv2d(tfops.nhwc_to_nchw(x), w, 2, [(1, 4), (2, 0)], "NCHW")

        def function(x, w, keep):
            x = tf.boolean_mask(tf.boolean_mask(x, keep), keep, axis=1)
            return with_gradients(convolve)(x, w), tfops.conv2d(x[:, :, :2], w, 1, "VALID")

        inputs = self.integers([6, 6, 5, 4]), self.integers([3, 3, 2, 4]), tf.range(6) % 3 > 0
        self.check(function, inputs, lowered)

    @parameterized.parameters(*BOTH)
    def test_params_whose_size_depends_on_data(self, lowered):
        def gather(x):
            columns = tfops.gather(x, [4, -1], axis=1, mode="negative")
            return tfops.gather(columns, [5, -1, 2], mode="clip")

        def function(x, keep):
            return with_gradients(gather)(tf.boolean_mask(x, keep))

        self.check(function, [self.integers([6, 5]), tf.range(6) % 3 > 0], lowered)

    def test_indices_whose_number_depends_on_data(self):
        def function(x, indices):
            return with_gradients(tfops.gather)(x, tf.unique(indices)[0])

        self.check(function, [self.integers([3, 2]), tf.constant([1, 2, 1])], False)
        with self.assertRaisesRegex(tf.errors.InvalidArgumentError, "7 is not in"):
            compiled(function)(self.integers([3, 2]), tf.constant([1, 7, 1]))
        with self.assertRaisesRegex(tf.errors.InvalidArgumentError, "must not depend on data"):
            compiled(function)(self.integers([3, 2], "bfloat16"), tf.constant([1, 2, 1]))

    def test_a_padding_that_depends_on_data_is_refused(self):
        def function(x, w):
            return tfops.conv1d(tf.boolean_mask(x, x[0, :, 0] > 0, axis=1), w, 2, "SAME")

        with self.assertRaisesRegex(tf.errors.InvalidArgumentError, "must not depend on data"):
            compiled(function)(self.integers([1, 9, 2]), self.integers([3, 2, 2]))

    def test_the_algorithm_reaches_the_kernel(self):
        x, w = self.normal([1, 12, 12, 16]), self.normal([3, 3, 16, 16])
        for algorithm in ("winograd", "naive"):
            self.check(
                lambda x, w, a=algorithm: tfops.conv2d(x, w, 1, 1, algorithm=a), [x, w], False
            )
        with self.assertRaisesRegex(tf.errors.InvalidArgumentError, "winograd"):
            compiled(lambda x, w: tfops.conv2d(x, w, 3, 1, algorithm="winograd"))(x, w)

    @parameterized.product(
        [
            {"mode": "raise", "reach": (0, 4), "axis": 2, "batch_dims": 1, "dtype": "complex64"},
            {"mode": "negative", "reach": (-2, 2), "axis": 0, "batch_dims": 0, "dtype": "bfloat16"},
            {"mode": "clip", "reach": (-9, 9), "axis": -1, "batch_dims": 0, "dtype": "float64"},
            {"mode": "zero", "reach": (-9, 9), "axis": 1, "batch_dims": -2, "dtype": "float32"},
            {"mode": "zero", "reach": (-3, 4), "axis": 0, "batch_dims": 0, "dtype": "float16"},
        ],
        lowered=BOTH,
    )
    def test_gather(self, mode, reach, axis, batch_dims, dtype, lowered):
        def gather(params, indices):
            return tfops.gather(params, indices, axis=axis, batch_dims=batch_dims, mode=mode)

        indices = tf.constant(self.random.integers(*reach, (2, 3, 2)))
        self.check(with_gradients(gather), [self.integers([2, 3, 4, 5], dtype), indices], lowered)

    @parameterized.parameters(*BOTH)
    def test_gather_from_a_variable(self, lowered):
        table = tf.Variable(self.integers([5, 3], "int32"))
        self.check(lambda i: tfops.gather(table, i), [tf.constant([4, 0], tf.int16)], lowered)

    def test_a_bad_index_raises_on_the_cpu_and_reads_zeros_when_lowered(self):
        inputs = tf.constant([10, 20, 30]), tf.constant([5, -1, 2])
        with self.assertRaisesRegex(tf.errors.InvalidArgumentError, "5"):
            compiled(tfops.gather)(*inputs)
        self.assertAllEqual(compiled(tfops.gather, lowered=True)(*inputs), [0, 0, 30])

    def test_gathered_sizes_can_be_a_shape(self):
        swap = compiled(lambda x: tf.reshape(x, tfops.gather(tf.shape(x), [1, 0])))
        self.assertEqual(swap(tf.zeros([2, 3])).shape, (3, 2))

    @parameterized.product(function=[tfops.nchw_to_nhwc, tfops.nhwc_to_nchw], lowered=BOTH)
    def test_layout(self, function, lowered):
        self.check(with_gradients(function), [self.integers([2, 3, 4, 5])], lowered)

    # TensorFlow compiles no other type of less than a byte, such as int2 or float4_e2m1fn.
    @parameterized.product(
        [{"dtype": "int4", "least": -8}, {"dtype": "uint4", "least": 0}], lowered=BOTH
    )
    def test_types_that_xla_packs(self, dtype, least, lowered):
        x = self.random.integers(least, least + 16, [5, 3, 7], "int32")
        table = tf.Variable(tf.cast(tf.zeros_like(x), dtype))

        def move(x, indices):
            # Such a type is cast inside, since TensorFlow garbles it on the way in and out.
            x = tf.cast(x, dtype)
            table.assign(x)
            gathered = tfops.gather(x, indices, axis=2), tfops.gather(table, indices)
            converted = tfops.nchw_to_nhwc(x), tfops.nhwc_to_nchw(x)
            return [tf.cast(y, tf.int32) for y in (*gathered, *converted)]

        results = compiled(move, lowered)(tf.constant(x), tf.constant([4, 0, 3]))
        expected = x[..., [4, 0, 3]], x[[4, 0, 3]], x.swapaxes(1, 2), x.swapaxes(1, 2)
        self.assertAllEqual(self.flat(results), self.flat(expected))
        if not lowered:
            with self.assertRaisesRegex(tf.errors.InvalidArgumentError, "9 is not in"):
                compiled(move)(tf.constant(x), tf.constant([4, 9, 3]))

    def test_keras_trains_the_same_with_and_without(self):
        tokens, targets = self.random.integers(0, 9, (4, 8)), self.normal([4, 8, 2])
        weights = []
        for jit_compile in BOTH:
            keras.utils.set_random_seed(0)
            model = keras.Sequential(
                [
                    tfops.layers.Embedding(9, 4),
                    tfops.layers.Conv1D(4, 3, 2, "causal", activation="relu"),
                    tfops.layers.Conv1DTranspose(2, 2, 2),
                ]
            )
            model.compile("sgd", "mse", jit_compile=jit_compile)
            model.train_on_batch(tokens, targets)
            self.assertEqual(model.jit_compile, jit_compile)
            weights.append(np.concatenate([w.ravel() for w in model.get_weights()]))
        assert_close(*weights)
