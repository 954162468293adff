"""Filters that programs rely on for exact zeros, counts and signs, which Winograd would blur."""

import numpy as np
import tensorflow as tf
from absl.testing import parameterized

import tfops
from tests.support import TestCase

_WAYS = [("eager", None), ("graph", False), ("xla", True)]


def _convolve(x, filters, jit_compile, algorithm="auto"):
    plan = tfops.explain(x.shape, filters.shape, 1, "SAME")
    assert plan.forward.algorithm == "winograd"

    def run(x, filters):
        return tfops.conv2d(x, filters, 1, "SAME", algorithm=algorithm)

    run = run if jit_compile is None else tf.function(run, jit_compile=jit_compile)
    with tf.device("CPU:0"):
        return run(tf.constant(x, tf.float32), tf.constant(filters, tf.float32)).numpy()


class DesignedFilterTest(TestCase):
    def setUp(self):
        super().setUp()
        self.normal = np.random.default_rng(0).standard_normal

    @parameterized.named_parameters(_WAYS)
    def test_a_partial_convolution_keeps_its_hole(self, jit_compile):
        mask = np.ones([2, 32, 32, 64])
        mask[:, 9:22, 9:22] = 0
        counts = _convolve(mask, np.ones([3, 3, 64, 64]), jit_compile)
        self.assertEqual((counts == 0).sum(), 15488)

    @parameterized.named_parameters(_WAYS)
    def test_a_causal_filter_does_not_see_later_rows(self, jit_compile):
        filters = self.normal([3, 3, 32, 32])
        filters[1, 1:] = filters[2] = 0
        x = self.normal([2, 32, 32, 32])
        before = _convolve(x, filters, jit_compile)
        x[:, 16:] *= -100
        self.assertAllEqual(_convolve(x, filters, jit_compile)[:, :16], before[:, :16])

    @parameterized.parameters(1, -1)
    def test_one_sign_stays_one_sign(self, sign):
        x = np.abs(self.normal([2, 32, 32, 32])) * (self.normal([2, 32, 32, 1]) > 1.5)
        y = _convolve(x, sign * np.abs(self.normal([3, 3, 32, 32])), None)
        self.assertAllGreaterEqual(sign * y, 0)
        self.assertGreater((y == 0).mean(), 0.2)

    def test_integers_give_integers_in_both_passes_that_read_the_filter(self):
        x, filters = (np.round(3 * self.normal(s)) for s in ([2, 32, 32, 32], [3, 3, 32, 32]))
        self.assertAllEqual(_convolve(x, filters, None), _convolve(x, filters, None, "naive"))
        operands = x.astype("float32"), filters.astype("float32"), x.shape, 1
        self.assertAllEqual(
            tfops.conv2d_transpose(*operands), tfops.conv2d_transpose(*operands, algorithm="naive")
        )

    def test_a_learned_filter_and_a_request_keep_winograd(self):
        x, filters = self.normal([2, 32, 32, 32]), self.normal([3, 3, 32, 32])
        self.assertAllEqual(_convolve(x, filters, None), _convolve(x, filters, None, "winograd"))
        designed = np.abs(filters)
        self.assertNotAllEqual(
            _convolve(x, designed, None), _convolve(x, designed, None, "winograd")
        )
