"""`python -m tfops check`: a short test of every op, on every device of this machine."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

import tfops
from tfops import _library, _switch, _trace

DTYPES = "float32", "float64", "float16", "bfloat16"

# Input, filter, strides, padding, data_format and dilations.
_CONVOLUTIONS: dict[str, tuple[Any, ...]] = {
    "3 x 3": ([2, 14, 13, 40], [3, 3, 40, 72], 1, "SAME", "NHWC", 1),
    "first layer": ([2, 33, 30, 3], [7, 7, 3, 16], 2, 3, "NHWC", 1),
    "channels-first": ([2, 16, 13, 12], [3, 2, 16, 24], [2, 1], "VALID", "NCHW", 2),
    "grouped": ([2, 9, 9, 32], [3, 3, 8, 32], 1, "SAME", "NHWC", 1),
    "depthwise": ([2, 15, 14, 24], [5, 5, 1, 48], 2, "SAME", "NHWC", 1),
}

# A function, one that it must agree with on the CPU, and the shapes of their inputs.
Case = tuple[Callable[..., Any], Callable[..., Any], list[list[int]]]


def gpus() -> list[str]:
    """The GPUs that tfops has kernels for."""
    devices = tf.config.list_logical_devices("GPU") if _library.CUDA_BUILD else []
    return [device.name for device in devices]


def _convolution(x: list[int], w: list[int], *attributes: Any) -> Case:
    def convolve(x: Any, w: Any, bias: Any, algorithm: str = "auto") -> Any:
        return tfops.conv2d(x, w, *attributes, bias=bias, algorithm=algorithm)

    return convolve, functools.partial(convolve, algorithm="naive"), [x, w, w[-1:]]


def _in_float64(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *xs: tf.cast(function(*(tf.cast(x, tf.float64) for x in xs)), xs[0].dtype)


def _relu() -> Case:
    # Each sum has one term. With more, rounding near zero could flip the activation's gradient.
    stock = _in_float64(lambda x, w: tf.nn.relu(tf.nn.conv2d(x, w, 1, "SAME")))
    ours = functools.partial(tfops.conv2d, strides=1, padding="SAME", activation="relu")
    return ours, stock, [[2, 9, 8, 1], [1, 1, 1, 12]]


def _gather() -> Case:
    indices = np.random.default_rng(0).integers(50, size=(4, 60))
    stock = _in_float64(lambda x: tf.gather(x, indices, axis=1))
    return lambda x: tfops.gather(x, indices, axis=1), stock, [[3, 50, 24]]


def _layout(convert: Callable[..., Any], order: list[int]) -> Case:
    return convert, functools.partial(tf.transpose, perm=order), [[2, 20, 9, 68]]


CASES = {
    **{f"conv2d, {name}": _convolution(*arguments) for name, arguments in _CONVOLUTIONS.items()},
    "conv2d, relu": _relu(),
    "gather": _gather(),
    "nchw_to_nhwc": _layout(tfops.nchw_to_nhwc, [0, 2, 3, 1]),
    "nhwc_to_nchw": _layout(tfops.nhwc_to_nchw, [0, 3, 1, 2]),
}


def check_case(case: Case, dtype: str, device: str) -> None:
    """Compares the result and its gradients."""
    function, reference, shapes = case
    random = np.random.default_rng(0)
    inputs = [tf.cast(random.standard_normal(shape), dtype) for shape in shapes]
    tfops.testing.compare(function, reference, inputs, device=device, reference_device="CPU:0")


def _check_bad_index(device: str) -> None:
    try:
        with tf.device(device):
            tfops.gather([1.0, 2.0], [0, 2])
    except tf.errors.InvalidArgumentError:
        return
    raise AssertionError("no error was raised")


def _check_switch() -> None:
    """The pass must reach a traced function, and what it swaps in must agree with stock."""

    @tf.function(autograph=False)
    def step(x: Any, w: Any) -> Any:
        y = tf.nn.conv2d(x, w, 1, "SAME")
        return tf.nn.batch_normalization(y, *tf.nn.moments(y, [0, 1, 2]), None, None, 1e-3)

    random = np.random.default_rng(0)
    shapes = _CONVOLUTIONS["3 x 3"][:2]
    with tf.device("CPU:0"), _switch.switch_to(None):
        inputs = [tf.cast(random.standard_normal(shape), tf.float32) for shape in shapes]
        expected = step(*inputs)
        tfops.enable()
        tfops.testing.assert_close(step(*inputs), expected)
        ran = {run.op for run in _trace.record(lambda: step(*inputs)).runs}
    if not ran >= {"_TfopsConv", "_TfopsPointwise"}:
        raise AssertionError(f"these ops ran: {sorted(ran)}")


def _checks(device: str) -> Iterator[tuple[str, Callable[[], None]]]:
    for name, case in CASES.items():
        for dtype in DTYPES:
            yield f"{name}, {dtype}", functools.partial(check_case, case, dtype, device)
    yield "gather, an index out of range", functools.partial(_check_bad_index, device)
    if "CPU" in device:
        yield "enable", _check_switch


def run() -> bool:
    """Prints each failure and a line for each device, and returns whether all passed."""
    # The tolerances are float32's.
    tf.config.experimental.enable_tensor_float_32_execution(False)
    all_passed = True
    for device in "/device:CPU:0", *gpus():
        checks = dict(_checks(device))
        failures = 0
        for name, check in checks.items():
            try:
                check()
            except (AssertionError, tf.errors.OpError) as error:
                print(f"{device}: FAILED {name}: {error}")
                failures += 1
        print(f"{device}: {len(checks) - failures} of {len(checks)} checks passed")
        all_passed &= failures == 0
    if not gpus():
        reason = "TensorFlow sees none" if _library.CUDA_BUILD else "tfops was built without CUDA"
        print(f"No GPU was checked: {reason}.")
    return all_passed
