import itertools

import numpy as np
import pytest
import tensorflow as tf

import tfops
from tests.support import FIXED_SIZE_TYPES
from tfops.ops.gather_slices import gradient_slices
from tfops.testing import assert_close, compare

pytestmark = pytest.mark.usefixtures("device")

MODES = ["raise", "negative", "clip", "zero"]
REFUSALS = (ValueError, tf.errors.InvalidArgumentError)


def reference(params, indices, axis, batch_dims, mode):
    """Each mode in stock ops."""
    n = params.shape[axis]
    if mode == "negative":
        indices = indices % n
    elif mode == "clip":
        indices = np.clip(indices, 0, n - 1)
    elif mode == "zero":
        params = tf.concat([params, tf.zeros_like(tf.gather(params, [0], axis=axis))], axis)
        indices = np.where((indices >= 0) & (indices < n), indices, n)
    return tf.gather(params, indices, axis=axis, batch_dims=batch_dims)


def random_call(seed):
    random = np.random.default_rng(seed)
    shape = random.choice([1, 2, 3, 5, 17], random.integers(1, 5)).tolist()
    axis = int(random.integers(len(shape)))
    batch_dims = int(random.integers(axis + 1))
    mode, n = MODES[seed % 4], shape[axis]
    low, high = {"raise": (0, n), "negative": (-n, n)}.get(mode, (-2 * n, 2 * n))
    size = shape[:batch_dims] + random.integers(1, 6, random.integers(3)).tolist()
    indices = random.integers(low, high, size).astype(random.choice([np.int32, np.int64]))
    if random.random() < 0.3:
        axis -= len(shape)
    if random.random() < 0.3 and 0 < batch_dims < len(size):
        batch_dims -= len(size)
    return random.standard_normal(shape), indices, dict(axis=axis, batch_dims=batch_dims, mode=mode)


def gradient(function, params, seed=None):
    with tf.GradientTape() as tape:
        tape.watch(params)
        output = function(params)
    return tape.gradient(output, params, seed)


def test_takes_rows_of_a_matrix():
    matrix = tf.reshape(tf.range(12), [3, 4])
    assert_close(tfops.gather(matrix, [1, 0]), [[4, 5, 6, 7], [0, 1, 2, 3]])


@pytest.mark.parametrize("seed", range(120))
def test_random_calls_match_stock(seed):
    params, indices, options = random_call(seed)
    stock = {**options, "axis": options["axis"] % params.ndim}
    compare(
        lambda x: tfops.gather(x, indices, **options),
        lambda x: reference(x, indices, **stock),
        [params],
    )
    grad = tf.sin(reference(params, indices, **stock))
    assert_close(
        tfops.gather_backprop(params.shape, indices, grad, **options),
        gradient(lambda x: reference(x, indices, **stock), tf.constant(params), grad),
    )


@pytest.mark.parametrize("dtype", FIXED_SIZE_TYPES)
def test_moves_every_dtype_with_every_index_type(dtype):
    params = tf.cast(np.random.default_rng(0).integers(4, size=[4, 5, 3]), dtype)
    for index_type, axis in itertools.product(["int16", "int32", "int64"], range(3)):
        indices = tf.constant([[2, 0], [1, 2]], index_type)
        actual = tfops.gather(params, indices, axis=axis)
        assert actual.dtype == dtype
        assert_close(actual, np.take(params, indices, axis), atol=0, rtol=0)


def test_moves_strings():
    words = np.array([[b"a" * size, str(size).encode()] for size in range(50)], object)
    indices = np.random.default_rng(0).integers(50, size=20_000)
    assert_close(tfops.gather(words, indices), words[indices])
    assert_close(tfops.gather(tf.Variable(words), [1], axis=1), words[:, [1]])
    assert_close(tfops.gather(words, np.ones(50, int), batch_dims=1), words[:, 1])
    assert tfops.gather(["x", "y"], [1, 2], mode="zero").numpy().tolist() == [b"y", b""]


