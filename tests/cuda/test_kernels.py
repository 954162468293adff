"""The GPU kernels and their launch code, on the emulator."""

import ctypes
from itertools import cycle

import numpy as np
import pytest

from gpucheck import checks, saved, suites
from gpucheck.core import Core, CoreError, Device
from gpucheck.ops import Conv
from tests.cuda.emulated import Order, library, needs_emulator, run

pytestmark = needs_emulator


@pytest.fixture
def core():
    core = Core(library())
    core.library.tfops_emulate(90, Order.FORWARD)
    return core


def run_all(core, cases, orders, architecture=90):
    for case, order in zip(cases, cycle(orders)):
        try:
            run(core, case, order, architecture)
        except (AssertionError, CoreError) as error:
            pytest.fail(f"{case}, with threads in {order.name} order: {error}")


@pytest.mark.parametrize("name", [name for name in suites.EMULATED if name != "sample"])
def test_suite(core, name):
    # Four, so that each of the three passes meets each order.
    run_all(core, suites.EMULATED[name](), [*Order, Order.SHUFFLED])


@pytest.mark.parametrize("order", Order, ids=lambda order: order.name)
def test_every_kernel_in_every_order(core, order):
    idle_kernel = core.library.tfops_idle_kernel
    idle_kernel.restype = ctypes.c_char_p
    idle_kernel()
    run_all(core, suites.sample(), [order])
    # The oldest chip has less shared memory, and tensor cores for float16 alone.
    small = [c for c in suites.sample() if isinstance(c.op, Conv) and c.op.filter[-1] < 100]
    run_all(core, [c for c in small if c.op.filter[-2] < 72], [order], architecture=75)
    assert idle_kernel() is None


@pytest.mark.parametrize(
    ("dtype", "architecture", "expected"),
    [("float32", 90, 1 + 2**-12), ("tf32", 90, 1), ("tf32", 75, 1 + 2**-12)],
)
def test_float32_loses_bits_only_where_tf32_is_allowed(core, dtype, architecture, expected):
    core.library.tfops_emulate(architecture, Order.FORWARD)
    operands = [np.full((1, 1, 1), value, np.float32) for value in (1 + 2**-12, 1)]
    call = Conv((1, 1, 1), (1, 1, 1), dtype=dtype).bind(Device(core, is_gpu=True), operands)
    assert call.results()[0].item() == expected


@pytest.mark.parametrize(
    ("conv", "reason"),
    [
        (Conv((1, 8, 8, 4), (3, 3, 4, 4), algorithm="winograd"), "it has no GPU kernel"),
        (Conv((1, 8, 8, 4), (3, 3, 4, 4), algorithm="depthwise"), "it needs groups"),
        (Conv((1, 8, 4), (2, 4, 4), 2**30, 2**30, 2**30, algorithm="gemm"), "an axis spans"),
    ],
)
def test_an_algorithm_says_why_it_declines(core, conv, reason):
    with pytest.raises(CoreError, match=f"'{conv.algorithm}' cannot serve .* GPU: {reason}"):
        checks.exact(core, conv)


@pytest.mark.parametrize(
    ("error", "remedy"),
    [
        pytest.param(35, "an nvcc that the driver supports", id="InsufficientDriver"),
        pytest.param(209, "compute capability 7.5 or later", id="NoKernelImageForDevice"),
        pytest.param(222, "driver, or rebuild tfops with CUDAARCHS", id="UnsupportedPtxVersion"),
    ],
)
def test_a_build_that_does_not_suit_the_machine_says_what_to_do(core, error, remedy):
    core.library.tfops_fail_next_launch(error)
    with pytest.raises(CoreError, match=f"built with CUDA 13.0, could not launch .*{remedy}"):
        checks.exact(core, Conv((1, 8, 4), (3, 4, 4)))


def test_saved_results_are_tensorflows():
    for op in saved.OPS:
        for kept, fresh in zip(saved.load(op), saved.in_tensorflow(op), strict=True):
            np.testing.assert_array_equal(kept, fresh, strict=True)
