"""The ways to hold a GPU kernel against the CPU. Each raises AssertionError if it fails."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from gpucheck.core import Core, CoreError, Device, decode, encode
from gpucheck.ops import Arrays, Conv, Draw, Op, Shape

# Relative L2 error against float64, on normal random data.
TOLERANCES = {"float16": 1e-3, "bfloat16": 4e-3, "float32": 2e-5, "float64": 1e-12, "tf32": 1e-3}


def _drawing(sample: Callable[[np.random.Generator, int], np.ndarray]) -> Draw:
    generator = np.random.default_rng(0)

    def draw(shape: Shape, dtype: str) -> np.ndarray:
        # A long array repeats a prime number of values, which is much quicker than drawing them.
        return np.resize(encode(sample(generator, min(math.prod(shape), 1_000_003)), dtype), shape)

    return draw


def integers() -> Draw:
    """Small integers, whose sums are exact in any order. They lie on both sides of relu6's bend."""
    values = np.array([-7, -2, -1, -1, 0, 1, 1, 2, 6])
    return _drawing(lambda generator, count: generator.choice(values, count))


def normals() -> Draw:
    return _drawing(lambda generator, count: generator.standard_normal(count))


def _on_gpu(core: Core, op: Op, operands: Arrays, skip: int = 0) -> Arrays:
    return op.bind(Device(core, is_gpu=True, skip=skip), operands).results()


def _on_cpu(core: Core, op: Op, operands: Arrays, algorithm: str = "naive") -> Arrays:
    op = replace(op, algorithm=algorithm) if isinstance(op, Conv) else op
    return op.bind(Device(core, is_gpu=False), operands).results()


def _assert_equal(actual: Arrays, expected: Arrays) -> None:
    for got, wanted in zip(actual, expected, strict=True):
        pieces = got.size // 2**24 + 1  # So that a huge array is never copied whole.
        for a, b in zip(
            *(np.array_split(np.atleast_1d(x), pieces) for x in (got, wanted)), strict=True
        ):
            if a.tobytes() != b.tobytes():  # They may still differ only in the signs of zeros.
                np.testing.assert_array_equal(decode(a), decode(b), strict=True)


def exact(core: Core, op: Op, *, skip: int = 0, algorithm: str = "naive") -> None:
    """On small integers, every element equals the CPU's."""
    operands = op.operands(core, integers())
    _assert_equal(_on_gpu(core, op, operands, skip), _on_cpu(core, op, operands, algorithm))


def misaligned(core: Core, op: Op) -> None:
    """The same for tensors that start off a 16-byte boundary, as TensorFlow's slices may."""
    exact(core, op, skip=1)


def exact_and_large(core: Core, op: Op) -> None:
    """The same against the CPU's fast kernels, where the naive ones would take too long."""
    exact(core, op, algorithm="direct")


def same_bits(core: Core, op: Op) -> None:
    """Even on random data, since both devices add in the same order."""
    operands = op.operands(core, normals())
    _assert_equal(_on_gpu(core, op, operands), _on_cpu(core, op, operands))


def keeps_nan(core: Core, op: Conv) -> None:
    """A NaN in the first operand reaches the elements that depend on it, and no others."""
    operands = op.operands(core, integers())
    operands[0].flat[operands[0].size // 2] = encode(np.array([np.nan]), op.dtype)[0]
    _assert_equal(_on_gpu(core, op, operands), _on_cpu(core, op, operands))


def rounds_to_tf32(core: Core, op: Conv) -> None:
    """Operands are rounded. Truncating them would shrink every result by about 7e-4 of itself."""
    operands = op.operands(core, normals())
    (got,) = _on_gpu(core, op, operands)
    (wanted,) = _on_cpu(core, replace(op, dtype="float32"), operands)
    shrinkage = 1 - np.vdot(got.astype(float), wanted) / np.vdot(wanted.astype(float), wanted)
    assert abs(shrinkage) < 5e-5, f"results shrink by {shrinkage:.1e}"


def accurate(core: Core, op: Any) -> None:
    """On random data the error is within the dtype's tolerance, and a second run repeats it."""
    operands = op.operands(core, normals())
    actual = _on_gpu(core, op, operands)
    widened = [decode(operand).astype(np.float64) for operand in operands]
    expected = _on_cpu(core, replace(op, dtype="float64"), widened)
    for got, wanted in zip(actual, expected, strict=True):
        error = np.linalg.norm(decode(got) - wanted) / np.linalg.norm(wanted)
        assert error <= TOLERANCES[op.dtype], f"relative error {error:.2e}"
    _assert_equal(_on_gpu(core, op, operands), actual)


def refused(core: Core, op: Op) -> None:
    """Both devices refuse the call, in the same words."""
    operands = op.operands(core, integers())
    messages = []
    for run in _on_gpu, _on_cpu:
        try:
            run(core, op, operands)
        except CoreError as error:
            messages.append(str(error))
    assert len(messages) == 2 and messages[0] == messages[1], f"the errors were {messages}"


def matches(core: Core, op: Op, operands: Arrays, expected: np.ndarray) -> None:
    """The result equals one that is given."""
    np.testing.assert_array_equal(decode(_on_gpu(core, op, operands)[0]), expected)
