"""All three passes against the definition."""

import functools
import itertools
import textwrap

import numpy as np
import tensorflow as tf
from absl.testing import parameterized

import tfops
from tests.conv_reference import Conv
from tests.support import BOUNDS, TestCase, on_each_device, run_python
from tfops import _machine

ALGORITHM_CASES = {
    "naive": Conv([2, 9, 8, 6], [3, 2, 3, 4], [2, 1], "SAME", [1, 2]),
    "gemm": Conv([3, 17, 15, 40], [3, 4, 20, 70], [2, 3], [[1, 0], [2, 3]], [2, 1]),
    "winograd": Conv([2, 30, 27, 48], [3, 3, 48, 40]),
    "depthwise": Conv([2, 19, 18, 35], [5, 5, 1, 70], 2),
}


class ConvValuesTest(TestCase):
    def check(self, conv, dtype="float32", **options):
        operands = conv.operands(self.normal, dtype)
        for actual, expected in zip(
            conv.by_tfops(*operands, **options), conv.by_definition(*operands), strict=True
        ):
            self.assertWithinBound(actual, expected, (conv, dtype, options))

    def check_exact(self, conv, dtype="float32", **options):
        operands = conv.operands(self.integers, dtype)
        for actual, expected in zip(
            conv.by_tfops(*operands, **options), conv.by_definition(*operands), strict=True
        ):
            tfops.testing.assert_close(actual, tf.cast(expected, dtype), atol=0, rtol=0)

    @parameterized.product(
        algorithm=list(ALGORITHM_CASES), dtype=list(BOUNDS), channels_first=[False, True]
    )
    def test_each_algorithm(self, algorithm, dtype, channels_first):
        with tf.device("CPU:0"):
            self.check(
                ALGORITHM_CASES[algorithm],
                dtype,
                algorithm=algorithm,
                channels_first=channels_first,
            )

    @parameterized.product(size=[2, 4, 5, 6, 7, 42], filter=[3, 5], dilation=[1, 3])
    def test_winograd_keeps_the_bound(self, size, filter, dilation):
        with tf.device("CPU:0"):
            self.check(
                Conv([4, size, size, 96], [filter, filter, 96, 80], dilations=dilation),
                algorithm="winograd",
            )

    @parameterized.product(size=[8, 18], filter=[[1, 3], [5, 1], [1, 7], [7, 1]], inputs=[96, 1024])
    def test_winograd_keeps_the_bound_along_one_axis(self, size, filter, inputs):
        with tf.device("CPU:0"):
            self.check(Conv([2, size, size, inputs], [*filter, inputs, 48]), algorithm="winograd")

    @parameterized.product(width=[1, 25], padding=["VALID", [[6, 0], [0, 0]]])
    def test_a_causal_convolution_never_sees_the_future(self, width, padding):
        x, w = self.normal([4, 128, width, 64]), self.normal([7, 1, 64, 64])
        changed = np.concatenate([x[:, :41], 1e6 * x[:, 41:]], axis=1)
        with tf.device("CPU:0"):
            y, z = (tfops.conv2d(inputs, w, 1, padding) for inputs in (x, changed))
        past = 41 - 6 if padding == "VALID" else 41
        self.assertAllEqual(y[:, :past], z[:, :past])

    @on_each_device
    def test_outputs_that_are_mostly_padding_keep_the_bound(self):
        self.check(Conv([32, 1, 1, 256], [3, 3, 256, 64], padding=4))

    @on_each_device
    def test_long_sums_keep_the_bound(self):
        self.check(Conv([16, 160, 160, 3], [3, 3, 3, 8]))
        self.check(Conv([8, 128, 128, 16], [3, 3, 16, 16]))
        self.check(Conv([1, 8, 8, 2048], [3, 3, 2048, 16]))

    @parameterized.parameters("naive", "gemm")
    @on_each_device
    def test_square_cases(self, algorithm):
        channels = [(3, 3), (3, 16), (16, 16)]
        for n, size, taps, (c, k), stride, pad, dilation in itertools.product(
            [1, 5], [7, 14, 31], [1, 3, 5], channels, [1, 2], [0, 1], [1, 3]
        ):
            fits = pad < taps and (taps - 1) * dilation < size + 2 * pad
            # The core's tests hold GEMM against naive on the rest.
            if fits and (algorithm == "gemm" or size == 7):
                self.check_exact(
                    Conv([n, size, size, c], [taps, taps, c, k], stride, pad, dilation),
                    algorithm=algorithm,
                )

    @on_each_device
    def test_oblong_cases(self):
        for h, w, rows, columns in itertools.product([7, 31], [10, 54], [1, 5], [3, 7]):
            self.check_exact(Conv([4, h, w, 7], [rows, columns, 7, 7], padding=0), algorithm="gemm")

    @on_each_device
    def test_depthwise_cases(self):
        for n, size, taps, k, stride, pad in itertools.product(
            [1, 32], [7, 14, 54], [3, 4], [32, 64], [1, 2], [0, 1]
        ):
            if n * size < 1000:  # The core's tests have the largest.
                self.check_exact(
                    Conv([n, size, size, 32], [taps, taps, 1, k], stride, pad), algorithm="direct"
                )

    @parameterized.parameters(range(4))
    @on_each_device
    def test_random_problems(self, seed):
        random = np.random.default_rng(seed)
        for _ in range(60):
            rank = random.integers(1, 4)
            groups, depth, width = random.choice([1, 1, 2, 5]), *random.choice([1, 2, 3, 8, 17], 2)
            conv = Conv(
                [random.integers(0, 4), *random.integers(1, 12, rank), groups * depth],
                [*random.integers(1, 5, rank), depth, groups * width],
                random.choice([1, 1, 2, 3], rank),
                ["SAME", "VALID", 1, random.integers(0, 4, (rank, 2)).tolist()][random.integers(4)],
                random.choice([1, 1, 2, 3], rank),
            )
            if min(conv.output_shape) >= 0:
                dtype = str(random.choice(list(BOUNDS)))
                self.check_exact(
                    conv, dtype, algorithm="direct", channels_first=bool(random.integers(2))
                )

    @parameterized.product(
        conv=[
            Conv([2, 8, 8, 4], [3, 3, 4, 6]),
            Conv([2, 8, 8, 4], [3, 3, 2, 6]),
            Conv([2, 8, 8, 4], [3, 3, 4, 6], 1, "SAME", 2),
            Conv([2, 8, 8, 4], [3, 3, 4, 6], 1, [[1, 2], [0, 1]], 2),
            Conv([2, 12, 12, 3], [3, 3, 1, 3], 2, "SAME", 2),
            Conv([2, 12, 12, 3], [3, 3, 1, 6], 1, "VALID", 2),
            Conv([2, 12, 12, 3], [3, 3, 1, 3], [1, 2]),
            Conv([0, 8, 8, 3], [3, 3, 3, 4], 1, "VALID"),
            Conv([2, 0, 6, 2], [3, 3, 2, 4]),
            Conv([0, 6, 6, 2], [3, 3, 1, 2]),
            Conv([1, 2, 2, 3], [3, 3, 3, 4], 1, "VALID"),
            Conv([1, 5, 5, 3], [3, 3, 3, 4], 2**31 - 1, "VALID"),
        ],
        channels_first=[False, True],
    )
    @on_each_device
    def test_what_stock_gets_wrong(self, conv, channels_first):
        for dtype in BOUNDS:
            self.check(conv, dtype, channels_first=channels_first)

    @parameterized.parameters(([1, 1, 1, 1], 1), ([3, 3, 16, 16], 16), ([3, 3, 1, 16], 16))
    @on_each_device
    def test_bfloat16_sums_in_float32(self, shape, channels):
        side = 31 + shape[0]
        x, dy = (tf.ones([8, size, size, channels], tf.bfloat16) for size in (side, 32))
        dw = tfops.conv2d_backprop_filter(x, shape, dy, 1, "VALID")
        self.assertAllEqual(dw, np.full(shape, 8192))

    @parameterized.parameters(None, "relu", "relu6")
    @on_each_device
    def test_direct_keeps_a_nan_to_its_window(self, activation):
        x = np.ones([1, 12, 12, 32], np.float32)
        x[0, 5, 6, 0] = np.nan
        y = tfops.conv2d(
            x, tf.ones([3, 3, 32, 32]), 1, "SAME", activation=activation, algorithm="direct"
        )
        expected = np.zeros(y.shape, bool)
        expected[0, 4:7, 5:8] = True
        self.assertAllEqual(np.isnan(y), expected)


