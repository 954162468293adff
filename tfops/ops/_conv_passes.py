"""The three passes of convolution, and their gradients.

The passes are the partial derivatives of one trilinear form in the input, the filter and the output
gradient. So the gradient of each is the other two, and gradients of any order need no other op.
"""

import tensorflow as tf

from tfops.ops._attributes import attribute_reader
from tfops.ops._conv_options import ConvOptions
from tfops.ops._dispatch import raw_ops
from tfops.ops._shapes import carrier_like


def forward(
    x: tf.Tensor,
    filters: tf.Tensor,
    options: ConvOptions,
    bias: tf.Tensor | None = None,
    activation: str = "none",
    name: str | None = None,
) -> tf.Tensor:
    biases = [] if bias is None else [bias]
    return raw_ops.tfops_gemm_conv(x, filters, biases, *options, activation=activation, name=name)


def input_gradient(
    carrier: tf.Tensor,
    filters: tf.Tensor,
    dy: tf.Tensor,
    options: ConvOptions,
    name: str | None = None,
) -> tf.Tensor:
    return raw_ops.tfops_gemm_conv_grad_input(carrier, filters, dy, *options, name=name)


def filter_gradient(
    x: tf.Tensor, carrier: tf.Tensor, dy: tf.Tensor, options: ConvOptions, name: str | None = None
) -> tf.Tensor:
    return raw_ops.tfops_gemm_conv_grad_filter(x, carrier, dy, *options, name=name)


def _needs(op: tf.Operation, index: int) -> bool:
    # A tape says which inputs it does not watch. In a graph, unused gradients are pruned.
    return index not in (getattr(op, "skip_input_indices", None) or ())


def _activation_of(op: tf.Operation) -> str:
    return tf.compat.as_str(attribute_reader(op)("activation") or "none")


@tf.RegisterGradient("Tfops>GemmConv")
def _forward_gradient(op: tf.Operation, dy: tf.Tensor) -> list[tf.Tensor | None]:
    x, filters, *biases = op.inputs
    options = ConvOptions.of(op)
    activation = _activation_of(op)
    bias_gradient = None
    if activation != "none" or (biases and _needs(op, 2)):
        # Without an activation the output is not read, and a graph need not keep it.
        y = dy if activation == "none" else op.outputs[0]
        dy, bias_gradient = raw_ops.tfops_gemm_conv_grad_epilogue(
            dy, y, options.rank, data_format=options.data_format, activation=activation
        )
    return [
        input_gradient(carrier_like(x), filters, dy, options) if _needs(op, 0) else None,
        filter_gradient(x, carrier_like(filters), dy, options) if _needs(op, 1) else None,
        *(bias_gradient for _ in biases),
    ]


@tf.RegisterGradient("Tfops>GemmConvGradInput")
def _input_gradient_gradient(op: tf.Operation, x: tf.Tensor) -> list[tf.Tensor | None]:
    _, filters, dy = op.inputs
    options = ConvOptions.of(op)
    return [
        None,
        filter_gradient(x, carrier_like(filters), dy, options) if _needs(op, 1) else None,
        forward(x, filters, options) if _needs(op, 2) else None,
    ]


@tf.RegisterGradient("Tfops>GemmConvGradFilter")
def _filter_gradient_gradient(op: tf.Operation, filters: tf.Tensor) -> list[tf.Tensor | None]:
    x, _, dy = op.inputs
    options = ConvOptions.of(op)
    return [
        input_gradient(carrier_like(x), filters, dy, options) if _needs(op, 0) else None,
        None,
        forward(x, filters, options) if _needs(op, 2) else None,
    ]


@tf.RegisterGradient("Tfops>GemmConvGradEpilogue")
def _epilogue_gradient(
    op: tf.Operation, of_masked: tf.Tensor, of_bias: tf.Tensor
) -> list[tf.Tensor | None]:
    rank = op.get_attr("spatial_rank")
    data_format = tf.compat.as_str(op.get_attr("data_format") or "channels_last")
    if data_format == "channels_first":
        of_bias = tf.reshape(of_bias, [tf.size(of_bias), *[1] * rank])
    masked, _ = raw_ops.tfops_gemm_conv_grad_epilogue(
        of_masked + of_bias,
        op.inputs[1],
        rank,
        data_format=data_format,
        activation=_activation_of(op),
    )
    return [masked, None]
