"""Shows how the CPU would run a convolution."""

import dataclasses
from typing import Any

import tensorflow as tf

from tfops._library import raw_ops
from tfops.ops._autograph import do_not_convert
from tfops.ops._conv_options import ConvOptions
from tfops.ops._operands import FLOAT_TYPES
from tfops.ops._shapes import read_sizes, shape_carrier


@dataclasses.dataclass(frozen=True)
class PassPlan:
    """The algorithm of one pass, and the scratch memory that all its threads use together."""

    algorithm: str
    workspace_bytes: int

    def __str__(self) -> str:
        return f"{self.algorithm}, workspace {self.workspace_bytes / 1024:,.0f} KiB"


@dataclasses.dataclass(frozen=True)
class Plan:
    """The plans of a convolution's three passes."""

    forward: PassPlan
    backprop_input: PassPlan
    backprop_filter: PassPlan

    def __str__(self) -> str:
        return "\n".join(f"{name + ':':<17}{plan}" for name, plan in vars(self).items())


@do_not_convert
def explain(
    input_shape: Any,
    filter_shape: Any,
    strides: Any,
    padding: Any,
    data_format: str | None = None,
    dilations: Any = None,
    *,
    dtype: Any = "float32",
    algorithm: str = "auto",
) -> Plan:
    """Plans a 1-D, 2-D or 3-D convolution for this CPU and thread count, without running it.

    Args:
        input_shape, filter_shape: The shapes that `conv1d`, `conv2d` or `conv3d` would be given.
        strides, padding, data_format, dilations, algorithm: As in those functions.
        dtype: The operands' dtype.

    Returns:
        A printable plan. Its `forward`, `backprop_input` and `backprop_filter` each have an
        `algorithm` and `workspace_bytes`.

    Example:
        >>> explain([8, 56, 56, 64], [3, 3, 64, 64], 1, "SAME").forward.algorithm
        'winograd'
    """
    dtype = tf.as_dtype(dtype)
    if dtype not in FLOAT_TYPES:
        raise ValueError(f"dtype must be float16, bfloat16, float32 or float64, got {dtype.name}")
    shapes = read_sizes("input_shape", input_shape), read_sizes("filter_shape", filter_shape)
    if len(shapes[1]) not in (3, 4, 5):
        raise ValueError(f"filter_shape must have 3, 4 or 5 entries, got {shapes[1]}")
    options = ConvOptions.parse(
        len(shapes[1]) - 2, strides, padding, data_format, dilations, algorithm
    )
    with tf.init_scope(), tf.device("CPU:0"):
        carriers = (shape_carrier(shape, dtype) for shape in shapes)
        names, sizes = raw_ops.tfops_gemm_conv_plan(*carriers, **options._asdict())
    return Plan(
        *(
            PassPlan(name.decode(), int(size))
            for name, size in zip(names.numpy(), sizes.numpy(), strict=True)
        )
    )