def test_has_the_positional_arguments_and_defaults_of_stock():
    params, indices = tf.reshape(tf.range(24), [2, 3, 4]), [[0, 2], [1, 1]]
    for arguments in [(None, 2), (None, 2, 1), (None, None, 1), (None, None, -1, "name")]:
        assert_close(
            tfops.gather(params, indices, *arguments), tf.gather(params, indices, *arguments)
        )
    for axis in [np.int32(1), np.array(1), tf.constant(1, tf.int64), tf.Variable(1)]:
        assert_close(tfops.gather(params, indices, axis=axis), tf.gather(params, indices, axis=1))


def test_modes_decide_what_a_bad_index_does():
    params, extremes = [10, 20, 30], tf.constant([-(2**63), 2**63 - 1, 2**32], tf.int64)
    assert_close(tfops.gather(params, [5, -1], mode="clip"), [30, 10])
    assert_close(tfops.gather(params, [5, -1], mode="zero"), [0, 0])
    assert_close(tfops.gather(params, [-3, -1], mode="negative"), [10, 30])
    assert_close(tfops.gather(params, extremes, mode="clip"), [10, 30, 30])
    assert_close(tfops.gather(params, extremes, mode="zero"), [0, 0, 0])


@pytest.mark.parametrize(
    ("indices", "mode", "message"),
    [
        ([5, -1], "raise", r"indices\[0\] = 5 is not in \[0, 3\)"),
        ([[0, 1], [-1, 9]], "raise", r"indices\[1,0\] = -1 is not in \[0, 3\).*mode='negative'"),
        ([-3, -4], "negative", r"indices\[1\] = -4 is not in \[-3, 3\)"),
        (3, "negative", r"indices = 3 is not in \[-3, 3\)"),
    ],
)
def test_names_the_first_bad_index(indices, mode, message):
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        tfops.gather([10, 20, 30], indices, mode=mode)
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        tfops.gather_backprop([3], indices, np.ones(np.shape(indices)), mode=mode)


@pytest.mark.parametrize(
    ("mode", "expected"),
    [("raise", None), ("negative", None), ("clip", [30, 10]), ("zero", [0, 0])],
)
@pytest.mark.parametrize("compiled", [False, True])
def test_a_mode_means_the_same_in_a_graph_on_the_cpu(mode, expected, compiled):
    gather = tf.function(tfops.gather, jit_compile=compiled, autograph=False)
    with tf.device("CPU:0"):
        inputs = tf.constant([10, 20, 30]), tf.constant([5, -1])
        if expected:
            assert_close(gather(*inputs, mode=mode), expected)
        else:
            with pytest.raises(tf.errors.InvalidArgumentError, match=r"indices\[0\] = 5 is not in"):
                gather(*inputs, mode=mode)


def test_an_index_cannot_reach_into_the_next_batch():
    with pytest.raises(
        tf.errors.InvalidArgumentError, match=r"indices\[1\] = 2 is not in \[0, 2\)"
    ):
        tfops.gather(tf.ones([3, 2]), [0, 2, 0], batch_dims=1)


@pytest.mark.parametrize(
    ("shape", "options", "message"),
    [
        ([2, 3], dict(axis=2), r"axis must be in \[-2, 2\), got 2"),
        ([2, 3], dict(axis=-(2**63)), r"axis must be in \[-2, 2\), got -9223372036854775808"),
        ([2, 3], dict(axis=2**64), "axis must fit in 64 bits"),
        ([2, 3], dict(axis=1, batch_dims=3), r"batch_dims must be in \[-2, 2\], got 3"),
        ([2, 3], dict(axis=0, batch_dims=1), "axis must not be a batch axis"),
        ([4, 3], dict(batch_dims=1), r"must agree.*params \[4,3\], indices \[2,1\]"),
        ([], {}, "params must have rank 1 or more"),
        ([2, 3], dict(mode="wrap"), "mode must be .* got 'wrap'"),
    ],
)
def test_refuses_bad_arguments(shape, options, message):
    def call():
        return tfops.gather(tf.zeros(shape), [[0], [1]], **options)

    with pytest.raises(REFUSALS, match=message):
        call()
    with pytest.raises(ValueError, match=message):
        tf.function(call, autograph=False).get_concrete_function()
    with pytest.raises(REFUSALS, match=message):
        tfops.gather_backprop(shape, [[0], [1]], tf.zeros([2, 1, 3]), **options)


