"""Finds the layers that a copy cannot redirect: those that closures and plain objects hold."""

import collections
import inspect
import types
from collections.abc import Iterator
from typing import Any

from keras import Layer

from tfops.models._attributes import state_of
from tfops.models._containers import leaves


def captured_layers(model: Layer) -> list[Layer]:
    """The layers that a lambda, a closure or a plain object among the attributes may call."""
    found: dict[Layer, None] = {}
    for owner in _family(model):
        for value in leaves(state_of(owner)):
            found |= dict.fromkeys(_reached(_kept_in(value), owner, set(), set()))
            # A layer and its methods are copied with the model.
            if callable(value) and not isinstance(getattr(value, "__self__", value), Layer):
                found |= dict.fromkeys(_reached(value, owner, set(), set()))
    return list(found)


def _kept_in(value: Any) -> list[Layer]:
    """The layers in a deque, or among the attributes of an object of the user's."""
    if isinstance(value, Layer | types.ModuleType) or type(value).__module__.startswith("keras."):
        return []
    is_deque = isinstance(value, collections.deque)
    held = list(value if is_deque else getattr(value, "__dict__", {}).values())
    return [x for x in leaves(held) if isinstance(x, Layer)]


def _family(layer: Layer) -> list[Layer]:
    return layer._flatten_layers()


def _reached(value: Any, owner: Layer, names: set[str], seen: set[Any]) -> Iterator[Layer]:
    """The layers that a function of `owner` may call, if it holds `value` and mentions `names`."""
    for item in leaves(value):
        if not callable(item) or (key := (id(item), frozenset(names))) in seen:
            continue
        seen.add(key)
        if isinstance(item, Layer) and owner not in _family(item):
            yield from _family(item)
        elif isinstance(item, Layer):
            # This is `self`, or a model round it. Calling it would never end, so the function can
            # only be after the attributes that it mentions.
            mentioned = [inspect.getattr_static(item, name, None) for name in names]
            for function in filter(inspect.isfunction, mentioned):
                yield from _reached(item, owner, names | _names(function.__code__), seen)
            attributes = [x for x in mentioned if not inspect.isfunction(x)]
            attributes += getattr(item, "layers", []) if names & {"layers", "get_layer"} else []
            yield from _reached(attributes, owner, names, seen)
        elif inspect.ismethod(item):
            yield from _reached(item.__self__, owner, {item.__name__}, seen)
        elif inspect.isfunction(item):
            mentions = _names(item.__code__)
            yield from _reached(_held_by(item, mentions), owner, mentions, seen)


def _names(code: types.CodeType) -> set[str]:
    """The attributes and globals that the code mentions, in its inner functions too."""
    inner = (_names(each) for each in code.co_consts if isinstance(each, types.CodeType))
    return set(code.co_names).union(*inner)


def _held_by(function: types.FunctionType, names: set[str]) -> list[Any]:
    cells = [cell.cell_contents for cell in function.__closure__ or () if _is_set(cell)]
    # Global functions are left out, or this would wander through whole libraries.
    named = [function.__globals__.get(name) for name in names]
    layers = [x for x in leaves(named) if isinstance(x, Layer)]
    return [cells, function.__defaults__, function.__kwdefaults__, layers]


def _is_set(cell: types.CellType) -> bool:
    return cell != types.CellType()
