"""Copies a tree of layers but not its variables.

`keras.models.clone_model` goes through configs, so it makes new variables, and cannot reach into a
subclassed model. Copying attributes does both jobs, at the price of knowing Keras's private ones.
That knowledge is here, in `_attributes` and in `_mirror`.
"""

from collections.abc import Callable
from typing import Any

import keras
from keras import Layer

from tfops.models._attributes import Functional, awaits_build, state_of
from tfops.models._containers import substitute
from tfops.models._mirror import Counterparts, Link, assign, compile_apart, connect

_VARIABLE_STORES = ("trainable_variables", "non_trainable_variables")


class Copier:
    """Copies each layer once, so that shared layers stay shared."""

    def __init__(self, convert: Callable[["Copier", Layer], Layer | None]) -> None:
        """`convert` gives what takes a layer's place, or None for a plain copy."""
        self._convert = convert
        self._copies: dict[int, Any] = {}
        self._counterparts = Counterparts()
        self._links: list[tuple[Layer, Layer, Link]] = []
        self.parents: list[Layer] = []  # Of the layer that is being converted, outermost first.

    def copy_model(self, model: Layer) -> Layer:
        """Returns a copy that stays in the state of `model`."""
        result = self._copy(model)
        # Only now, so that a conversion that fails leaves `model` as it was.
        for layer, copy, link in self._links:
            connect(layer, copy, link)
            if isinstance(layer, keras.Model):
                compile_apart(layer, inherited=False)
                compile_apart(copy, inherited=copy.compiled)
        return result

    def copy_as(self, kind: type[Layer], layer: Layer, **changes: Any) -> Layer:
        """An instance of `kind` with the state of `layer`, and then `changes`."""
        copy = self._copies[id(layer)] = Layer.__new__(kind)
        self.parents.append(layer)
        if isinstance(layer, Functional):
            Functional.__init__(copy, *self._replay(layer), name=layer.name)
        else:
            base = keras.Model if isinstance(layer, keras.Model) else Layer
            base.__init__(copy, name=layer.name)

        stores = [store for _, store in layer._tracker.config.values()]
        for name, value in (state_of(layer) | changes).items():
            if not any(value is store for store in stores):
                copied = substitute(value, self._copy)
                # Building may yet fill a container with layers.
                assign(copy, name, copied, share=copied is value and layer.built)
        self._copy_stores(layer, copy)
        if not awaits_build(layer):
            self._links.append((layer, copy, Link(self._counterparts, fixed=set(changes))))
        self.parents.pop()
        return copy

    def tie(self, layer: Layer, part: Layer) -> None:
        """Makes a new layer that does a part of the work of `layer` follow its policies."""
        link = Link(self._counterparts, only={"_trainable", "_dtype_policy"})
        self._links.append((layer, part, link))

    def _copy(self, value: Any) -> Any:
        """Copies a layer or a tensor of a model's graph. Anything else is shared."""
        if isinstance(value, Layer) and id(value) not in self._copies:
            if isinstance(value, keras.layers.InputLayer):
                copy = type(value).from_config(value.get_config())
                self._copies[id(value.output)] = copy.output
            elif (copy := self._convert(self, value)) is None:
                copy = self.copy_as(type(value), value)
            self._copies[id(value)] = copy
            self._counterparts.add(value, copy)
        return self._copies.get(id(value), value)

    def _copy_stores(self, layer: Layer, copy: Layer) -> None:
        """The stores fix the order of the weights, and hold those that no attribute does."""
        source, target = layer._tracker, copy._tracker
        for name, (_, store) in source.config.items():
            if name in _VARIABLE_STORES and not awaits_build(layer):
                # One list for both, so that each has the variables that the other adds later.
                target.config[name] = source.config[name]
                target.stored_ids[name] = source.stored_ids[name]
                vars(copy)[f"_{name}"] = store
            else:
                items = [self._copy(item) for item in store]
                target.config[name][1][:] = items
                target.stored_ids[name] = set(map(id, items))
        if source.locked:
            copy._lock_state()

    def _replay(self, model: keras.Model) -> tuple[Any, Any]:
        """Calls the copies of a functional model's layers, and returns new inputs and outputs."""
        for depth in sorted(model._nodes_by_depth, reverse=True):
            for node in model._nodes_by_depth[depth]:
                operation = self._copy_operation(node.operation)
                if not node.is_input:
                    arguments, keywords = node.arguments.fill_in(self._copies)
                    outputs = keras.tree.flatten(operation(*arguments, **keywords))
                    self._copies.update(zip(map(id, node.outputs), outputs, strict=True))
        return keras.tree.map_structure(self._copy, (model.input, model.output))

    def _copy_operation(self, operation: keras.Operation) -> keras.Operation:
        if not isinstance(operation, Layer) and id(operation) not in self._copies:
            copy = self._copies[id(operation)] = keras.Operation.__new__(type(operation))
            vars(copy).update(vars(operation), _inbound_nodes=[], _outbound_nodes=[])
        return self._copy(operation)