def test_refuses_bad_types_and_shapes():
    with pytest.raises(TypeError, match="axis must be one integer"):
        tfops.gather([1, 2], [0], axis=[0, 1])
    with pytest.raises(REFUSALS, match="int16, int32, int64"):
        tfops.gather([1, 2], tf.constant([0.0]))
    with pytest.raises(REFUSALS, match="strings or a dtype of fixed size, got variant"):
        tfops.gather(tf.ragged.constant([[1], []])._to_variant(batched_input=True), [0])
    with pytest.raises(REFUSALS, match=r"grad must have the shape .* \[2,4\], got \[2,5\]"):
        tfops.gather_backprop([3, 4], [0, 1], tf.zeros([2, 5]))
    with pytest.raises(ValueError, match="params_shape must hold sizes"):
        tfops.gather_backprop([-1, 4], [0], tf.zeros([1, 4]))
    with pytest.raises(REFUSALS, match="params"):
        tfops.gather_backprop([2**60, 4], [0], tf.zeros([1, 4]))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("axis", [0, 1])
def test_empty_tensors(mode, axis):
    for shape, indices in [([3, 3], []), ([0, 0], []), ([3, 3, 0], [1, 2]), ([3, 3], [[], []])]:
        indices = np.array(indices, np.int32)
        expected = np.take(np.ones(shape), indices, axis)

        def function(x, indices=indices):
            return tfops.gather(x, indices, axis=axis, mode=mode)

        assert_close(function(tf.ones(shape)), expected)
        assert_close(gradient(function, tf.ones(shape)), np.zeros(shape))


def test_only_zero_mode_reads_an_empty_axis():
    params = tf.ones([0, 2])
    assert_close(tfops.gather(params, [0], mode="zero"), [[0.0, 0.0]])
    assert gradient(lambda x: tfops.gather(x, [0], mode="zero"), params).indices.shape == [0]
    for mode in MODES[:3]:
        with pytest.raises(tf.errors.InvalidArgumentError, match=r"is not in \[0, 0\)"):
            tfops.gather(params, [0], mode=mode)


def test_hands_ragged_inputs_to_tensorflow():
    ragged = tf.ragged.constant([[2, 0], [], [1]])
    assert tfops.gather(ragged, [2, 0]).to_list() == [[1], [2, 0]]
    assert tfops.gather([10, 20, 30], ragged).to_list() == [[30, 10], [], [20]]
    with pytest.raises(ValueError, match="need mode='raise', got 'clip'"):
        tfops.gather(ragged, [9], mode="clip")


def test_infers_partly_known_shapes():
    with tf.Graph().as_default():
        params = tf.compat.v1.placeholder(tf.float32, [None, 7, None, 5])
        indices = tf.compat.v1.placeholder(tf.int32, [4, None, 2])
        unknown = tf.compat.v1.placeholder(tf.int32)
        assert tfops.gather(params, indices, batch_dims=1).shape.as_list() == [4, None, 2, None, 5]
        assert tfops.gather(params, unknown).shape.rank is None
        found = gradient(lambda x: tfops.gather(x, indices, axis=1), params)
        assert found.shape.as_list() == [None, 7, None, 5]


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("run_time_axis", [False, True])
def test_graphs_with_unknown_shapes_match_eager(seed, run_time_axis):
    params, indices, options = random_call(seed)
    axis = options.pop("axis")

    def passes(x, i, axis_tensor):
        chosen = axis_tensor if run_time_axis else axis
        y = tfops.gather(x, i, axis=chosen, **options)
        dx = gradient(lambda x: tfops.gather(x, i, axis=chosen, **options), x, y)
        return (
            y,
            tf.convert_to_tensor(dx),
            tfops.gather_backprop(tf.shape(x), i, y, chosen, **options),
        )

    signature = [
        tf.TensorSpec(None, tf.float64),
        tf.TensorSpec([None] * indices.ndim, indices.dtype),
        tf.TensorSpec([], tf.int32),
    ]
    inputs = tf.constant(params), tf.constant(indices), tf.constant(axis)
    traced = tf.function(passes, signature, autograph=False)
    for actual, expected in zip(traced(*inputs), passes(*inputs), strict=True):
        assert_close(actual, expected)


