"""Looks into the containers and callables in which a layer may keep other layers."""

import collections
import functools
import inspect
import types
from collections.abc import Callable
from typing import Any

import tensorflow as tf
from keras import Layer

_TfFunction = tf.__internal__.function.Function


def substitute(value: Any, replace: Callable[[Any], Any]) -> Any:
    """Applies `replace` to all that `value` holds. What this does not change is not copied."""
    if inspect.ismethod(value) and isinstance(value.__self__, Layer):
        return _rebind(value, replace(value.__self__))
    old = _contents(value)
    if old is None:
        return replace(value)
    new = [substitute(item, replace) for item in old]
    unchanged = all(a is b for a, b in zip(old, new, strict=True))
    return value if unchanged else _refill(value, new)


def leaves(value: Any, within: tuple[int, ...] = ()) -> list[Any]:
    """All that `value` holds, at any depth, or else `value` itself."""
    items = _contents(value)
    if items is None or id(value) in within:  # A container may hold itself.
        return [value]
    return [leaf for item in items for leaf in leaves(item, (*within, id(value)))]


def _contents(value: Any) -> list[Any] | None:
    if isinstance(value, functools.partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, _TfFunction):
        return [value.python_function]
    if isinstance(value, dict):
        return list(value.items())
    return list(value) if isinstance(value, list | set | tuple) else None


def _refill(value: Any, items: list[Any]) -> Any:
    """A container of the kind of `value`. Keras wraps it again when it becomes an attribute."""
    if isinstance(value, functools.partial):
        function, arguments, keywords = items
        copy = type(value)(function, *arguments, **keywords)
        vars(copy).update(vars(value))
        return copy
    if isinstance(value, _TfFunction):
        return value._clone(*items)  # With the same options, and nothing traced yet.
    if isinstance(value, tuple):
        return getattr(value, "_make", type(value))(items)
    kinds = (collections.OrderedDict, dict, set, list)
    return next(kind for kind in kinds if isinstance(value, kind))(items)


def _rebind(method: Any, owner: Layer) -> Any:
    """The same method of `owner`, whose class may override it."""
    if owner is method.__self__:
        return method
    name = method.__name__
    inherited = getattr(type(method.__self__), name, None) is method.__func__
    function = getattr(type(owner), name, method.__func__) if inherited else method.__func__
    return types.MethodType(function, owner)
