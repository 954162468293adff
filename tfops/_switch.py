"""The switch for the graph pass in cc/tensorflow/graph."""

import contextlib
import ctypes
import threading

from tensorflow.python.eager import context

from tfops import _eager_keras, _machine
from tfops._library import c_api
from tfops.ops._conv_options import check_algorithm

c_api.tfops_switch.restype = ctypes.c_char_p
c_api.tfops_set_switch.restype = None
c_api.tfops_set_switch.argtypes = [ctypes.c_char_p]

_lock = threading.Lock()


def enable(*, algorithm: str = "auto") -> contextlib.AbstractContextManager[object]:
    """From now on, in the whole process, runs stock TensorFlow's ops on tfops where it can.

    That holds for functions that were traced earlier too. Models, graphs and saved files stay as
    they are. In a `with` statement, the end of the block restores the state from before the call.

    Args:
        algorithm: As in `tfops.conv2d`. A convolution that it cannot serve gets `"auto"`.

    Example:
        >>> with enable():
        ...     y = tf.nn.conv2d(tf.ones([1, 8, 8, 3]), tf.ones([3, 3, 3, 4]), 1, "SAME")
        ...     is_enabled()
        True
    """
    check_algorithm(algorithm)
    _machine.active_isa()  # It raises now what would otherwise fail every op.
    return switch_to(algorithm)


def disable() -> None:
    """Goes back to stock TensorFlow's ops, and to their bits."""
    switch_to(None)


def is_enabled() -> bool:
    """Whether `enable` is in force."""
    return current() is not None


def current() -> str | None:
    """The algorithm that is in force, or None while the switch is off."""
    name = c_api.tfops_switch()
    return name and name.decode()


def switch_to(algorithm: str | None) -> contextlib.AbstractContextManager[object]:
    """Takes effect at once. The result's `__exit__` undoes it."""
    with _lock:
        earlier = current()
        if algorithm != earlier:
            c_api.tfops_set_switch(algorithm and algorithm.encode())
            _follow()
    undo = contextlib.ExitStack()
    undo.callback(switch_to, earlier)
    return undo


def _follow() -> None:
    _eager_keras.redirect(is_enabled())
    # The pass sees a graph only as it is instantiated. This does not start TensorFlow's runtime.
    context.context().clear_kernel_cache()


if is_enabled():  # By TFOPS_ENABLE.
    _follow()
