"""Random calls of every raw op, many of them bad: each must give an error or the right answer."""

import contextlib
import math

import numpy as np
import pytest
import tensorflow as tf

from tests.conv_reference import Conv
from tests.stored.interface import op_definitions
from tfops._library import raw_ops

CALLS = 200
HUGE = 2**31 - 1


class Refused(Exception):
    """The reference's verdict on a bad call."""


def require(condition):
    if not condition:
        raise Refused


class Draw:
    """Draws sound arguments, and now and then spoils one."""

    def __init__(self, random, graph):
        self.random = random
        self.graph = graph

    def pick(self, *values):
        return values[self.random.integers(len(values))]

    def sizes(self, count, low=1, high=5):
        return self.random.integers(low, high, count).tolist()

    def spoiled(self, values, bad=(0, 1, 7)):
        values, fault = list(values), self.random.integers(20)
        if fault == 0:
            return values[1:]
        if fault == 1:
            return [*values, 1]
        if fault in (2, 3) and values:
            values[self.random.integers(len(values))] = self.pick(*bad)
        return values

    def attribute(self, values):
        return self.spoiled(values, (0, -1, HUGE + 1, 2**63 - 1, -(2**63)))

    def tensor(self, shape):
        return self.random.integers(-3, 4, shape).astype(np.float64)

    def placeholder(self, value):
        """Stands for a tensor in a graph that knows some of its shape, or none."""
        if isinstance(value, list) and any(isinstance(item, np.ndarray) for item in value):
            return [self.placeholder(item) for item in value]
        if not isinstance(value, np.ndarray | tf.Tensor):
            return value
        shape = [self.pick(size, size, None) for size in value.shape]
        return tf.compat.v1.placeholder(value.dtype, self.pick(shape, shape, shape, None))

    def run(self, op, *inputs, **attributes):
        """Runs an op, whose shape function may refuse only what its kernel refuses."""
        function = getattr(raw_ops, f"tfops_{op}")
        inferred = None
        with self.graph.as_default(), contextlib.suppress(ValueError):
            inferred = function(*map(self.placeholder, inputs), **attributes)
        results = function(*inputs, **attributes)
        assert inferred is not None
        for tensor, result in zip(*map(tf.nest.flatten, (inferred, results)), strict=True):
            assert tensor.shape.is_compatible_with(result.shape)
        return results


def shape_tensor(shape):
    return np.zeros([0, *shape])


