"""Rewrites a SavedModel in stock ops.

Tracing with stock ops does not reach a function that was traced earlier, or loaded. So each op of
tfops that is left in the file becomes a call to a new function, which holds its stock form.

TensorFlow's ways to read saved functions and to fingerprint a model are private, and only this
module uses them.
"""

import copy
import re
from typing import Any

import tensorflow as tf
from tensorflow.core.framework.function_pb2 import FunctionDef
from tensorflow.core.framework.node_def_pb2 import NodeDef
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel
from tensorflow.python.saved_model.fingerprinting_utils import write_fingerprint
from tensorflow.python.saved_model.function_deserialization import load_function_def_library

from tfops.ops._conv_options import ConvOptions
from tfops.ops._dispatch import STOCK_FORMS

GRAPH_FILE = "saved_model.pb"
_PREFIX = "Tfops>"
_CONVOLUTIONS = ("Tfops>GemmConv", "Tfops>GemmConvGradInput", "Tfops>GemmConvGradFilter")
# The generated wrappers take these from their inputs.
_INFERRED_ATTRIBUTES = ("T", "Tindices", "dtype", "num_bias")


def make_portable(folder: str) -> None:
    path = tf.io.gfile.join(folder, GRAPH_FILE)
    with tf.io.gfile.GFile(path, "rb") as file:
        model = SavedModel.FromString(file.read())
    (meta_graph,) = model.meta_graphs
    library = meta_graph.graph_def.library
    to_rewrite = [function for function in library.function if _our_nodes(function)]
    if not to_rewrite:
        return
    # Loading infers the shapes that the stock forms need, and changes what it is given.
    loaded = load_function_def_library(copy.deepcopy(library))
    for function in to_rewrite:
        library.function.extend(_rewrite(function, loaded[function.signature.name].graph))
    listed = meta_graph.meta_info_def.stripped_op_list.op
    for op in [op for op in listed if op.name.startswith(_PREFIX)]:
        listed.remove(op)
    with tf.io.gfile.GFile(path, "wb") as file:
        file.write(model.SerializeToString(deterministic=True))
    write_fingerprint(folder)


def _our_nodes(function: FunctionDef) -> list[NodeDef]:
    return [node for node in function.node_def if node.op.startswith(_PREFIX)]


def _rewrite(function: FunctionDef, graph: tf.Graph) -> list[FunctionDef]:
    """Returns the functions that it now calls."""
    callees, renamed = [], {}
    for node in _our_nodes(function):
        op = graph.get_operation_by_name(node.name)
        callees.append(_stock_function(op, _variable_shape(function, node.input[0])))
        _turn_into_call(node, callees[-1])
        # A saved function names a tensor by its node, its output's name, and an index.
        for index, output in enumerate(op.op_def.output_arg):
            renamed[f"{node.name}:{output.name}:0"] = f"{node.name}:output:{index}"
    for node in function.node_def:
        node.input[:] = [renamed.get(name, name) for name in node.input]
    for result, name in list(function.ret.items()):
        function.ret[result] = renamed.get(name, name)
    return callees


def _variable_shape(function: FunctionDef, name: str) -> tf.TensorShape:
    """Unknown, unless `name` is an argument that holds a variable."""
    for argument in function.signature.input_arg:
        if argument.name == name and argument.handle_data:
            return tf.TensorShape(argument.handle_data[0].shape)
    return tf.TensorShape(None)


def _stock_function(op: tf.Operation, variable_shape: tf.TensorShape) -> FunctionDef:
    wrapper = "tfops" + re.sub("([A-Z])", r"_\1", op.type.removeprefix(_PREFIX)).lower()
    if wrapper not in STOCK_FORMS:
        raise ValueError(f"the export is not portable: {op.type} has no stock form")
    options = ConvOptions.of(op)._asdict() if op.type in _CONVOLUTIONS else {}
    others = {
        name: value.decode() if isinstance(value := op.get_attr(name), bytes) else value
        for name in (attribute.name for attribute in op.op_def.attr)
        if name not in options and name not in _INFERRED_ATTRIBUTES
    }

    def stock_form(*inputs: Any) -> Any:
        if op.type == "Tfops>ResourceGather":
            table = tf.raw_ops.ReadVariableOp(resource=inputs[0], dtype=op.get_attr("dtype"))
            table.set_shape(variable_shape)
            return STOCK_FORMS["tfops_gather"](table, inputs[1], **others)
        if op.type == "Tfops>GemmConv":
            inputs = (*inputs[:2], inputs[2:])  # The biases are one argument.
        return STOCK_FORMS[wrapper](*inputs, *options.values(), **others)

    specs = [tf.TensorSpec(x.shape, x.dtype) for x in op.inputs]
    return tf.function(stock_form, autograph=False).get_concrete_function(*specs).function_def


def _turn_into_call(node: NodeDef, callee: FunctionDef) -> None:
    signature = callee.signature
    node.op = "StatefulPartitionedCall" if signature.is_stateful else "PartitionedCall"
    for name in [name for name in node.attr if name != "_output_shapes"]:
        del node.attr[name]
    node.attr["f"].func.name = signature.name
    node.attr["Tin"].list.type.extend(argument.type for argument in signature.input_arg)
    node.attr["Tout"].list.type.extend(argument.type for argument in signature.output_arg)
