import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.support import assert_tight
from tfops.layers import Gather, NCHWToNHWC, NHWCToNCHW
from tfops.testing import assert_close

pytestmark = pytest.mark.usefixtures("device")


def test_gather_takes_two_arguments_or_a_pair():
    params, indices = np.arange(6).reshape(2, 3), np.array([[2], [-2]])
    layer = Gather(batch_dims=1, mode="negative")
    for output in (layer(params, indices), layer([params, indices]), layer((params, indices))):
        assert_close(output, [[2], [4]])
    with pytest.raises(ValueError, match="takes params and indices"):
        layer(params)


def test_static_shapes():
    params, indices = keras.Input([9, None, 4]), keras.Input([5], dtype="int32")
    layer = Gather(axis=2, batch_dims=1)
    assert layer(params, indices).shape == layer([params, indices]).shape == (None, 9, 5, 4)
    assert layer.compute_output_shape(params.shape, indices.shape) == (None, 9, 5, 4)
    assert layer.compute_output_shape([params.shape, indices.shape]) == (None, 9, 5, 4)
    assert NCHWToNHWC()(params).shape == (None, None, 4, 9)
    assert NCHWToNHWC().compute_output_shape((8, 3, None)) == (8, None, 3)
    assert NHWCToNCHW()(params).shape == (None, 4, 9, None)
    assert NHWCToNCHW().compute_output_shape((None, 5, 6, 7, 3)) == (None, 3, 5, 6, 7)


@pytest.mark.parametrize("dtype", ["uint8", "float32", "float64"])
def test_the_dtype_survives_any_policy_and_a_config(dtype):
    for layer in (Gather(dtype="mixed_float16"), NCHWToNHWC(dtype="mixed_float16"), NHWCToNCHW()):
        layer = type(layer).from_config(layer.get_config())
        rest = [tf.constant([0])] if isinstance(layer, Gather) else []
        assert layer(tf.ones([2, 3, 4], dtype), *rest).dtype == dtype
        assert layer(keras.Input([3, 4], dtype=dtype), *rest).dtype == dtype


def test_bad_arguments_fail_while_the_model_is_built():
    with pytest.raises(ValueError, match="mode must be"):
        Gather(mode="wrap")
    with pytest.raises(ValueError, match=r"axis must be in \[-2, 2\), got 4"):
        Gather(axis=4)(keras.Input([3]), keras.Input([1], dtype="int32"))
    with pytest.raises(ValueError, match="rank 3, 4 or 5"):
        NCHWToNHWC()(keras.Input([3]))


def test_gather_reads_a_variable_in_place():
    table, layer = keras.Variable(np.eye(3, dtype=np.float32)), Gather(dtype="mixed_float16")
    function = tf.function(lambda: layer(table, tf.constant([2])), autograph=False)
    assert_close(function(), [[0, 0, 1]])
    operations = function.get_concrete_function().graph.get_operations()
    assert "ReadVariableOp" not in {op.type for op in operations}


@pytest.mark.parametrize("paired", [False, True])
def test_a_model_trains_and_round_trips(tmp_path, paired):
    keras.utils.set_random_seed(0)
    image, channels = keras.Input([3, 4, 5]), keras.Input([2], dtype="int32")
    features = NHWCToNCHW()(keras.layers.Dense(6)(NCHWToNHWC()(image)))
    pick = Gather(axis=1, batch_dims=1, mode="clip")
    picked = pick([features, channels]) if paired else pick(features, channels)
    model = keras.Model([image, channels], picked)
    model.compile("sgd", "mse", jit_compile=False)
    inputs = [np.random.default_rng(0).standard_normal([8, 3, 4, 5]), np.tile([9, 1], [8, 1])]
    losses = model.fit(inputs, np.zeros([8, 2, 4, 5]), epochs=2, verbose=0).history["loss"]
    assert losses[1] < losses[0]

    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    kernel, bias = model.get_weights()
    expected = np.einsum("nchw,ck->nkhw", inputs[0], kernel) + bias[:, None, None]
    assert_tight(loaded(inputs), expected[:, [5, 1]])
    assert keras.saving.get_registered_name(Gather) == "tfops>Gather"
