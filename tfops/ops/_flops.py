"""Tells TensorFlow's FLOP counter, `tf.compat.v1.profiler`, what stock ops would count.

TensorFlow's way to do that is private, and only this module uses it.
"""

import math
from collections.abc import Callable
from typing import Any

import tensorflow as tf
from tensorflow.python.framework.ops import OpStats, RegisterStatistics

from tfops.ops._conv_options import ConvOptions

_Count = Callable[[tf.Operation], int]


def _counts(op_type: str) -> Callable[[_Count], _Count]:
    def register(count: _Count) -> _Count:
        def statistics(graph: tf.Graph, node: Any) -> OpStats:
            return OpStats("flops", count(graph.get_operation_by_name(node.name)))

        RegisterStatistics(op_type, "flops")(statistics)
        return count

    return register


def _sizes(tensor: tf.Tensor) -> list[int]:
    # The counter takes this ValueError to mean an incomplete shape, and reports it.
    tensor.shape.assert_is_fully_defined()
    return tensor.shape.as_list()


@_counts("Tfops>GemmConv")
def _forward(op: tf.Operation) -> int:
    _, filters, *biases = op.inputs
    products = math.prod(_sizes(filters)[:-1])
    return math.prod(_sizes(op.outputs[0])) * (2 * products + len(biases))


def _gradient(x: tf.Tensor, filters: tf.Tensor, options: ConvOptions) -> int:
    """Stock counts a window for each stride's worth of input, whatever the padding."""
    pixels = _sizes(x)
    del pixels[options.channel_axis]
    return 2 * math.prod(pixels) * math.prod(_sizes(filters)) // math.prod(options.strides)


@_counts("Tfops>GemmConvGradInput")
def _input_gradient(op: tf.Operation) -> int:
    return _gradient(op.outputs[0], op.inputs[1], ConvOptions.of(op))


@_counts("Tfops>GemmConvGradFilter")
def _filter_gradient(op: tf.Operation) -> int:
    return _gradient(op.inputs[0], op.outputs[0], ConvOptions.of(op))


@_counts("Tfops>GemmConvGradEpilogue")
def _bias_gradient(op: tf.Operation) -> int:
    """Stock counts the sums of a bias's gradient, and nothing for an activation's."""
    forward = op.inputs[1].op
    activated = op.get_attr("activation") != b"none"
    if activated and forward.type == "Tfops>GemmConv" and not forward.get_attr("num_bias"):
        return 0
    terms, sums = (math.prod(_sizes(output)) for output in op.outputs)
    return max(terms - sums, 0)
