"""The calls that are checked, in suites that a GPU and the emulator share."""

import random
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import cycle, product
from typing import Any

from gpucheck import checks, saved
from gpucheck.core import STORAGE, Core
from gpucheck.layers import benchmark_layers
from gpucheck.ops import (
    ACTIVATIONS,
    PASSES,
    Conv,
    EpilogueGradient,
    Gather,
    GatherGradient,
    Transpose,
)

DTYPES = tuple(STORAGE)
STORED_DTYPES = ("float16", "bfloat16", "float32", "float64")
ELEMENT_BYTES = (1, 2, 4, 8, 16)
MODES = ("raise", "negative", "clip", "zero")


@dataclass(frozen=True)
class Case:
    check: Callable[[Core, Any], None]
    op: Any

    def run(self, core: Core) -> None:
        self.check(core, self.op)

    def __str__(self) -> str:
        return f"{self.check.__name__}: {self.op}"


Cases = Iterator[Case]


def _passes(
    conv: Conv, dtypes: Iterable[str], check: Callable[[Core, Any], None] = checks.exact
) -> Cases:
    for dtype, pass_ in product(dtypes, PASSES):
        yield Case(check, replace(conv, dtype=dtype, pass_=pass_))


# The cases of PaddlePaddle's GemmConv. Successive ones take the dtypes in turn.
def square() -> Cases:
    dtypes = cycle(DTYPES)
    for batch, size, taps, (c, k), stride, pad, dilation in product(
        (1, 5), (7, 14, 31), (1, 3, 5), ((3, 3), (3, 16), (16, 16)), (1, 2), (0, 1), (1, 3)
    ):
        if pad < taps and (taps - 1) * dilation < size + 2 * pad:
            conv = Conv((batch, size, size, c), (taps, taps, c, k), stride, dilation, pad)
            yield from _passes(replace(conv, algorithm="gemm"), [next(dtypes)])


def oblong() -> Cases:
    sizes = product((7, 31), (10, 54), (1, 5), (3, 7))
    for (height, width, *taps), dtype in zip(sizes, cycle(DTYPES)):
        yield from _passes(Conv((4, height, width, 7), (*taps, 7, 7), algorithm="gemm"), [dtype])


def depthwise() -> Cases:
    sizes = product((1, 32), (7, 14, 54), (3, 4), (32, 64), (1, 2), (0, 1))
    for (batch, size, taps, k, stride, pad), dtype in zip(sizes, cycle(DTYPES)):
        conv = Conv((batch, size, size, 32), (taps, taps, 1, k), stride, 1, pad)
        is_large = (batch, size) == (32, 54)
        yield from _passes(conv, [dtype], checks.exact_and_large if is_large else checks.exact)


def _every_tile() -> Cases:
    """Each tile width of each dtype and pass, ragged on all sides and deeper than its buffers."""
    for width in 24, 40:
        conv = Conv((1, 131, width), (5, width, width), 1, 1, 2, bias=True, activation="relu")
        yield from _passes(conv, DTYPES)
    for dtype in "float16", "bfloat16", "tf32":
        # Outside the filter gradient, the widest tile waits for enough blocks to fill a chip.
        yield Case(checks.exact, Conv((1, 15, 132 * 8), (13, 8, 132 * 72), dtype=dtype))
        wide = Conv((1, 15, 132 * 72), (13, 72, 132 * 8), pass_="input_gradient", dtype=dtype)
        yield Case(checks.exact, wide)
        yield Case(checks.exact, Conv((1, 300, 48), (3, 48, 72), 1, 1, 1, PASSES[2], dtype))


