"""The short cuts of an eager call change no result and no error."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import tfops
from tfops.ops import _conv_options
from tfops.ops._autograph import do_not_convert
from tfops.testing import assert_close

X, W = np.ones([1, 4, 4, 2], np.float32), np.ones([1, 1, 2, 3], np.float32)


def test_remembered_arguments_do_not_stand_in_for_others():
    strides = [1, 1]
    assert tfops.conv2d(X, W, strides, "SAME").shape == [1, 4, 4, 3]
    strides[1] = 2
    assert tfops.conv2d(X, W, strides, "SAME").shape == [1, 4, 2, 3]
    with pytest.raises(ValueError, match="strides must be an int"):
        tfops.conv2d(X, W, [1, np.float32(2)], "SAME")


def test_few_arguments_are_remembered():
    for stride in range(1, 3000):
        assert _conv_options.ConvOptions.parse(1, stride, 0, None, 1, "auto").strides == [stride]
    assert len(_conv_options._parsed) <= 1024


@pytest.mark.parametrize("variable", [tf.Variable, keras.Variable])
@pytest.mark.parametrize(
    "function",
    [
        lambda x, w, b: tfops.conv2d(x, w, 1, "SAME", bias=b),
        lambda x, w, b: tfops.depthwise_conv2d(x, w, 1, "SAME", bias=tf.tile(b, [2])),
        lambda x, w, b: tfops.conv2d_transpose(x[..., :1] * b, w, [4, 4], 1),
    ],
)
def test_variables_are_watched_and_read_at_the_call(function, variable):
    def results(operands):
        with tf.GradientTape() as tape:
            tape.watch([x for x in operands if isinstance(x, tf.Tensor)])
            y = function(*operands)
        for x in operands:
            if not isinstance(x, tf.Tensor):
                x.assign(tf.zeros(x.shape))
        return y, *tape.gradient(y, operands)

    values = X * 2, W * 3, np.float32([1, 2, 3])
    expected = results([tf.constant(x) for x in values])
    for found, right in zip(results([variable(x) for x in values]), expected, strict=True):
        assert_close(found, right)


def test_variables_of_other_dtypes_are_refused():
    with pytest.raises(ValueError, match="input is float32, filters is float64"):
        tfops.conv2d(tf.constant(X), tf.Variable(W, dtype=tf.float64), 1, "SAME")
    with pytest.raises(ValueError, match="input is int32, filters is int32"):
        tfops.conv2d(tf.cast(X, tf.int32), tf.Variable(W.astype(np.int32)), 1, "SAME")


def test_autograph_leaves_a_marked_function_alone():
    def magnitude(x):
        return x if x > 0 else -x

    assert tf.function(lambda x: magnitude(x))(tf.constant(-1)) == 1
    do_not_convert(magnitude)
    with pytest.raises(tf.errors.OperatorNotAllowedInGraphError):
        tf.function(lambda x: magnitude(x))(tf.constant(-1))
