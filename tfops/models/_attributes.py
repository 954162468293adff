"""Sorts the attributes that Keras and TensorFlow keep on a layer. All others are its state.

Each is listed by its whole name, since a user's attribute may begin as theirs do.
"""

from typing import Any

import keras
from keras import Layer
from keras.src.models.functional import Functional

# A model's traced steps, which call its own layers.
TRACED = frozenset({"train_function", "test_function", "predict_function"})

_LAYER = frozenset(
    {"build", "quantize", "_tracker", "_tracked", "_inbound_nodes", "_outbound_nodes"}
    | {"_losses", "_loss_ids", "_losses_override", "_setattr_hook", "_delete_tracking"}
    # TensorFlow's record of what a checkpoint holds, which it makes as attributes are set.
    | {"_self_setattr_tracking", "_self_update_uid", "_self_name_based_restores"}
    | {"_self_unconditional_checkpoint_dependencies", "_self_unconditional_dependency_names"}
    | {"_self_unconditional_deferred_dependencies", "_self_saveable_object_factories"}
)
_MODEL = _LAYER | TRACED | {"compile", "_eval_epoch_iterator", "_compiled_trainable_state"}
_FUNCTIONAL = _MODEL | (
    {"_inputs", "_inputs_struct", "_outputs", "_outputs_struct", "output_names"}
    | {"_nodes", "_nodes_by_depth", "_operations", "_operations_by_depth"}
)

_BUILT = frozenset({"built", "_called", "_build_shapes_dict", "_layers", "_path", "_parent_path"})
_COMPILED = _BUILT | (
    {"compiled", "optimizer", "loss", "steps_per_execution", "history", "_loss_tracker"}
    | {"_compile_config", "_compile_loss", "_compile_metrics", "_jit_compile", "_run_eagerly"}
)


def made_anew(layer: Layer) -> frozenset[str]:
    """What ties a layer to its own instance or graph, so that a copy cannot take it over."""
    if isinstance(layer, Functional):
        return _FUNCTIONAL
    return _MODEL if isinstance(layer, keras.Model) else _LAYER


def copied_once(layer: Layer) -> frozenset[str]:
    """What a copy starts from, and then keeps for itself: how it is built and compiled."""
    return _COMPILED if isinstance(layer, keras.Model) else _BUILT


def state_of(layer: Layer) -> dict[str, Any]:
    """The attributes that a copy takes over."""
    skipped = made_anew(layer)
    return {name: value for name, value in vars(layer).items() if name not in skipped}


def awaits_build(layer: Layer) -> bool:
    """Whether a `build` of the layer's own has yet to run, and perhaps to create variables."""
    return not layer.built and type(layer).build not in (Layer.build, keras.Model.build)
