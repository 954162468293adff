import itertools

import numpy as np
import pytest
import tensorflow as tf

import tfops
from tests.support import FIXED_SIZE_TYPES
from tfops.testing import assert_close, compare

pytestmark = pytest.mark.usefixtures("device")

both_ways = pytest.mark.parametrize(
    ("convert", "source", "target"), [(tfops.nchw_to_nhwc, 1, -1), (tfops.nhwc_to_nchw, -1, 1)]
)


def address(tensor):
    return np.from_dlpack(tensor).ctypes.data


@both_ways
def test_every_small_shape(convert, source, target):
    for shape in itertools.product([1, 4, 8, 16], repeat=4):
        x = np.arange(np.prod(shape), dtype=np.float32).reshape(shape)
        np.testing.assert_array_equal(convert(x), np.moveaxis(x, source, target), strict=True)


@both_ways
@pytest.mark.parametrize("dtype", FIXED_SIZE_TYPES)
def test_random_shapes_of_every_dtype(convert, source, target, dtype):
    random = np.random.default_rng(list(dtype.encode()))
    for channels, rank in itertools.product([2, 3, 4, 21, 70], [3, 4, 5]):
        shape = [2, channels, *random.integers(1, {3: 300, 4: 30, 5: 9}[rank], rank - 2)]
        values = random.integers(2 if dtype == "bool" else 127, size=shape)
        x = tf.cast(np.moveaxis(values, 1, source), dtype)
        actual = convert(x)
        assert actual.dtype == dtype
        assert actual.numpy().tobytes() == np.moveaxis(x.numpy(), source, target).tobytes()


@both_ways
def test_keeps_the_bits_of_nans_and_subnormals_past_the_cache(convert, source, target):
    bits = np.random.default_rng(0).integers(2**32, size=[3, 100, 83, 97], dtype=np.uint32)
    actual = convert(bits.view(np.float32)).numpy().view(np.uint32)
    assert np.array_equal(actual, np.moveaxis(bits, source, target))


@both_ways
@pytest.mark.parametrize("rank", [3, 4, 5])
def test_gradients_match_transpose(convert, source, target, rank):
    x = np.random.default_rng(0).standard_normal(range(2, 2 + rank))
    order = list(range(rank))
    order.insert(target % rank, order.pop(source))
    compare(convert, lambda x: tf.transpose(x, order), [x])
    compare(lambda x: tf.gather(convert(x), [1]), lambda x: tf.transpose(x, order)[1:], [x])


@both_ways
@pytest.mark.parametrize("shape", [[0, 3, 4], [2, 0, 4, 5], [2, 3, 0, 5], [2, 3, 4, 5, 0]])
def test_empty_tensors(convert, source, target, shape):
    assert_close(convert(tf.ones(shape)), np.moveaxis(np.ones(shape), source, target))


@both_ways
@pytest.mark.parametrize(
    ("shape", "shared"), [([2, 1, 5, 6], 1), ([2, 7, 1, 1], 1), ([2, 2, 2], 0)]
)
def test_shares_memory_when_no_byte_moves(convert, source, target, shape, shared):
    with tf.device("CPU"):
        x = tf.identity(np.moveaxis(np.ones(shape), 1, source))
        assert (address(convert(x)) == address(x)) == shared


def test_infers_partly_known_shapes():
    with tf.Graph().as_default():
        x = tf.compat.v1.placeholder(tf.uint8, [None, 3, None, 5])
        assert tfops.nchw_to_nhwc(x).shape.as_list() == [None, None, 5, 3]
        assert tfops.nhwc_to_nchw(x).shape.as_list() == [None, 5, 3, None]
        assert tfops.nchw_to_nhwc(tf.compat.v1.placeholder(tf.uint8)).shape.rank is None


@pytest.mark.parametrize("convert", [tfops.nchw_to_nhwc, tfops.nhwc_to_nchw])
def test_refuses_other_ranks_and_strings(convert):
    for rank in (0, 2, 6):
        with pytest.raises(tf.errors.InvalidArgumentError, match="rank 3, 4 or 5"):
            convert(tf.ones([2] * rank))
        with pytest.raises(ValueError, match="rank 3, 4 or 5"):
            tf.function(convert, autograph=False).get_concrete_function(tf.ones([2] * rank))
    with pytest.raises(tf.errors.InvalidArgumentError, match="fixed size, got string"):
        convert([[["a"]]])
