"""Keeps AutoGraph from rewriting a function."""

from collections.abc import Callable
from typing import Any, TypeVar

import tensorflow as tf

Function = TypeVar("Function", bound=Callable[..., Any])


def do_not_convert(function: Function) -> Function:
    """TensorFlow's decorator has no types, and would hide the signature from a type checker."""
    return tf.autograph.experimental.do_not_convert(function)