@pytest.mark.parametrize(("batch_dims", "rank"), [(0, 4), (1, 3), (-1, 3)])
def test_a_run_time_axis_keeps_the_rank(batch_dims, rank):
    with tf.Graph().as_default():
        params = tf.compat.v1.placeholder(tf.float32, [None, 7, 5])
        indices = tf.compat.v1.placeholder(tf.int32, [None, 2])
        axis = tf.compat.v1.placeholder(tf.int32, [])
        for table in (params, tf.Variable(tf.ones([2, 7, 5]))):
            assert tfops.gather(table, indices, axis=axis, batch_dims=batch_dims).shape.rank == rank


def test_a_run_time_axis_is_checked():
    forward = tf.function(lambda axis: tfops.gather(tf.ones([2, 3]), [0], axis=axis))
    backward = tf.function(lambda axis: tfops.gather_backprop([2, 3], [0], tf.ones([3, 1]), axis))
    for axis in (2, -3):
        with pytest.raises(tf.errors.InvalidArgumentError, match="axis must name an axis"):
            forward(tf.constant(axis))
    with pytest.raises(tf.errors.InvalidArgumentError, match="grad must have the shape"):
        backward(tf.constant(0))


@pytest.mark.parametrize(
    ("mode", "indices", "rows"),
    [
        ("raise", [2, 0, 2], [2, 0, 2]),
        ("negative", [-1, -3, 1], [2, 0, 1]),
        ("clip", [7, -7, 1], [2, 0, 1]),
        ("zero", [7, -1, 1], [1]),
    ],
)
@pytest.mark.parametrize("axis", [0, -2])
def test_slices_hold_rows_in_range(mode, indices, rows, axis):
    indices = tf.constant(indices, tf.int16)
    slices = gradient(lambda x: tfops.gather(x, indices, axis=axis, mode=mode), tf.ones([3, 2]))
    assert_close(slices.indices, rows)
    assert_close(slices.values, np.ones([len(rows), 2]))
    assert_close(slices.dense_shape, [3, 2])


@pytest.mark.parametrize("axis", [0, 1])
def test_zero_mode_drops_even_a_nan(axis):
    seed = tf.reshape([np.nan, 2.0], [2, 1] if axis == 0 else [1, 2])
    found = gradient(
        lambda x: tfops.gather(x, [1, 0], axis=axis, mode="zero"), tf.ones([1, 1]), seed
    )
    assert_close(found, [[2.0]])


@pytest.mark.parametrize(("dtype", "total"), [(tf.bfloat16, 4992), (tf.float16, 5000)])
@pytest.mark.parametrize("mode", MODES)
def test_half_types_round_once(dtype, total, mode):
    same = {"raise": [1, 1], "negative": [1, -1], "clip": [1, 8], "zero": [1, 1, -1, 5]}[mode]
    indices = np.tile(same, 2500)
    rows = gradient(lambda x: tfops.gather(x, indices, mode=mode), tf.ones([2, 1], dtype))
    columns = gradient(
        lambda x: tfops.gather(x, indices, axis=1, mode=mode), tf.ones([1, 2], dtype)
    )
    assert_close(rows.indices, [1])
    assert_close(rows.values, [[total]], atol=0, rtol=0)
    assert_close(columns, [[0, total]], atol=0, rtol=0)


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("limit", [9, 2**44])
def test_traced_slices_merge_duplicates_at_a_cost_that_follows_the_indices(limit, compiled):
    # No machine has a byte for each of 2^44 rows.
    @tf.function(jit_compile=compiled, autograph=False)
    def merge(indices, grad):
        slices = gradient_slices(tf.constant([limit], tf.int64), indices, grad, "zero")
        return slices.indices, slices.values

    last = limit - 1
    indices = tf.constant([3, last, 3, -1, 0, last, 3, limit], tf.int64)
    rows, values = merge(indices, tf.constant([1, 2, 4, 8, 16, 32, 64, 128], tf.bfloat16))
    assert_close(rows, [3, last, 3, 0, 0, last, 3, last])
    assert_close(values, [69, 34, 0, 16, 0, 0, 0, 0], atol=0, rtol=0)


