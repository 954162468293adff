"""Reads the attributes of an op whose gradient is wanted."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf


def attribute_reader(op: tf.Operation) -> Callable[[str], Any]:
    """As `op.get_attr`, but a string may come as `str` or as `bytes`.

    For an eager op, a tape passes a stand-in that lists names and values in turn. Its `get_attr`
    rebuilds each value, which for a convolution takes longer than a small pass does.
    """
    listed = getattr(op, "attrs", None)
    if not isinstance(listed, tuple | list):
        return op.get_attr
    return dict(zip(listed[::2], listed[1::2], strict=True)).__getitem__
