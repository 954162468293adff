"""Copies a tree of layers but not its variables.

`keras.models.clone_model` goes through configs, so it makes new variables, and cannot reach into a
subclassed model. Copying attributes does both jobs, at the price of knowing Keras's private ones.
All that knowledge is here.
"""

import collections
import functools
import inspect
import types
from collections.abc import Callable
from typing import Any

import keras
from keras import Layer
from keras.src.models.functional import Functional

# Attributes that tie a layer to its own instance or graph. A copy makes them anew.
_OWN = {"build", "quantize", "_tracker", "_tracked", "_inbound_nodes", "_outbound_nodes"}
_GRAPH = {"_inputs", "_inputs_struct", "_outputs", "_outputs_struct", "output_names"}
_GRAPH |= {"_nodes", "_nodes_by_depth", "_operations", "_operations_by_depth"}
_TRACED = {"train_function", "test_function", "predict_function", "_eval_epoch_iterator"}
_COMPILED = {"compiled", "optimizer", "loss", "steps_per_execution", "history", "_loss_tracker"}
_COMPILED |= {"_compile_config", "_compile_loss", "_compile_metrics", "_compiled_trainable_state"}
_COMPILED |= {"_jit_compile", "_run_eagerly"}


class Copier:
    """Copies each layer once, so that shared layers stay shared."""

    def __init__(self, convert: Callable[["Copier", Layer], Layer | None]) -> None:
        """`convert` gives what takes a layer's place, or None for a plain copy."""
        self._convert = convert
        self._copies: dict[int, Any] = {}
        self.parents: list[Layer] = []  # Of the layer that is being converted, outermost first.

    def __call__(self, value: Any) -> Any:
        """Copies layers and what holds them. Anything else is shared."""
        if id(value) in self._copies:
            return self._copies[id(value)]
        if isinstance(value, keras.layers.InputLayer):
            return self._copy_input(value)
        if isinstance(value, Layer):
            copy = self._convert(self, value)
            self._copies[id(value)] = self.copy_as(type(value), value) if copy is None else copy
            return self._copies[id(value)]
        if inspect.ismethod(value) and isinstance(value.__self__, Layer):
            return self._rebind(value)
        if isinstance(value, functools.partial):
            return self._copy_partial(value)
        if isinstance(value, dict):
            kind = collections.OrderedDict if isinstance(value, collections.OrderedDict) else dict
            return kind((self(key), self(item)) for key, item in value.items())
        if isinstance(value, list):
            return [self(item) for item in value]
        if isinstance(value, set):
            return {self(item) for item in value}
        if isinstance(value, tuple):
            return getattr(value, "_make", type(value))([self(item) for item in value])
        return value

    def copy_as(self, kind: type[Layer], layer: Layer, **changes: Any) -> Layer:
        """An uncompiled instance of `kind` with the state of `layer`, and then `changes`."""
        copy = self._copies[id(layer)] = Layer.__new__(kind)
        self.parents.append(layer)
        skipped = set(_OWN)
        if isinstance(layer, Functional):
            Functional.__init__(copy, *self._replay(layer), name=layer.name)
            skipped |= _GRAPH
        else:
            base = keras.Model if isinstance(layer, keras.Model) else Layer
            base.__init__(copy, name=layer.name)
        if isinstance(layer, keras.Model):
            skipped |= _TRACED | _COMPILED if layer.compiled else _TRACED

        stores = {name: store for name, (_, store) in layer._tracker.config.items()}
        for name, value in (vars(layer) | changes).items():
            is_store = any(value is store for store in stores.values())
            # TensorFlow tracks checkpoint dependencies in `_self_*`, as attributes are set.
            if not (name in skipped or is_store or name.startswith("_self_")):
                setattr(copy, name, self(value))
        # The stores fix the order of the weights, and hold those that no attribute does.
        for name, store in stores.items():
            items = self(store)
            copy._tracker.config[name][1][:] = items
            copy._tracker.stored_ids[name] = set(map(id, items))
        if layer._tracker.locked:
            copy._lock_state()
        self.parents.pop()
        return copy

    def _rebind(self, method: Any) -> Any:
        """The same method of the copy, which the copy's class may override."""
        owner, name = self(method.__self__), method.__name__
        inherited = getattr(type(method.__self__), name, None) is method.__func__
        function = getattr(type(owner), name, method.__func__) if inherited else method.__func__
        return types.MethodType(function, owner)

    def _copy_partial(self, call: functools.partial[Any]) -> Any:
        copy = type(call)(self(call.func), *self(call.args), **self(call.keywords))
        vars(copy).update(vars(call))
        return copy

    def _copy_input(self, layer: Layer) -> Layer:
        copy = self._copies[id(layer)] = type(layer).from_config(layer.get_config())
        self._copies[id(layer.output)] = copy.output
        return copy

    def _replay(self, model: keras.Model) -> tuple[Any, Any]:
        """Calls the copies of a functional model's layers, and returns new inputs and outputs."""
        for depth in sorted(model._nodes_by_depth, reverse=True):
            for node in model._nodes_by_depth[depth]:
                operation = self._copy_operation(node.operation)
                if not node.is_input:
                    arguments, keywords = node.arguments.fill_in(self._copies)
                    outputs = keras.tree.flatten(operation(*arguments, **keywords))
                    self._copies.update(zip(map(id, node.outputs), outputs, strict=True))
        return keras.tree.map_structure(self, (model.input, model.output))

    def _copy_operation(self, operation: keras.Operation) -> keras.Operation:
        if not isinstance(operation, Layer) and id(operation) not in self._copies:
            copy = self._copies[id(operation)] = keras.Operation.__new__(type(operation))
            vars(copy).update(vars(operation), _inbound_nodes=[], _outbound_nodes=[])
        return self(operation)
