"""Bad input gets an error that names its cause, through the functions and the raw ops."""

import numpy as np
import tensorflow as tf
from absl.testing import parameterized

import tfops
from tests.support import TestCase, on_each_device
from tfops._library import raw_ops

ERRORS = (ValueError, tf.errors.InvalidArgumentError)
X, W, DY = np.ones([2, 8, 8, 4], "f"), np.ones([3, 3, 4, 6], "f"), np.ones([2, 8, 8, 6], "f")


def conv(x=X, w=W, strides=1, padding="SAME", **options):
    return lambda: tfops.conv2d(x, w, strides, padding, **options)


def transposed(shape, dy=DY, strides=1):
    return lambda: tfops.conv2d_backprop_input(shape, W, dy, strides, "SAME")


def filter_gradient(shape, dy=DY, strides=1):
    return lambda: tfops.conv2d_backprop_filter(X, shape, dy, strides, "SAME")


def raw(op, *shapes, **attributes):
    attributes = {"strides": [1, 1], "padding": "SAME", **attributes}
    return lambda: getattr(raw_ops, f"tfops_gemm_conv{op}")(*map(tf.zeros, shapes), **attributes)


CASES = [
    (
        conv(np.ones([2, 8, 8, 10], "f")),
        r"10 channels.*depth of 4.*\[2,8,8,10\] NHWC.*channels-first\?",
    ),
    (conv(w=np.ones([3, 3, 1, 6], "f")), "6 output channels.*4 groups"),
    (conv(X[:, :1, :1], padding="VALID"), "filter spans 3.*input only 1"),
    (conv(X[0]), r"input must have rank 4.*\[8,8,4\]"),
    (conv(w=W[0]), r"filter must have rank 4.*\[3,4,6\]"),
    (conv(w=None), "filters must be a tensor, got None"),
    (conv(w=W[:0]), "filter's spatial sizes"),
    (conv(X.astype(np.int32), W.astype(np.int32)), "input is int32"),
    (conv(tf.constant(X), tf.constant(W, tf.float64)), "input is float32, filters is float64"),
    (conv(bias=np.ones(5, "f")), r"bias must have shape \[6\].*\[5\]"),
    (conv(strides=[1, 1, 1]), "strides must have 1, 2 or 4 entries"),
    (conv(strides=[2, 1, 1, 1]), "strides must be 1 along the batch and channel axes"),
    (conv(strides=0), "strides must be between 1"),
    (conv(strides=1.5), "strides must be an int"),
    (conv(dilations=2**64), "dilations must be between 1"),
    (conv(padding="FULL"), "padding must be 'SAME'.*'FULL'"),
    (conv(padding=None), "padding must be 'SAME'.*None"),
    (conv(padding=-1), "padding must be between 0"),
    (conv(padding=[[1, 1, 1], [1, 1]]), "padding must be 'SAME'"),
    (conv(padding=[[1, 1]] * 4), r"padding must be \[0, 0\] along the batch"),
    (conv(padding=2**31 - 1), "output"),
    (conv(data_format="NWC"), "data_format must be one of.*'NWC'"),
    (conv(activation="rectify"), "rectify"),
    (conv(algorithm="fft"), "algorithm must be one of.*'fft'"),
    (
        lambda: tfops.depthwise_conv2d(X, np.ones([3, 3, 2, 2], "f"), 1, "SAME"),
        "match the input channels",
    ),
    (
        lambda: tfops.separable_conv2d(X, W[..., :1], W, 1, "SAME"),
        "pointwise_filter must have shape",
    ),
    (transposed([2, -8, 8, 4]), "input_sizes must hold sizes from 0"),
    (transposed([-2, 8, 8, 4]), "input_sizes must hold sizes from 0"),
    (transposed([-1, 8]), "input_sizes must hold sizes from 0"),
    (transposed([-1, 8, 8, 4], 1.0), r"out_backprop must have the shape.*got \[\]"),
    (transposed([2, 8.0, 8, 4]), "input_sizes must be a sequence of integers"),
    (transposed([2, 8, 8]), "input_sizes must have 2 or 4 entries"),
    (transposed([2, 2**40, 2**40, 4]), r"input_sizes .* at most 2\^48"),
    (transposed([2, 9, 8, 4]), r"out_backprop must have the shape.*\[2,9,8,6\].*\[2,8,8,6\]"),
    (transposed([2, 8, 8, 4], DY[:0]), r"out_backprop must have the shape.*\[0,8,8,6\]"),
    (transposed(X.shape, strides=[1, 1, 1]), "strides must have 1, 2 or 4 entries"),
    (filter_gradient(W.shape, DY[:0]), "out_backprop must have"),
    (filter_gradient(W.shape, strides=[1, 1, 1]), "strides must have 1, 2 or 4 entries"),
    (filter_gradient([3, -3, 4, 6]), "filter_sizes must hold sizes from 0"),
    (filter_gradient([2**31, 2**31, 4, 6]), r"filter_sizes .* at most 2\^48"),
    (
        lambda: tfops.conv2d_backprop_input(X.shape, None, DY, 1, "SAME"),
        "one of filter and filters",
    ),
    (lambda: tfops.explain(X.shape, [3, 3], 1, "SAME"), "filter_shape must have 3, 4 or 5"),
    (lambda: tfops.explain(X.shape, W.shape, 1, "SAME", dtype="int8"), "dtype must be"),
    (lambda: tfops.explain(X.shape, W.shape, 2, "SAME", algorithm="winograd"), "strides of 1"),
    (raw("", X.shape, W.shape, bias=[], strides=[]), "strides must have one entry for each"),
    (raw("", X.shape, W.shape, bias=[], dilations=[1]), "dilations must have 2 entries"),
    (raw("", X.shape, W.shape, bias=[], padding="EXPLICIT"), "explicit_paddings must have 4"),
    (raw("", X.shape, W.shape, bias=[], algorithm="fft"), "algorithm must be"),
    (raw("", X.shape, W.shape, bias=[np.ones(6, "f")] * 2), "num_bias must be 0 or 1"),
    (raw("_grad_input", [0, *X.shape], W.shape, DY.shape, strides=[1, 1, 1]), "rank 5"),
    (raw("_grad_input", [4], W.shape, DY.shape), "input_shape must be an empty tensor"),
    (raw("_grad_input", [], W.shape, DY.shape), "input_shape must be an empty tensor"),
    (raw("_grad_filter", X.shape, W.shape, DY.shape), "filter_shape must be an empty tensor"),
    (lambda: raw_ops.tfops_gemm_conv_grad_epilogue(DY, DY, 7), "spatial_rank must be"),
    (lambda: raw_ops.tfops_gemm_conv_grad_epilogue(DY, X, 2), "shape"),
]


class ConvErrorsTest(TestCase):
    @parameterized.parameters(CASES)
    @on_each_device
    def test_eager_and_traced(self, call, message):
        for run in (call, tf.function(call, autograph=False)):
            with self.assertRaisesRegex(ERRORS, message):
                run()

    @parameterized.parameters(("winograd", "strides of 1"), ("depthwise", "needs groups"))
    def test_an_algorithm_says_why_it_declines(self, algorithm, reason):
        with (
            tf.device("CPU:0"),
            self.assertRaisesRegex(
                tf.errors.InvalidArgumentError, f"'{algorithm}' cannot serve.*{reason}"
            ),
        ):
            conv(strides=2, algorithm=algorithm)()

    def test_shapes_that_only_the_run_knows(self):
        @tf.function(input_signature=[tf.TensorSpec(None)] * 2, autograph=False)
        def depthwise(x, w):
            return tfops.depthwise_conv2d(x, w, 1, "SAME")

        with self.assertRaisesRegex(tf.errors.InvalidArgumentError, "match the input channels"):
            depthwise(X, np.ones([3, 3, 2, 2], "f"))
