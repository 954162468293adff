"""Keeps a layer and its copies in one state.

Shared variables are not enough. `adapt`, `trainable`, LoRA, quantization and dtype policies all end
in assignments to a layer's attributes, and so does the loading of a `Normalization`'s weights. So
what is assigned to, or deleted from, one of the linked layers is repeated on the others.
"""

import contextlib
import contextvars
import functools
import inspect
import weakref
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import keras
import tensorflow as tf
from keras import Layer

from tfops.layers._conv_base import Convolution
from tfops.models._attributes import TRACED, copied_once, made_anew
from tfops.models._containers import substitute

_paused = contextvars.ContextVar("paused", default=False)


class Counterparts:
    """Which layer of one model stands for which of the other. It keeps neither model alive."""

    def __init__(self) -> None:
        self._others: weakref.WeakKeyDictionary[Layer, Any] = weakref.WeakKeyDictionary()

    def add(self, layer: Layer, other: Layer) -> None:
        self._others[layer], self._others[other] = weakref.ref(other), weakref.ref(layer)

    def __call__(self, value: Any) -> Any:
        """The layer that stands for `value`. Both models share anything else."""
        known = isinstance(value, Layer) and value in self._others
        other = self._others[value]() if known else None
        return value if other is None else other

    def models(self) -> list[keras.Model]:
        """Both models, and those that are nested in them."""
        return [layer for layer in self._others if isinstance(layer, keras.Model)]


class Link(NamedTuple):
    """What passes between two layers."""

    counterparts: Counterparts
    fixed: Collection[str] = ()  # Attributes that differ by design, so that neither may change.
    only: Collection[str] | None = None  # If given, no other attribute passes.


def connect(layer: Layer, copy: Layer, link: Link) -> None:
    _mirror_of(layer).links[copy] = _mirror_of(copy).links[layer] = link
    # A copy of a copy must go on following the first layer when its user drops the second.
    _mirror_of(copy).source = layer


def compile_apart(model: keras.Model, inherited: bool) -> None:
    """Makes `model.compile` leave the other models alone, and forget an `inherited` compilation."""
    compile_model = model.compile

    @functools.wraps(compile_model)
    def compile(*args: Any, **kwargs: Any) -> Any:
        nonlocal inherited
        with _pause():
            if inherited:
                # Keras would keep the earlier loss or metrics unless it is given new ones.
                model.loss = model._compile_loss = model._compile_metrics = None
                inherited = False
            return compile_model(*args, **kwargs)

    vars(model).setdefault("compile", compile)


def assign(layer: Layer, name: str, value: Any, share: bool) -> None:
    """Sets an attribute. With `share` it is `value` itself, so that changes within it show."""
    locked, layer._tracker.locked = layer._tracker.locked, False
    try:
        Layer.__setattr__(layer, name, value)
    finally:
        layer._tracker.locked = locked
    if share:
        vars(layer)[name] = value  # Keras has stored a copy of a container.


class _Mirror:
    """Takes the place of two methods that a layer calls to set and to delete an attribute."""

    def __init__(self, layer: Layer) -> None:
        self.layer = layer
        self.source: Layer | None = None
        self.links: weakref.WeakKeyDictionary[Layer, Link] = weakref.WeakKeyDictionary()
        self._private = made_anew(layer) | copied_once(layer)
        if isinstance(layer, Convolution):
            # The algorithm changes no convolution's meaning, and each copy is given its own.
            self._private |= {"algorithm"}
        vars(layer).update(_setattr_hook=self, _delete_tracking=self._delete)

    def __call__(self, name: str, value: Any) -> tuple[str, Any]:
        """Returns the assignment that Keras is to make."""
        layer = self.layer
        if _paused.get() or not self.links:
            return name, value
        if name in TRACED and isinstance(layer, keras.Model):
            # Keras drops a traced step that is out of date, as after `quantize`.
            if value is None or getattr(layer, name) is not None:
                with _pause():
                    for _, other, _ in self._steps(name):
                        _retrace(other, [name])
            return name, value
        # A property's setter comes back here with what it stores.
        if name in self._private or inspect.isdatadescriptor(getattr(type(layer), name, None)):
            return name, value

        steps = self._steps(name)
        with _pause():
            Layer.__setattr__(layer, name, value)
            for source, other, link in steps:
                _repeat(name, source, other, link.counterparts)
            if _is_statistic(layer, value):
                for model in {model for *_, link in steps for model in link.counterparts.models()}:
                    _retrace(model, TRACED)
        # The work is done, so Keras gets an assignment that changes nothing.
        return "_setattr_hook", self

    def _delete(self, name: str) -> None:
        if not (_paused.get() or name in self._private):
            with _pause():
                for _, other, _ in self._steps(name):
                    if name in vars(other):
                        delattr(other, name)
        type(self.layer)._delete_tracking(self.layer, name)

    def _steps(self, name: str, came_from: Layer | None = None) -> list[tuple[Layer, Layer, Link]]:
        """The links along which a change to `name` spreads, in order. They form a tree."""
        steps = []
        for other, link in list(self.links.items()):
            if name in link.fixed:
                raise ValueError(
                    f"cannot change {name} of {self.layer.name}: its copy from tfops.accelerate or "
                    "tfops.revert expresses it in another way. Change it before converting."
                )
            if other is not came_from and (link.only is None or name in link.only):
                steps += [(self.layer, other, link), *_mirror_of(other)._steps(name, self.layer)]
        return steps


def _mirror_of(layer: Layer) -> _Mirror:
    return vars(layer).get("_setattr_hook") or _Mirror(layer)


def _is_statistic(layer: Layer, value: Any) -> bool:
    """Whether `value` is a result of `adapt`, which a traced step would hold as a constant."""
    return hasattr(layer, "adapt") and isinstance(value, tf.Tensor) and tf.executing_eagerly()


def _retrace(model: keras.Model, steps: Collection[str]) -> None:
    """Steps are replaced and not dropped, since the model may be in the middle of `fit`."""
    for name in steps:
        if getattr(model, name) is not None:
            getattr(model, f"make_{name}")(force=True)


def _repeat(name: str, source: Layer, other: Layer, counterparts: Counterparts) -> None:
    value = getattr(source, name)
    if name == "_functional" and isinstance(source, keras.Sequential):
        # `add` and `pop` drop the graph and then make a new one. Each model needs its own.
        other._layers = [counterparts(layer) for layer in source._layers]
        other._functional, other.built = None, False
        if value is not None:
            other.build(value.input_shape)
    else:
        translated = substitute(value, counterparts)
        assign(other, name, translated, share=translated is value)


@contextlib.contextmanager
def _pause() -> Iterator[None]:
    token = _paused.set(True)
    try:
        yield
    finally:
        _paused.reset(token)
