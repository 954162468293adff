import re
from unittest import mock

import keras
import numpy as np
import pytest

from tfops.bench import inference
from tfops.bench.harness import HAS_TORCH, Track
from tfops.bench.runtimes import RUNTIMES


def small_application(input_shape, **_):
    """It has every layer that the real ones have."""
    layers = keras.layers
    images = keras.Input(input_shape)
    x = layers.Normalization(mean=0.5, variance=2.0)(layers.Rescaling(2, -1)(images))
    x = layers.Conv2D(8, 3, 2, "same", activation="silu")(x)
    x = layers.ReLU(6)(layers.BatchNormalization(scale=False)(x))
    gate = layers.Reshape((1, 1, 8))(layers.GlobalAveragePooling2D()(x))
    x = layers.Multiply()([x, layers.Activation("sigmoid")(gate)])
    x = layers.Add()([x, layers.Dropout(0.5)(layers.SeparableConv2D(8, 3, padding="same")(x))])
    x = layers.Concatenate()([x, layers.AveragePooling2D(3, 1, "same")(x)])
    x = layers.MaxPooling2D(3, 2, "same")(x)
    x = layers.DepthwiseConv2D(3, 2)(layers.ZeroPadding2D(((0, 1), (0, 1)))(x))
    return keras.Model(images, layers.Flatten()(x))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    installed = [name for name, runtime in RUNTIMES.items() if runtime.is_installed()]
    with mock.patch.object(keras.applications, "Small", small_application, create=True):
        inference._write("Small", 16, installed, folder)
    return folder


@pytest.mark.parametrize("rival", ["stock", *RUNTIMES])
def test_each_rival_gives_the_answer_and_a_wrong_one_is_refused(folder, rival):
    if rival in RUNTIMES and not RUNTIMES[rival].is_installed():
        pytest.skip(f"{rival} is not installed")
    (predict,) = inference._tasks(rival, folder)["one"]
    data = dict(np.load(folder / "data.npz"))
    np.testing.assert_allclose(predict(), data["answer"], atol=1e-4)
    with (
        mock.patch.object(np, "load", lambda _: {**data, "answer": data["answer"] * 1.01}),
        pytest.raises(RuntimeError, match="relative error"),
    ):
        inference._tasks(rival, folder)


@pytest.mark.skipif(not HAS_TORCH, reason="PyTorch is not installed")
def test_the_twin_refuses_a_layer_that_it_lacks():
    from tfops.bench.torch_model import TorchModel

    x = keras.Input((4, 4, 3))
    with pytest.raises(ValueError, match="UpSampling2D"):
        TorchModel(keras.Model(x, keras.layers.UpSampling2D()(x)))


def test_the_report(capsys):
    seconds = {name: {"one": 0.03} for name in RUNTIMES}
    seconds |= {"stock": {"one": 0.06}, "tfops": {"one": 0.02, "batch": 0.16}}
    start = {"first_call": 0.5, "kept": 2.0}
    with (
        mock.patch.multiple(Track, race=lambda *_, **__: seconds, call=lambda *_: start),
        mock.patch.object(type(RUNTIMES["LiteRT"]), "is_installed", lambda _: True),
    ):
        results = inference.run(Track(1, re.compile("ResNet")))
    for mean in results["means"].values():
        assert mean == pytest.approx({"x_stock": 3, "x_fastest": 1.5})
    assert re.search(r"ResNet50V2 +\| +10.0 \|", capsys.readouterr().out)
