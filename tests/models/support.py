"""A small model of each kind, and what the tests of `accelerate` and `revert` share."""

import warnings
from pathlib import Path

import keras
import numpy as np
from keras import layers as stock

from tests.support import TestCase


@keras.saving.register_keras_serializable("tests")
class Subclassed(keras.Model):
    """Holds its layers in every kind of container."""

    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.stem = stock.Conv2D(4, 3, activity_regularizer="l2")
        self.blocks = [stock.DepthwiseConv2D(3), (stock.BatchNormalization(), stock.ReLU())]
        self.heads = {"up": keras.Sequential([stock.Conv2DTranspose(2, 2, 2)])}
        self.scale = self.add_weight((), "ones")

    def build(self, shape):
        self.call(keras.ops.zeros((1, *shape[1:])))

    def call(self, x):
        norm, relu = self.blocks[1]
        return self.heads["up"](relu(norm(self.blocks[0](self.stem(x))))) * self.scale


def subclassed():
    model = Subclassed()
    model(np.zeros((1, 8, 8, 3), "float32"))
    return model


def sequential():
    return keras.Sequential(
        [keras.Input((8, 8, 3)), stock.Conv2D(4, 3, activation="relu"), stock.SeparableConv2D(2, 3)]
    )


def functional():
    """With a shared layer, a frozen layer, a nested model and a bare operation."""
    image = keras.Input((8, 8, 3))
    shared = stock.Conv2D(3, 3, padding="same", kernel_regularizer="l2", name="shared")
    x = stock.Conv2D(3, 1, trainable=False, name="frozen")(shared(shared(image)) + image)
    return keras.Model(image, sequential()(stock.BatchNormalization(name="norm")(x)))


def all_layers(model):
    return model._flatten_layers()


def packages(model):
    """Where the convolution and embedding layers come from."""
    names = ("Conv", "Embedding")
    kinds = {type(x) for x in all_layers(model) if any(n in type(x).__name__ for n in names)}
    return {kind.__module__.partition(".")[0] for kind in kinds}


class ConversionTestCase(TestCase):
    def setUp(self):
        super().setUp()
        self.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", ".*creates its layers anew")
        self.folder = Path(self.create_tempdir())
        self.x = self.normal((2, 8, 8, 3)).numpy()

    def randomized(self, model):
        model.set_weights([self.random.uniform(0.1, 1, w.shape) for w in model.weights])
        return model
