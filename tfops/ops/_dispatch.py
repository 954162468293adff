"""Decides whether a call makes an op of tfops or, for a portable export, stock ops."""

import contextlib
import contextvars
from collections.abc import Callable, Iterator
from typing import Any

from tfops import _library
from tfops.ops import _stock_conv, _stock_movement
from tfops.ops._converters import converting_to

# Each takes the arguments of the generated wrapper whose place it takes.
STOCK_FORMS: dict[str, Callable[..., Any]] = {
    "tfops_gemm_conv": _stock_conv.forward,
    "tfops_gemm_conv_grad_input": _stock_conv.input_gradient,
    "tfops_gemm_conv_grad_filter": _stock_conv.filter_gradient,
    "tfops_gemm_conv_grad_epilogue": _stock_conv.epilogue_gradient,
    "tfops_gather": _stock_movement.gather,
    "tfops_resource_gather": _stock_movement.resource_gather,
    "tfops_gather_grad": _stock_movement.gather_gradient,
    "tfops_nchw_to_nhwc": _stock_movement.nchw_to_nhwc,
    "tfops_nhwc_to_nchw": _stock_movement.nhwc_to_nchw,
}
_portable = contextvars.ContextVar("portable", default=False)


def is_portable() -> bool:
    return _portable.get() or converting_to() is not None


class _RawOps:
    # Not __getattr__, which Python calls only after an ordinary look-up has raised.
    def __getattribute__(self, name: str) -> Any:
        if is_portable() and name in STOCK_FORMS:
            return STOCK_FORMS[name]
        return getattr(_library.raw_ops, name)


raw_ops = _RawOps()


@contextlib.contextmanager
def stock_ops() -> Iterator[None]:
    """Affects what is traced within it, and so not a `tf.function` that was traced earlier."""
    token = _portable.set(True)
    try:
        yield
    finally:
        _portable.reset(token)
