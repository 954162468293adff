"""The limits that docs/api.md states, and what happens when memory runs out."""

import re
import resource
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import tfops
from tests.stored.interface import op_definitions
from tests.support import run_python, with_gradients
from tfops import _machine
from tfops._library import raw_ops

MIB = 2**20


@pytest.fixture(autouse=True)
def _on_the_cpu():
    with tf.device("CPU:0"):
        yield


def empty(*shape):
    return np.empty(shape, np.float32)


@pytest.mark.parametrize("argument", ["strides", "dilations", "padding"])
def test_the_largest_attribute(argument):
    def convolve(value):
        options = {"strides": 1, "padding": 0, argument: value}
        return tfops.conv1d(empty(0, 1, 1), empty(1, 1, 1), options.pop("strides"), **options)

    assert convolve(2**31 - 1).shape == [0, 2**32 - 1 if argument == "padding" else 1, 1]
    with pytest.raises(ValueError, match=f"{argument} must be between . and 2147483647"):
        convolve(2**31)


def test_the_largest_filter():
    assert tfops.conv1d(empty(1, 1, 0), empty(2**31 - 1, 0, 1), 1, "SAME").numpy().item() == 0
    with pytest.raises(tf.errors.InvalidArgumentError, match="between 1 and 2147483647"):
        tfops.conv1d(empty(1, 1, 0), empty(2**31, 0, 1), 1, "SAME")


# Each op, given an empty tensor of shape [n, 0, 1].
ON_EMPTY = {
    "GemmConv": lambda x: raw_ops.tfops_gemm_conv(x, empty(1, 1, 1), [], [1], "SAME"),
    "GemmConvGradInput": lambda x: raw_ops.tfops_gemm_conv_grad_input(
        x[None][:0], empty(1, 1, 1), x, [1], "SAME"
    ),
    "GemmConvGradFilter": lambda x: raw_ops.tfops_gemm_conv_grad_filter(
        x, empty(0, 1, 1, 1), x, [1], "SAME"
    ),
    "GemmConvPlan": lambda x: raw_ops.tfops_gemm_conv_plan(
        x[None][:0], empty(0, 1, 1, 1), [1], "SAME"
    )[1],
    "GemmConvGradEpilogue": lambda x: raw_ops.tfops_gemm_conv_grad_epilogue(x, x, 1)[1],
    "Gather": lambda x: raw_ops.tfops_gather(x, [0], axis=2),
    "ResourceGather": lambda x: tfops.gather(tf.Variable(x), [0], axis=2),
    "GatherGrad": lambda x: raw_ops.tfops_gather_grad(x[None][:0], [0], x, axis=2),
    "NchwToNhwc": raw_ops.tfops_nchw_to_nhwc,
    "NhwcToNchw": raw_ops.tfops_nhwc_to_nchw,
}


@pytest.mark.parametrize("op", sorted(op_definitions()))
def test_the_most_elements(op):
    # An op that looped over the first axis would never return.
    call = ON_EMPTY[op.removeprefix("Tfops>")]
    assert not call(empty(2**48, 0, 1)).numpy().any()
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"limit of 2\^48 elements"):
        call(empty(2**48 + 1, 0, 1))


@pytest.mark.parametrize(
    ("within", "past", "reason"),
    [
        (
            ([1, 2**20, 1], [2**10, 1, 1], 2**14 + 1),
            ([1, 2**21, 1], [2**20, 1, 1], 2**14 + 1),
            "the strides multiply to more than 16384",
        ),
        (
            ([1, 1, 1], [1, 1, 2**10], 1),
            ([1, 1, 1], [1, 1, 2**24 + 1], 1),
            "a group has more than 16777216 channels",
        ),
    ],
)
def test_past_the_fast_algorithms(within, past, reason):
    assert tfops.explain(*within, "SAME").backprop_input.algorithm != "naive"
    assert tfops.explain(*past, "SAME").backprop_input.algorithm == "naive"
    with pytest.raises(tf.errors.InvalidArgumentError, match=reason):
        tfops.explain(*past, "SAME", algorithm="gemm")


