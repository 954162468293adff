import re
from unittest import mock

import keras
import numpy as np
import pytest
import tensorflow as tf

import tfops
from tfops.bench import models
from tfops.bench.harness import HAS_TORCH, Track


def test_the_profile_finds_our_ops_and_the_others():
    step = tf.function(lambda x, w: tf.tanh(tfops.conv2d(x, w, 1, "SAME")))
    inputs = tf.ones([1, 8, 8, 4]), tf.ones([3, 3, 4, 4])
    step(*inputs)
    shares = models.op_shares(lambda: step(*inputs))
    assert {"Tfops>GemmConv", "Tanh"} <= shares.keys()
    assert not any("inference" in kind for kind in shares)
    assert sum(shares.values()) == pytest.approx(1)


def test_the_report(capsys):
    seconds = {"stock": {"train": 0.6, "predict": 0.2}, "tfops": {"train": 0.3, "predict": 0.16}}
    seconds["PyTorch"] = {"train": 0.45, "predict": 0.3}
    shares = {"train": {"Tfops>GemmConv": 0.7, "Mul": 0.2, "Sum": 0.1}}
    with (
        mock.patch.multiple(Track, race=lambda *_: seconds, call=lambda *_: shares),
        mock.patch.object(models, "HAS_TORCH", True),
    ):
        results = models.run(Track(1, re.compile("VGG|ResNet")))
    assert results["means"] == pytest.approx({"train": 2, "predict": 1.25})
    assert results["means_over_peers"] == pytest.approx({"train": 1.5, "predict": 1.25})
    assert re.search(r"VGG16 train +\| +30% \| +Mul 20%, Sum 10%", capsys.readouterr().out)


def test_the_report_of_settings(capsys):
    seconds = {"float32": {"train": 0.4}, "mixed_bfloat16": {"train": 0.3}}

    def peak(track, environment, *_):
        return (600 if environment else 1000) * 2**20

    with mock.patch.multiple(Track, race=lambda *_: seconds, call_alone=peak):
        models.run_settings(Track(1, re.compile("VGG")))
    (row,) = re.findall(r"VGG16.*", capsys.readouterr().out)
    assert row.replace("|", " ").split()[1:] == ["400", "300", "0.75", "1000", "600", "0.60"]


class LayerScale(keras.layers.Layer):
    def build(self, shape):
        self.gamma = self.add_weight(shape[-1:], "he_normal")

    def call(self, x):
        return x * self.gamma


@pytest.mark.skipif(not HAS_TORCH, reason="PyTorch is not installed")
def test_the_twin_of_a_convnext_block():
    import torch

    from tfops.bench.torch_model import TorchModel

    layers = keras.layers
    images = keras.Input((8, 8, 3))
    x = keras.Sequential([layers.Conv2D(6, 2, 2), layers.LayerNormalization()])(images)
    branch = layers.Conv2D(6, 3, padding="same", groups=3)(x)
    x = x + LayerScale()(layers.Dense(6, "gelu")(branch))
    model = keras.Model(images, layers.Reshape((6,))(layers.AveragePooling2D(4)(x)))
    data = np.random.default_rng(0).normal(size=(2, 8, 8, 3)).astype("float32")
    twin = TorchModel(model)(torch.tensor(data).permute(0, 3, 1, 2))
    np.testing.assert_allclose(twin.detach(), model(data), atol=1e-5)
