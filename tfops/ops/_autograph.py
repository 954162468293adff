"""Keeps AutoGraph from rewriting a function."""

from collections.abc import Callable
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])


def do_not_convert(function: Function) -> Function:
    """Sets the mark that TensorFlow's decorator sets, without its wrapper, which slows each call.

    AutoGraph does not look into a marked function, and so never sees what that function calls.
    """
    vars(function)["autograph_info__"] = None
    return function
