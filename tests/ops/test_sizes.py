"""Sizes that are known only when the graph runs stay on the host, and may pass 2^31."""

import numpy as np
import pytest
import tensorflow as tf

import tfops
from tests.support import with_gradients

IMAGES = [None, 8, 8, 4]
SHAPE_OPS = ("Shape", "Size", "Const")  # Their results are on the host, or need no waiting.


def filters(*shape):
    return tf.ones(shape or [3, 3, 4, 4])


def step_of(function, shape):
    step = tf.function(with_gradients(function), autograph=False)
    return step.get_concrete_function(tf.TensorSpec(shape))


def int64_arithmetic(step):
    return [
        op
        for op in step.graph.get_operations()
        if op.type not in SHAPE_OPS and any(x.dtype == tf.int64 for x in op.outputs)
    ]


@pytest.mark.parametrize("shape", [IMAGES, [None] * 4, None])
@pytest.mark.parametrize(
    "function",
    [
        lambda x: tfops.conv2d(x, filters(), 2, "SAME", activation="relu"),
        lambda x: tfops.conv2d_transpose(x, filters(), tf.shape(x), 1),
        lambda x: tfops.conv2d_transpose(x, filters(), [tf.shape(x)[0], 8, 8, 4], 1),
        lambda x: tfops.conv2d_transpose(x, filters(), [-1, 8, 8, 4], 1),
        lambda x: tfops.conv2d_transpose(x, filters(), [8, 8], 1),
        lambda x: tfops.depthwise_conv2d(x, filters(3, 3, 4, 1), 1, "SAME"),
        lambda x: tfops.gather(x, [1, 0], axis=2),
        lambda x: tfops.gather(x, [1, 0], axis=tf.shape(x)[0] - 1),
    ],
)
def test_int64_sizes_are_worked_out_on_the_host(function, shape):
    step = step_of(function, shape)
    assert {op.device for op in int64_arithmetic(step)} == {"/device:CPU:0"}
    pinned = [op for op in step.graph.get_operations() if op.device]
    assert not [op.name for op in pinned if any(x.dtype.is_floating for x in op.inputs)]
    x = tf.ones([3, 8, 8, 4])
    tfops.testing.assert_close(step(x)[1], with_gradients(function)(x)[1])


@pytest.mark.parametrize("shape", [IMAGES, [None, None, None, 4]])
def test_layers_work_out_their_sizes_on_the_host(shape):
    up, normalize = tfops.layers.Conv2DTranspose(4, 3, 2), tfops.layers.BatchNormalization()
    normalize(up(tf.ones([1, 8, 8, 4])))
    step = step_of(lambda x: normalize(up(x), training=True), shape)
    assert {op.device for op in int64_arithmetic(step)} == {"/device:CPU:0"}


@pytest.mark.parametrize(
    "function",
    [
        lambda x: tfops.conv1d(x, filters(1, 1, 1), 1, "SAME"),
        lambda x: tfops.conv1d_transpose(x, filters(1, 1, 1), [-1, 0, 1], 1),
        lambda x: tfops.conv1d_transpose(x, filters(1, 1, 1), tf.shape(x, tf.int64), 1),
    ],
)
def test_an_unknown_size_may_pass_2_to_the_31(function):
    with tf.device("CPU:0"):
        x = tf.constant(np.empty([2**33, 0, 1], np.float32))
        assert [y.shape for y in step_of(function, [None, None, 1])(x)] == [x.shape] * 2
