"""What saved graphs and callers depend on: the op definitions and the public signatures."""

import functools
import inspect

import keras
from tensorflow.core.framework.op_def_pb2 import OpList
from tensorflow.python.client import pywrap_tf_session

import tfops


def op_definitions():
    buffer = pywrap_tf_session.TF_GetAllOpList()
    ops = OpList.FromString(pywrap_tf_session.TF_GetBuffer(buffer)).op
    return {op.name: op for op in ops if op.name.startswith("Tfops>")}


def describe(function):
    """The parameters as they would be declared, each default by its repr."""
    # Early releases of Python 3.11 would describe the __new__ that a layer inherits.
    if isinstance(function, type) and issubclass(function, keras.Layer):
        function = functools.partial(function.__init__, None)
    parameters = inspect.signature(function).parameters.values()
    plain = [parameter.replace(annotation=parameter.empty) for parameter in parameters]
    return {
        "positional": [
            f"{p}, /" if p.kind == p.POSITIONAL_ONLY else str(p)
            for p in plain
            if p.kind <= p.POSITIONAL_OR_KEYWORD
        ],
        "others": [str(p) for p in plain if p.kind > p.POSITIONAL_OR_KEYWORD],
    }


def signatures():
    return {
        f"{module.__name__}.{name}": describe(getattr(module, name))
        for module in (tfops, tfops.layers, tfops.testing)
        for name in module.__all__
        if callable(getattr(module, name))
    }


def op_breaks(old, new):
    """Why a graph that holds the op `old` could fail, or change its meaning, under `new`."""
    if (old.input_arg, old.output_arg) != (new.input_arg, new.output_arg):
        yield "its inputs or outputs changed"
    if old.is_stateful != new.is_stateful:
        yield "it gained or lost state"
    attributes = {attribute.name: attribute for attribute in new.attr}
    for before in old.attr:
        after = attributes.pop(before.name, None)
        if after is None or after.type != before.type:
            yield f"{before.name} is gone, or has another type"
        elif before.HasField("default_value") and after.default_value != before.default_value:
            yield f"{before.name} has another default"
        elif not _allows_all(before, after):
            yield f"{before.name} allows fewer values"
    for name, added in attributes.items():
        if not added.HasField("default_value"):
            yield f"{name} is new, and has no default"


def _allows_all(before, after):
    if after.has_minimum and not (before.has_minimum and after.minimum <= before.minimum):
        return False
    old, new = ({*a.allowed_values.list.s, *a.allowed_values.list.type} for a in (before, after))
    return not new or (bool(old) and old <= new)


def signature_breaks(old, new):
    """Why a call that suits the signature `old` could fail, or change its meaning, under `new`."""
    kept = len(old["positional"])
    if new["positional"][:kept] != old["positional"]:
        yield "its positional parameters changed"
    if "*args" in old["others"] and len(new["positional"]) > kept:
        yield "a new parameter takes what went to *args"
    rest = new["positional"][kept:] + new["others"]
    yield from (f"{p} is gone, or has another default" for p in old["others"] if p not in rest)
    for added in set(rest) - set(old["others"]):
        if "=" not in added and not added.startswith("*"):
            yield f"{added} is new, and has no default"