class MachineTest(TestCase):
    SCRIPT = textwrap.dedent("""
        import hashlib, tfops
        from tests.ops.test_conv_values import ALGORITHM_CASES, ConvValuesTest, _machine
        test, digest = ConvValuesTest(), hashlib.sha256()
        test.setUp()
        for algorithm, conv in ALGORITHM_CASES.items():
            for dtype in ("float32", "bfloat16"):
                test.check(conv, dtype, algorithm=algorithm)
            operands = conv.operands(test.normal)
            for result in conv.by_tfops(*operands, algorithm=algorithm, activation="relu"):
                digest.update(result.numpy().tobytes())
            # A sum this long is shared among threads.
            x, w = test.normal([8, 64, 64, 16]), [3, 3, 1 if algorithm == "depthwise" else 16, 16]
            if algorithm != "naive":
                dw = tfops.conv2d_backprop_filter(x, w, x, 1, "SAME", algorithm=algorithm)
                digest.update(dw.numpy().tobytes())
        print(_machine.active_isa(), digest.hexdigest())
    """)

    @classmethod
    @functools.cache
    def run_script(cls, isa, threads):
        settings = {"TFOPS_MAX_ISA": isa, "TF_NUM_INTRAOP_THREADS": str(threads)}
        return run_python("-c", cls.SCRIPT, CUDA_VISIBLE_DEVICES="", **settings).stdout.split()

    @parameterized.parameters(_machine.supported_isas())
    def test_each_instruction_set(self, isa):
        self.assertEqual(self.run_script(isa, 2)[0], isa)

    def test_thread_counts_give_the_same_bits(self):
        digests = [self.run_script(_machine.active_isa(), threads)[1] for threads in (1, 2, 5)]
        self.assertLen(set(digests), 1)
