"""Swaps the layers of a Keras model for those of tfops, and back."""

import functools
import warnings
from collections.abc import Callable

import keras
from keras import Layer

from tfops import layers
from tfops.layers._backend import require_tensorflow
from tfops.layers._conv_base import Convolution, Transposed
from tfops.models._copier import Copier
from tfops.models._stock_parts import to_stock
from tfops.ops._conv_options import check_algorithm

_OURS = tuple(getattr(layers, name) for name in layers.__all__)
_TWINS = {
    getattr(keras.layers, ours.__name__): ours
    for ours in _OURS
    if hasattr(keras.layers, ours.__name__)
}

# What takes a layer's place, if anything, and what to tell the user, if anything.
_Outcome = tuple[Layer | None, str | None]


def accelerate(
    model: keras.Model, *, algorithm: str = "auto", verbose: bool = False
) -> keras.Model:
    """Returns a copy of `model` with the layers of tfops in place of their stock twins.

    The copy is uncompiled, and shares the variables of `model`: training one trains both. Layer
    names and weights files stay the same. A subclass of a Keras layer is left as it is.

    Args:
        model: A functional, sequential or subclassed model that has been built.
        algorithm: For every convolution, as in `tfops.conv2d`. With `"auto"`, layers that are
            already those of tfops keep their own.
        verbose: Whether to print what was swapped, what was left, and why.

    Example:
        >>> model = keras.Sequential([keras.Input([8, 8, 3]), keras.layers.Conv2D(4, 3)])
        >>> fast = accelerate(model)
        >>> type(fast.layers[0]).__module__, fast.weights[0] is model.weights[0]
        ('tfops.layers.conv', True)
    """
    check_algorithm(algorithm)
    return _convert("accelerate", model, functools.partial(_speed_up, algorithm), verbose)


def revert(model: keras.Model) -> keras.Model:
    """Returns an uncompiled copy of `model` with stock layers only. It shares the variables.

    A layer with arguments that Keras refuses becomes a `keras.Sequential` of the same name, such as
    a `ZeroPadding2D` and a `Conv2D`.

    Raises:
        ValueError: If stock layers cannot express one of the layers. The message names it.
    """
    return _convert("revert", model, _slow_down, verbose=False)


def _speed_up(algorithm: str, copier: Copier, layer: Layer) -> _Outcome:
    kind = type(layer)
    if kind in _TWINS:
        if _is_patched(layer):
            return None, "left: a method was replaced, so it may compute something else"
        ours = _TWINS[kind]
        changes: dict[str, object] = {"groups": 1} if issubclass(ours, Transposed) else {}
        changes |= {"algorithm": algorithm} if issubclass(ours, Convolution) else {}
        return copier.copy_as(ours, layer, **changes), "swapped"
    if isinstance(layer, _OURS):
        if isinstance(layer, Convolution) and algorithm != "auto":
            return copier.copy_as(kind, layer, algorithm=algorithm), f"set to {algorithm!r}"
        return None, "left: it already runs on tfops"
    if isinstance(layer, tuple(_TWINS)):
        return None, "left: a subclass may compute something else"
    return None, None


def _slow_down(copier: Copier, layer: Layer) -> _Outcome:
    if not isinstance(layer, _OURS):
        return None, None
    try:
        if type(layer) not in _OURS:
            raise NotImplementedError("it is a subclass, which may compute something else")
        if _is_patched(layer):
            raise NotImplementedError("a method was replaced, so it may compute something else")
        return to_stock(copier, layer), None
    except NotImplementedError as reason:
        raise ValueError(f"cannot revert {_describe(copier, layer)}: {reason}") from None


def _is_patched(layer: Layer) -> bool:
    return not vars(layer).keys().isdisjoint({"call", "convolution_op"})


def _describe(copier: Copier, layer: Layer) -> str:
    path = "/".join(each.name for each in [*copier.parents[1:], layer])
    return f"{path} ({type(layer).__name__})"


def _convert(
    verb: str, model: keras.Model, decide: Callable[[Copier, Layer], _Outcome], verbose: bool
) -> keras.Model:
    require_tensorflow(verb)
    if not isinstance(model, Layer):
        raise ValueError(f"{verb} takes a Keras model, got {type(model).__name__}")
    swapped: list[Layer] = []
    subclassed: set[str] = set()

    def convert(copier: Copier, layer: Layer) -> Layer | None:
        replacement, remark = decide(copier, layer)
        if verbose and remark:
            print(f"{_describe(copier, layer)}: {remark}")
        if replacement is not None and type(replacement) is not type(layer):
            swapped.append(layer)
            owners = map(type, copier.parents)
            subclassed.update(t.__name__ for t in owners if not t.__module__.startswith("keras."))
        return replacement

    result = Copier(convert)(model)
    if verbose:
        print(f"Swapped {len(swapped)} layers of {model.name}. Other kinds have no twin in tfops.")
    if unbuilt := [layer.name for layer in [model, *swapped] if not layer.built]:
        warnings.warn(
            f"{', '.join(unbuilt)}: not built, so the two models will not share these variables, "
            f"and layers yet to be created are not swapped. Call the model once before {verb}().",
            stacklevel=3,
        )
    if subclassed:
        warnings.warn(
            f"{', '.join(sorted(subclassed))}: a subclass creates its layers anew when it is "
            f"loaded from a file. Call tfops.{verb}() again after loading it.",
            stacklevel=3,
        )
    return result
