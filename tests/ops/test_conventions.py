"""What TensorFlow's users expect of any op."""

import contextlib

import numpy as np
import pytest
import tensorflow as tf

import tfops
from tests.support import run_python, with_gradients
from tfops.ops._dispatch import stock_ops
from tfops.testing import assert_close

# A plan has scratch memory for each thread that it may use.
WORKSPACES = """
import tensorflow as tf
from tfops._library import raw_ops

def workspace(batch):
    # The batch is an input, or the op would be folded into a constant on another thread.
    carriers = tf.zeros([0, batch, 64, 64, 32]), tf.zeros([0, 3, 3, 32, 32])
    return raw_ops.tfops_gemm_conv_plan(*carriers, [1, 1], "SAME", algorithm="winograd")[1][0]

def in_dataset(limit):
    options = tf.data.Options()
    options.threading.max_intra_op_parallelism = limit
    return next(iter(tf.data.Dataset.range(8, 9).map(workspace).with_options(options)))

print(*map(int, [in_dataset(1), in_dataset(2), in_dataset(64), workspace(8)]))
"""


def test_a_dataset_limits_the_threads():
    output = run_python("-c", WORKSPACES, TF_NUM_INTRAOP_THREADS="4").stdout
    one, two, many, unlimited = map(int, output.split())
    assert one < two < many == unlimited


def gather_and_gradient(mode, params, indices):
    return with_gradients(lambda x: tfops.gather(x, indices, mode=mode))(params)


@pytest.fixture
def without_tensor_equality():
    tf.compat.v1.disable_tensor_equality()
    yield
    tf.compat.v1.enable_tensor_equality()


@pytest.mark.parametrize("ops", [contextlib.nullcontext, stock_ops])
@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize(
    ("mode", "indices", "output", "gradient"),
    [
        ("raise", [1], [2], [0, 2]),
        ("negative", [-1, 1], [2, 2], [0, 4]),
        ("clip", [-1, 7], [1, 2], [1, 2]),
        ("zero", [7, 1], [0, 2], [0, 2]),
    ],
)
class TestWhereTensorsCompareByIdentity:
    def test_in_a_v1_graph(self, mode, indices, output, gradient, dtype, ops):
        with tf.Graph().as_default(), tf.compat.v1.Session() as session, ops():
            found = session.run(gather_and_gradient(mode, tf.constant([1, 2], dtype), indices))
        assert [x.tolist() for x in found] == [output, gradient]

    @pytest.mark.usefixtures("without_tensor_equality")
    def test_in_a_function(self, mode, indices, output, gradient, dtype, ops):
        with ops():
            traced = tf.function(gather_and_gradient, autograph=False)
            found = traced(mode, tf.constant([1, 2], dtype), indices)
        assert [x.numpy().tolist() for x in found] == [output, gradient]


def test_v1_shapes_whose_sizes_are_objects():
    tf.compat.v1.disable_v2_tensorshape()
    try:
        with tf.Graph().as_default(), tf.compat.v1.Session() as session:
            x = tf.compat.v1.placeholder(tf.float32, [None, 2, 2, None])
            y = tfops.depthwise_conv2d(x, tf.ones([1, 1, 2, 2]), 1, "SAME")
            back = tfops.conv2d_transpose(y, tf.ones([1, 1, 2, 4]), tf.shape(x), 1)
            assert_close(session.run(back, {x: np.ones([3, 2, 2, 2])}), np.full([3, 2, 2, 2], 4.0))
            with pytest.raises(tf.errors.InvalidArgumentError, match="match the input channels"):
                session.run(y, {x: np.ones([3, 2, 2, 4])})
    finally:
        tf.compat.v1.enable_v2_tensorshape()


def flops(function, *shapes):
    specs = map(tf.TensorSpec, shapes)
    graph = tf.function(function, autograph=False).get_concrete_function(*specs).graph
    options = {**tf.compat.v1.profiler.ProfileOptionBuilder.float_operation(), "output": "none"}
    return tf.compat.v1.profiler.profile(graph, cmd="op", options=options).total_float_ops


@pytest.mark.parametrize("activation", [None, "relu"])
@pytest.mark.parametrize("biased", [False, True])
@pytest.mark.parametrize(("stride", "padding", "depth"), [(1, "VALID", 4), (2, "SAME", 2)])
def test_flops_of_each_pass(stride, padding, depth, biased, activation):
    def ours(x, w, bias=None):
        return tfops.conv2d(x, w, stride, padding, bias=bias, activation=activation)

    def stock(x, w, bias=None):
        y = tf.nn.conv2d(x, w, stride, padding)
        y = y if bias is None else tf.nn.bias_add(y, bias)
        return tf.nn.relu(y) if activation else y

    shapes = [[2, 9, 7, 4], [3, 2, depth, 6], [6]][: 2 + biased]
    forward = flops(ours, *shapes)
    assert forward == flops(stock, *shapes) > 0
    assert flops(with_gradients(ours), *shapes) == flops(with_gradients(stock), *shapes) > forward


@pytest.mark.parametrize(
    ("name", "x", "w", "strides"),
    [
        ("conv1d", [2, 9, 4], [3, 4, 6], 2),
        ("conv3d", [2, 5, 5, 5, 4], [3, 2, 1, 4, 6], [1, 1, 2, 2, 1]),
        ("depthwise_conv2d", [2, 9, 7, 4], [3, 3, 4, 2], [1, 2, 2, 1]),
    ],
)
def test_flops_of_other_convolutions(name, x, w, strides):
    def count(module):
        return flops(lambda x, w: getattr(module, name)(x, w, strides, "SAME"), x, w)

    assert count(tfops) == count(tf.nn) > 0


def test_flops_do_not_depend_on_the_layout():
    def count(data_format, x):
        step = with_gradients(lambda x, w: tfops.conv2d(x, w, 2, "SAME", data_format))
        return flops(step, x, [3, 3, 4, 6])

    assert count("NCHW", [2, 4, 9, 7]) == count("NHWC", [2, 9, 7, 4])
    assert count("NHWC", [None, 9, 7, 4]) == 0
