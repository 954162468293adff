"""Swaps the layers of a Keras model for those of tfops, and back."""

import functools
import warnings
from collections.abc import Callable

import keras
from keras import Layer

from tfops import layers
from tfops.layers._backend import require_tensorflow
from tfops.layers._conv_base import Convolution, Transposed
from tfops.models._attributes import awaits_build
from tfops.models._closures import captured_layers
from tfops.models._copier import Copier
from tfops.models._stock_parts import to_stock
from tfops.ops._conv_options import check_algorithm

_OURS = tuple(getattr(layers, name) for name in layers.__all__)
_TWINS = {
    getattr(keras.layers, ours.__name__): ours
    for ours in _OURS
    if getattr(keras.layers, ours.__name__, None) in ours.__bases__
}
_KERAS_2 = ("tf_keras.", "tensorflow.python.keras.")

# What takes a layer's place, if anything, and what to tell the user, if anything.
_Outcome = tuple[Layer | None, str | None]


def accelerate(
    model: keras.Model, *, algorithm: str = "auto", verbose: bool = False
) -> keras.Model:
    """Returns a copy of `model` with the layers of tfops in place of their stock twins.

    The two share their variables and their layers' settings: training, loading, adapting, freezing
    or quantizing one does so to both. If `model` is compiled, so is the copy, with the same
    optimizer. Layer names and weights files stay the same. A subclass of a Keras layer is left as
    it is.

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
    """Returns a copy of `model` with stock layers only. It shares what that of `accelerate` does.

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


def _check_model(verb: str, model: object) -> None:
    require_tensorflow(verb)
    if isinstance(model, Layer):
        return
    kind = type(model)
    if any(base.__module__.startswith(_KERAS_2) for base in kind.__mro__):
        raise ValueError(
            f"{verb} takes a Keras 3 model, got a {kind.__name__} of Keras 2 (tf_keras). Build it "
            "with `import keras`, since TF_USE_LEGACY_KERAS makes `tf.keras` Keras 2. To stay on "
            "Keras 2, call tfops.conv2d and the other functions in layers of your own."
        )
    raise ValueError(f"{verb} takes a Keras model, got {kind.__name__}")


def _convert(
    verb: str, model: keras.Model, decide: Callable[[Copier, Layer], _Outcome], verbose: bool
) -> keras.Model:
    _check_model(verb, model)
    targets = _OURS if verb == "revert" else tuple(_TWINS)
    captured = [layer for layer in captured_layers(model) if type(layer) in targets]
    seen: list[Layer] = []
    swapped: list[Layer] = []
    subclassed: set[str] = set()

    def convert(copier: Copier, layer: Layer) -> Layer | None:
        replacement, remark = decide(copier, layer)
        seen.append(layer)
        if layer in captured:
            remark = "left: a closure or a plain object holds the original, which still runs"
        elif replacement is not None and type(replacement) is not type(layer):
            swapped.append(layer)
            subclassed.update(type(x).__name__ for x in copier.parents if _makes_its_layers(x))
        if verbose and remark:
            print(f"{_describe(copier, layer)}: {remark}")
        return replacement

    result = Copier(convert).copy_model(model)
    if verbose:
        print(f"Swapped {len(swapped)} layers of {model.name}. Other kinds have no twin in tfops.")
    # Building a Sequential only builds its layers, which speak for themselves.
    if unbuilt := [x.name for x in seen if awaits_build(x) and type(x) is not keras.Sequential]:
        _warn(
            f"{', '.join(unbuilt)}: not built, so the two models will not share these variables, "
            f"and layers yet to be created are not swapped. Call the model once before {verb}()."
        )
    if captured:
        _warn(
            f"{', '.join(layer.name for layer in captured)}: held by a lambda, a closure or a "
            f"plain object, whose calls {verb}() cannot redirect. Keep such a layer in an "
            "attribute of a layer, and call it from a method."
        )
    if subclassed:
        _warn(
            f"{', '.join(sorted(subclassed))}: a subclass creates its layers anew when it is "
            f"loaded from a file. Call tfops.{verb}() again after loading it."
        )
    if verb == "accelerate" and not swapped and not any(isinstance(x, _OURS) for x in seen):
        _warn(
            f"{model.name}: nothing was swapped, so it will run no faster. tfops has twins of "
            "Keras's convolutions, Embedding and BatchNormalization; verbose=True tells why one "
            "was left."
        )
    return result


def _makes_its_layers(owner: Layer) -> bool:
    """A wrapper without `call`, such as a GAN, only trains the models that it is given."""
    kind = type(owner)
    return not kind.__module__.startswith("keras.") and kind.call is not keras.Model.call


def _warn(message: str) -> None:
    warnings.warn(message, stacklevel=4)  # The line that called `accelerate` or `revert`.