def convolution(draw, op):
    rank, groups, first = draw.pick(1, 2, 3), draw.pick(1, 1, 2), draw.pick(False, True)
    batch, depth, width = draw.sizes(3, 1, 4)
    x = draw.spoiled([batch, *draw.sizes(rank, 2, 8), groups * depth])
    w = draw.spoiled([*draw.sizes(rank, 1, 4), depth, groups * width])
    strides = draw.attribute(draw.pick(1, 1, 2, 3, HUGE) for _ in range(rank))
    dilations = draw.attribute(draw.sizes(rank, 1, 3))
    padding = draw.pick("SAME", "VALID", "EXPLICIT")
    pads = draw.attribute(draw.sizes(2 * rank * (padding == "EXPLICIT"), 0, 3))
    # Further batch axes and empty channels are sound, but beyond the reference.
    if len(x) > len(strides) + 2 or 0 in (x[-1], *w[-2:]):
        return convolution(draw, op)

    def check():
        axes = len(strides)
        require(1 <= axes <= 3 and len(x) == len(w) == axes + 2 and len(dilations) in (0, axes))
        require(len(pads) == 2 * axes * (padding == "EXPLICIT") and 0 not in w)
        require(all(0 < n <= HUGE for n in strides + dilations))
        require(all(0 <= n <= HUGE for n in pads))
        require(x[-1] % w[-2] == 0 and w[-1] % (x[-1] // w[-2]) == 0)
        pairs = np.reshape(pads, (-1, 2)).tolist()
        conv = Conv(x, w, strides, pairs or padding, dilations or 1)
        require(min(conv.output_shape) >= 0)
        return conv

    try:
        output_shape = check().output_shape
    except Refused:
        output_shape = x
    image, weights, gradient = map(draw.tensor, (x, w, draw.spoiled(output_shape)))
    bias = draw.tensor(draw.spoiled(w[-1:]))

    def laid_out(tensor):
        return np.moveaxis(tensor, -1, 1) if first and tensor.ndim > 1 else tensor

    def call():
        input_shape = shape_tensor(laid_out(image).shape)
        inputs = {
            "": [laid_out(image), weights, [bias]],
            "_grad_input": [input_shape, weights, laid_out(gradient)],
            "_grad_filter": [laid_out(image), shape_tensor(w), laid_out(gradient)],
            "_plan": [input_shape, shape_tensor(w)],
        }[op]
        result = draw.run(
            f"gemm_conv{op}",
            *inputs,
            strides=strides,
            padding=padding,
            explicit_paddings=pads,
            dilations=dilations,
            data_format="channels_first" if first else "channels_last",
            algorithm=draw.pick("direct", "direct", "naive"),
        )
        return result.workspace_bytes >= 0 if op == "_plan" else result

    def reference():
        conv = check()
        if op == "_plan":
            return np.ones(3, bool)
        if op == "":
            require(bias.shape == (w[-1],))
            return laid_out(conv.by_definition(image, weights, np.zeros(output_shape))[0] + bias)
        require(list(gradient.shape) == output_shape)
        _, dx, dw = conv.by_definition(image, weights, gradient)
        return laid_out(dx) if op == "_grad_input" else dw

    return call, reference


def epilogue(draw):
    rank, first = draw.pick(1, 2, 3, 1, 2, 3, 0, -1, 4, 2**63 - 1), draw.pick(False, True)
    shape = draw.spoiled(draw.sizes(draw.pick(3, 4, 5, 5)))
    gradient, output = draw.tensor(shape), draw.tensor(draw.spoiled(shape))

    def call():
        data_format = "channels_first" if first else "channels_last"
        inputs = gradient, output, rank, data_format, "relu"
        return np.append(*draw.run("gemm_conv_grad_epilogue", *inputs))

    def reference():
        require(1 <= rank <= 3 and len(shape) >= rank + 2 and output.shape == gradient.shape)
        masked = gradient * (output > 0)
        by_channel = np.moveaxis(masked, -rank - 1 if first else -1, 0)
        return np.append(masked, by_channel.sum(tuple(range(1, len(shape)))))

    return call, reference


def gathering(draw, op):
    shape = draw.spoiled(draw.sizes(draw.pick(1, 2, 3)))
    axis = draw.pick(0, 0, 0, 1, 1, 2, -1, -1, -4, -(2**63), 2**63 - 1)
    batch_dims = draw.pick(0, 0, 0, 0, 0, 1, 1, -1, -(2**63))
    mode = draw.pick("raise", "negative", "clip", "zero")
    indices_shape = draw.spoiled(shape[: max(batch_dims, 0)] + draw.sizes(draw.pick(0, 1, 2)))
    values = [draw.pick(0, 0, 1) for _ in range(math.prod(indices_shape))]
    values[-1:] = [draw.pick(0, 0, 0, 2, -1, -5, 2**63 - 1, -(2**63)) for _ in values[-1:]]
    params, indices = draw.tensor(shape), np.array(values, np.int64).reshape(indices_shape)

    def sources():
        """For each element of the output, its place in the flat params, or one past their end."""
        require(-len(shape) <= axis < len(shape) and abs(batch_dims) <= indices.ndim)
        along, batch = axis % len(shape), batch_dims + indices.ndim * (batch_dims < 0)
        require(batch <= along and shape[:batch] == indices_shape[:batch])
        n, rows = shape[along], indices
        if mode == "negative":
            rows = np.where(rows < 0, rows + n, rows)
        elif mode == "clip":
            rows = np.clip(rows, 0, n - 1)
        inside = (rows >= 0) & (rows < n)
        require(mode == "zero" or inside.all())
        widths = [(0, int(i == along)) for i in range(len(shape))]
        places = np.pad(np.arange(params.size).reshape(shape), widths, constant_values=params.size)
        result = np.zeros(shape[:along] + indices_shape[batch:] + shape[along + 1 :], int)
        for i in np.ndindex(*shape[:batch]):
            result[i] = np.take(places[i], np.where(inside, rows, n)[i], along - batch)
        return result

    try:
        gradient = draw.tensor(draw.spoiled(sources().shape))
    except Refused:
        gradient = params

    def call():
        attributes = {"axis": axis, "batch_dims": batch_dims, "mode": mode}
        if op == "gather_grad":
            return draw.run(op, shape_tensor(shape), indices, gradient, **attributes)
        if op == "gather":
            return draw.run(op, params, indices, **attributes)
        variable = tf.Variable(params)
        return draw.run(op, variable.handle, indices, tf.float64, **attributes)

    def reference():
        places = sources()
        if op != "gather_grad":
            return np.append(params, 0)[places]
        require(gradient.shape == places.shape)
        sums = np.bincount(places.ravel(), gradient.ravel(), params.size + 1)
        return sums[:-1].reshape(shape)

    return call, reference


def layout(draw, op, source, destination):
    x = draw.tensor(draw.sizes(draw.pick(*range(8)), 0, 4))

    def reference():
        require(3 <= x.ndim <= 5)
        return np.moveaxis(x, source, destination)

    return lambda: draw.run(op, x), reference


# Each returns a call of the op, and a reference that returns its result or raises Refused.
CASES = {
    "GemmConv": lambda draw: convolution(draw, ""),
    "GemmConvGradInput": lambda draw: convolution(draw, "_grad_input"),
    "GemmConvGradFilter": lambda draw: convolution(draw, "_grad_filter"),
    "GemmConvPlan": lambda draw: convolution(draw, "_plan"),
    "GemmConvGradEpilogue": epilogue,
    "Gather": lambda draw: gathering(draw, "gather"),
    "ResourceGather": lambda draw: gathering(draw, "resource_gather"),
    "GatherGrad": lambda draw: gathering(draw, "gather_grad"),
    "NchwToNhwc": lambda draw: layout(draw, "nchw_to_nhwc", 1, -1),
    "NhwcToNchw": lambda draw: layout(draw, "nhwc_to_nchw", -1, 1),
}


def test_every_op_has_a_case():
    assert {f"Tfops>{name}" for name in CASES} == set(op_definitions())


@pytest.mark.parametrize("op", CASES)
def test_an_error_or_the_right_answer(op):
    refusals, graph = 0, tf.Graph()
    for seed in range(CALLS):
        call, reference = CASES[op](Draw(np.random.default_rng(seed), graph))
        with tf.device("CPU:0"):
            try:
                expected = reference()
            except Refused:
                refusals += 1
                with pytest.raises(tf.errors.InvalidArgumentError):
                    pytest.fail(f"seed {seed} was not refused, and gave {call()}")
            else:
                assert np.array_equal(call(), expected), f"seed {seed}"
    assert CALLS / 10 < refusals < CALLS * 9 / 10