def ragged() -> Cases:
    """One short of a tile's edge, on it, and one past it."""
    edges = (1, 127, 128, 129, 257), (1, 7, 31, 32, 33, 63, 64, 65, 127, 128, 129)
    for (rows, columns), depth, dtype in zip(
        product(*edges), cycle(edges[1][2:]), cycle(("float32", *DTYPES, "bfloat16"))
    ):
        yield from _passes(Conv((1, rows, depth), (1, depth, columns), bias=True), [dtype])
    for width, groups in product((1, 3, 4, 5, 127, 128, 129), (3, 8, 9)):
        conv = Conv((2, 2, width, groups), (2, 5, 1, groups), 1, 1, 2, bias=True)
        yield from _passes(conv, ["float16", "float32"])
    for taps, stride, dtype in zip(range(1, 17), cycle((1, 1, 2)), cycle(STORED_DTYPES[:3])):
        conv = Conv((2, 37, 8), (taps, 1, 8), stride, 1, taps // 2, activation="relu6")
        yield from _passes(conv, [dtype])


def _random_conv(rng: random.Random) -> Conv:
    def each(*values: int) -> tuple[int, ...]:
        return tuple(rng.choices(values, k=rank))

    rank = rng.randint(1, 3)
    taps, strides, dilations = each(1, 2, 3, 6 - rank), each(1, 1, 2, 3, 4), each(1, 1, 2, 3, 4)
    paddings = each(0, 1, 2, 5) + each(0, 1, 2)
    sizes = [
        max((taps[i] - 1) * dilations[i] + 1 - sum(paddings[2 * i : 2 * i + 2]), 1)
        + rng.randrange((40, 10, 4)[rank - 1])
        for i in range(rank)
    ]
    groups = rng.choice((1, 1, 2, 3, 8))
    inputs, outputs = rng.choices((1, 1, 2, 3, 4, 8, 9), k=2)
    return Conv(
        (rng.randint(1, 2), *sizes, groups * inputs),
        (*taps, inputs, groups * outputs),
        strides,
        dilations,
        paddings,
        channels_first=rng.random() < 0.4,
        bias=rng.random() < 0.5,
        activation=rng.choice(ACTIVATIONS),
        algorithm=rng.choice(("auto", "gemm", "naive", "depthwise" if groups > 1 else "direct")),
    )


def geometry(count: int = 200, seed: int = 0) -> Cases:
    """Random mixes of rank, layout, groups, stride, dilation, padding, epilogue and algorithm."""
    rng = random.Random(seed)
    for _ in range(count):
        check = rng.choice((checks.exact, checks.exact, checks.misaligned))
        yield from _passes(_random_conv(rng), [rng.choice(DTYPES)], check)


def extremes() -> Cases:
    """Empty tensors, attributes at their limit, and NaN."""
    most = 2**31 - 1
    for conv in (
        Conv((0, 8, 8, 3), (3, 3, 3, 4)),
        Conv((2, 2, 2, 3), (3, 3, 3, 4)),
        Conv((2, 0, 6, 2), (3, 3, 2, 4), paddings=2, bias=True),
        Conv((2, 5, 5, 0), (3, 3, 0, 4), bias=True, activation="relu"),
        Conv((2, 5, 5, 3), (3, 3, 3, 0)),
        Conv((2, 5, 5, 3), (3, 3, 3, 4), strides=most),
        Conv((2, 5, 5, 3), (1, 1, 3, 4), dilations=most),
        Conv((2, 5, 5, 4), (2, 2, 1, 4), most, most, most),
        Conv((2, 5, 5, 5, 4), (2, 2, 2, 4, 4), 2**13, 2**13, 2**13),
        Conv((2, 5, 5, 5, 4), (1, 1, 1, 4, 4), 2**25, 1, 2**25),
    ):
        yield from _passes(conv, ["bfloat16", "float64"])
    far = 2**25  # Near the limit of the fast kernels.
    for depth, algorithm in (1, "depthwise"), (8, "gemm"):
        for stride, dilation in (far, 1), (1, far):
            conv = Conv((2, 5, 8), (2, depth, 8), stride, dilation, (far, 0), algorithm=algorithm)
            yield from _passes(conv, ["bfloat16", "float32"])
    for depth in 1, 6:
        conv = Conv((1, 7, 9, 6), (3, 3, depth, 6), 2, 1, 1, activation="relu6")
        yield from _passes(conv, DTYPES, checks.keeps_nan)


def accuracy() -> Cases:
    for depth in 1, 4, 32:
        conv = Conv((3, 19, 19, 32), (3, 3, depth, 32), paddings=1, bias=True)
        yield from _passes(conv, DTYPES, checks.accurate)
    yield from _passes(Conv((3, 19, 19, 32), (3, 3, 32, 32)), ["tf32"], checks.rounds_to_tf32)
    for dtype in DTYPES:
        long_sum = Conv((8, 64, 64, 8), (1, 1, 8, 8), pass_="filter_gradient", dtype=dtype)
        yield Case(checks.accurate, long_sum)
    for shape, dtype in product(((5000, 24, 1), (7, 24, 700)), STORED_DTYPES):
        yield Case(checks.accurate, EpilogueGradient(shape, "relu", dtype))


def epilogue() -> Cases:
    sizes = product((0, 1, 5, 67), (0, 1, 3, 32, 33), (0, 1, 7, 130))
    for (shape, activation), dtype in zip(product(sizes, ACTIVATIONS), cycle(STORED_DTYPES)):
        yield Case(checks.exact, EpilogueGradient(shape, activation, dtype))


def gather() -> Cases:
    shapes: list[tuple[tuple[int, ...], tuple[int, ...], int, int]] = [
        ((3, 4), (2,), 0, 0),
        ((9,), (), 0, 0),
        ((50,), (1025,), 0, 0),
        ((11, 129), (4, 5), 0, 0),
        ((40, 64), (65,), 0, 0),
        ((3, 17, 6), (33,), 1, 0),
        ((2, 3, 7, 8), (2, 5, 3), 2, 1),
        ((2, 3, 5), (2, 3), 2, 2),
        ((5, 4), (0,), 0, 0),
        ((5, 0), (3,), 0, 0),
        ((0, 5, 4), (3,), 1, 0),
    ]
    ways = cycle(product((2, 4, 8), (checks.same_bits, checks.same_bits, checks.misaligned)))
    for shape, mode in product(shapes, MODES):
        for size, (index_bytes, check) in zip(ELEMENT_BYTES, ways, strict=False):
            yield Case(check, Gather(*shape, mode, index_bytes, element_bytes=size))
        for dtype, (index_bytes, check) in zip(STORED_DTYPES, ways, strict=False):
            yield Case(check, GatherGradient(*shape, mode, index_bytes, dtype=dtype))
    yield Case(checks.same_bits, GatherGradient((4, 8), (5000,), span=(2, 3), dtype="bfloat16"))
    for op in Gather, GatherGradient:
        yield Case(checks.exact, op((0, 4), (3,), mode="zero"))
        yield Case(checks.refused, op((0, 4), (3,), mode="clip"))
        yield Case(checks.refused, op((5, 0), (30,), span=(0, 6)))
        for mode in "clip", "zero":
            yield Case(checks.exact, op((5, 4), (9,), 0, 0, mode, 8, (-(2**63), 2**63 - 1)))
        for mode, index_bytes, span in product(MODES[:2], (2, 4, 8), ((0, 101), (-101, 100))):
            yield Case(checks.refused, op((100, 4), (30, 70), 0, 0, mode, index_bytes, span))


def layout() -> Cases:
    for n, c, h, w in product((1, 4, 8, 16), repeat=4):
        yield Case(checks.exact, Transpose((n, c, h * w)))
        yield Case(checks.exact, Transpose((n, h * w, c)))
    sides = 0, 2, 3, 63, 64, 65, 132
    shapes = [*product(sides, sides), (3, 2500), (2500, 2), (4, 1028)]
    for shape, size in product(shapes, ELEMENT_BYTES):
        yield Case(checks.exact, Transpose((2, *shape), size))
    for size in ELEMENT_BYTES:
        yield Case(checks.misaligned, Transpose((2, 64, 68), size))


def tensorflow() -> Cases:
    """Against results that TensorFlow's own ops gave."""
    for op, dtype in product(saved.OPS, DTYPES):
        if isinstance(op, Conv | GatherGradient):
            yield Case(saved.check, replace(op, dtype=dtype))
        elif dtype == "float32":
            yield Case(saved.check, op)


def sample() -> Cases:
    """Launches every kernel, and is short enough for a sanitizer."""
    yield from _every_tile()
    grouped = Conv((2, 5, 6, 10), (3, 3, 2, 15), 2, 1, 1, channels_first=True, bias=True)
    for algorithm in "depthwise", "naive":
        yield from _passes(replace(grouped, algorithm=algorithm), STORED_DTYPES)
    for dtype, inner in product(STORED_DTYPES, (1, 24)):
        yield Case(checks.exact, EpilogueGradient((70, 5, inner), "relu6", dtype))
        yield Case(checks.exact, GatherGradient((9, inner), (70,), dtype=dtype))
    for size in ELEMENT_BYTES:
        yield Case(checks.exact, Gather((9, 3), (70,), mode="zero", element_bytes=size))
        yield Case(checks.exact, Transpose((2, 67, 70), size))
        yield Case(checks.exact, Transpose((2, 68, 72), size))


def benchmark() -> Cases:
    for conv in benchmark_layers().values():
        yield from _passes(conv, ["float32", "tf32", "bfloat16"], checks.exact_and_large)


def huge() -> Cases:
    """Offsets past 2^31 elements."""
    for op in (
        Transpose((3, 30_000, 24_001), 1),
        Gather((2_200_000, 1001), (2_200_000,), element_bytes=1),
        Conv((520, 256, 256, 64), (1, 1, 64, 64), dtype="bfloat16"),
        Conv((520, 256, 256, 64), (1, 3, 1, 64), paddings=(0, 0, 1, 1), dtype="bfloat16"),
    ):
        yield Case(checks.exact_and_large, op)


def _by_name(*suites: Callable[[], Cases]) -> dict[str, Callable[[], Cases]]:
    return {suite.__name__: suite for suite in suites}


EMULATED = _by_name(
    *(sample, square, oblong, depthwise, ragged, geometry, extremes, accuracy),
    *(epilogue, gather, layout, tensorflow),
)
SUITES = EMULATED | _by_name(benchmark, huge)  # These two would take the emulator hours.