def process_bytes(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024


def within_memory(spare_bytes, call, limit=resource.RLIMIT_DATA, field="VmData"):
    limits = resource.getrlimit(limit)
    resource.setrlimit(limit, (process_bytes(field) + spare_bytes, limits[1]))
    try:
        return call()
    finally:
        resource.setrlimit(limit, limits)


def deny_the_heap_its_addresses():
    """It asks once, at the first large output. After that, tfops holds no freed memory."""
    x = tf.ones([1, 2, 128, 128])
    tfops.nchw_to_nhwc(x[:, :, :2, :2])
    y = within_memory(512 * MIB, lambda: tfops.nchw_to_nhwc(x), resource.RLIMIT_AS, "VmSize")
    assert np.all(y == 1)


def check_failure(call, spare_bytes, failed_type):
    expected = call()
    with pytest.raises(tf.errors.ResourceExhaustedError, match=f"OOM .* type {failed_type}"):
        within_memory(spare_bytes, call)
    assert np.array_equal(call(), expected)


def check_outputs_that_do_not_fit():
    image, pointwise = tf.ones([1, 512, 512, 8]), tf.ones([1, 1, 8, 8])
    pixel, wide, table = tf.ones([1, 1, 1, 1500]), tf.ones([1, 1, 2**21]), tf.Variable(image)
    for call in (
        lambda: tfops.conv2d(image, pointwise, 1, "SAME"),
        lambda: tfops.conv2d_transpose(image, pointwise, image.shape, 1),
        lambda: tfops.conv2d_backprop_filter(pixel, [1, 1, 1500, 1500], pixel, 1, "SAME"),
        lambda: raw_ops.tfops_gemm_conv_grad_epilogue(image, image, 2, activation="relu").masked,
        lambda: raw_ops.tfops_gemm_conv_grad_epilogue(wide, wide, 1).bias_backprop,
        lambda: tfops.gather(image, [0]),
        lambda: tfops.gather(table, [0]),
        lambda: tfops.gather_backprop(image.shape, [0], image),
        lambda: tfops.nchw_to_nhwc(image),
        lambda: tfops.nhwc_to_nchw(image),
    ):
        check_failure(call, 4 * MIB, "float")
    with pytest.raises(tf.errors.ResourceExhaustedError):
        tfops.conv2d(image, pointwise, 1, 2**20)  # 128 TiB


def check_scratch_that_does_not_fit():
    x, w = tf.ones([2, 64, 64, 128]), tf.random.normal([3, 3, 128, 128])
    plan = tfops.explain(x.shape, w.shape, 1, "SAME")
    for call, result, one in (
        (lambda: tfops.conv2d(x, w, 1, "SAME"), x, plan.forward),
        (lambda: tfops.conv2d_transpose(x, w, x.shape, 1), x, plan.backprop_input),
        (lambda: tfops.conv2d_backprop_filter(x, w.shape, x, 1, "SAME"), w, plan.backprop_filter),
    ):
        check_failure(call, result.numpy().nbytes + one.workspace_bytes // 2, "uint8")

    # These need 8 bytes for each channel, or for each index.
    ones, indices = tf.ones([1, 1, 2**21], tf.float16), tf.zeros([1, 1, 2**21], tf.int32)
    for call in (
        lambda: raw_ops.tfops_gemm_conv_grad_epilogue(ones, ones, 1).bias_backprop,
        lambda: tfops.gather_backprop([1], indices, ones),
    ):
        check_failure(call, 8 * MIB, "uint8")


def check_a_large_filter_keeps_to_the_workspace_bound():
    x, w = tf.ones([16, 128, 128, 16]), tf.ones([7, 7, 16, 16])
    step = with_gradients(lambda x, w: tfops.conv2d(x, w, 1, "SAME"))
    results = 2 * 16 * MIB
    workspace = _machine.threads() * 8 * MIB + 5 * w.numpy().nbytes
    assert within_memory(results + workspace, lambda: step(x, w))[0][0, 64, 64, 0] == 7 * 7 * 16


def check_the_heap_keeps_its_pages():
    image, pointwise = tf.ones([1, 512, 512, 8]), tf.ones([1, 1, 8, 8])

    def call():
        return tfops.conv2d(image, pointwise, 1, "SAME")

    expected = call()
    with pytest.raises(tf.errors.ResourceExhaustedError):
        within_memory(4 * MIB, lambda: [call() for _ in range(3)])
    held = [call() for _ in range(3)]
    del held
    held = within_memory(4 * MIB, lambda: [call() for _ in range(3)])
    assert all(np.array_equal(y, expected) for y in held)


def check_the_heap_keeps_to_its_bound():
    table, rows = tf.reshape(tf.range(2.0**21), [2, -1]), tf.constant([1, 0] * 16)
    before = process_bytes("VmRSS")
    held = [tfops.gather(table, rows) for _ in range(12)]  # 1.5 GiB
    assert all(y[-1, -1] == 2**20 - 1 for y in held)
    del held
    assert process_bytes("VmRSS") - before < 1024 * MIB


@pytest.mark.parametrize(
    "checks",
    [
        [
            deny_the_heap_its_addresses,
            check_outputs_that_do_not_fit,
            check_scratch_that_does_not_fit,
            check_a_large_filter_keeps_to_the_workspace_bound,
        ],
        [check_the_heap_keeps_its_pages, check_the_heap_keeps_to_its_bound],
    ],
    ids=["without the heap", "with it"],
)
def test_scarce_memory(checks):
    # Neither TensorFlow nor malloc may hold freed memory, which would serve past the limit.
    calls = "".join(f"t.{check.__name__}()\n" for check in checks)
    run_python(
        "-c",
        f"from tests.ops import test_limits as t\n{calls}",
        TF_ENABLE_ONEDNN_OPTS="0",
        MALLOC_MMAP_THRESHOLD_=str(128 * 1024),
        TF_NUM_INTRAOP_THREADS="8",  # Scratch grows with them.
        CUDA_VISIBLE_DEVICES="",
    )