@pytest.mark.parametrize("way", ["eager", "traced", "unknown sizes", "compiled"])
@pytest.mark.parametrize("mode", ["raise", "zero"])
@pytest.mark.parametrize(
    ("limit", "count"), [(0, 0), (5, 0), (1, 9), (8, 40), (8, 8), (30, 8), (5000, 8), (5000, 2)]
)
def test_half_slices_hold_each_sum_once_and_name_only_gathered_rows(limit, count, mode, way):
    def slices(table, indices, seed):
        found = gradient(lambda x: tfops.gather(x, indices, mode=mode), table, seed)
        return found.indices, found.values

    choices = [limit // 2, limit - 1, limit // 3] + [limit] * (mode == "zero")
    indices = np.resize(choices, count)
    seed = np.random.default_rng(0).integers(1, 8, [count, 2])
    inputs = tf.ones([limit, 2], tf.float16), tf.constant(indices), tf.constant(seed, tf.float16)
    if way != "eager":
        unknown = [tf.TensorSpec([None, *x.shape[1:]], x.dtype) for x in inputs]
        signature = unknown if way == "unknown sizes" else None
        slices = tf.function(slices, signature, autograph=False, jit_compile=way == "compiled")
    rows, values = (x.numpy() for x in slices(*inputs))

    gathered = sorted(set(indices) - {limit})
    assert sorted(set(rows)) == gathered
    assert len(rows) <= min(limit, count)
    sums = sorted((row, *value) for row, value in zip(rows, values, strict=True) if value.any())
    assert sums == [(row, *seed[indices == row].sum(0)) for row in gathered]


@pytest.mark.parametrize("dtype", [tf.complex64, tf.complex128])
@pytest.mark.parametrize("axis", [0, 1])
def test_complex_gradients(dtype, axis):
    params = tf.constant(np.arange(9).reshape(3, 3) * (1 + 2j), dtype)
    assert_close(
        gradient(lambda x: tfops.gather(x, [2, 2, 0], axis=axis) ** 2, params),
        gradient(lambda x: tf.gather(x, [2, 2, 0], axis=axis) ** 2, params),
    )


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("dtype", [np.float64, np.float16])
def test_second_order_and_nested_gradients(axis, dtype):
    def first_order(gather):
        def cubed(x):
            return gather(gather(x, [2, 0, 2], axis=axis), [[0, 2], [1, 0]], axis=axis) ** 3

        return lambda x: tf.convert_to_tensor(gradient(cubed, x))

    params = np.linspace(1, 2, 9, dtype=dtype).reshape(3, 3)
    compare(first_order(tfops.gather), first_order(tf.gather), [params])


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("mode", ["clip", "zero"])
@pytest.mark.parametrize("kind", [tf.constant, tf.Variable])
def test_forward_mode(axis, mode, kind):
    params, tangent = kind(tf.ones([3, 3])), tf.reshape(tf.range(9.0), [3, 3])
    with tf.autodiff.ForwardAccumulator(params, tangent) as accumulator:
        output = tfops.gather(params, [2, 5, 2], axis=axis, mode=mode)
    assert_close(accumulator.jvp(output), reference(tangent, np.array([2, 5, 2]), axis, 0, mode))


def test_a_backprop_has_the_bits_of_a_serial_sum():
    random = np.random.default_rng(0)
    indices = random.integers(300, size=70_000)
    grad = random.standard_normal([70_000, 19], np.float32)
    expected = np.zeros([300, 19], np.float32)
    np.add.at(expected, indices, grad)
    assert_close(tfops.gather_backprop([300, 19], indices, grad), expected, atol=0, rtol=0)
