"""Checks an installed tfops: its files and requirement, every op, and training a model."""

import os
import shutil
import sys
import tempfile
from importlib import metadata

import keras
import numpy as np
import tensorflow as tf

import tfops
from tfops import _check, _library


def check_distribution() -> None:
    assert tfops.__file__.startswith(sys.prefix), f"{tfops.__file__} is not in this environment"
    distribution = metadata.distribution("tfops")
    assert distribution.version == tfops.__version__
    names = {file.name for file in distribution.files or []}
    assert names >= {"py.typed", "LICENSE", "benchmark.csv", "holdout.csv", "odd.csv"}, names
    name, version = (distribution.requires or [])[0].split("==")
    assert metadata.version(name) == version == tf.__version__, distribution.requires


def check_gpu_kernels() -> None:
    by_default = tf.test.is_built_with_cuda() and shutil.which(os.environ.get("CUDACXX", "nvcc"))
    expected = {"ON": True, "OFF": False}.get(os.environ.get("TFOPS_CUDA", ""), bool(by_default))
    assert bool(_library.CUDA_BUILD) == expected, f"GPU kernels: {_library.CUDA_BUILD or 'none'}"


def check_training(jit_compile: bool) -> None:
    keras.utils.set_random_seed(0)
    images = np.random.standard_normal((64, 8, 8, 3)).astype("float32")
    brightness = images.mean((1, 2))
    layers = [keras.layers.Conv2D(8, 3), keras.layers.Conv2D(3, 3), keras.layers.GlobalAvgPool2D()]
    stock = keras.Sequential([keras.Input((8, 8, 3)), *layers])
    model = tfops.accelerate(stock)
    model.compile("adam", "mse", jit_compile=jit_compile)
    losses = model.fit(images, brightness, batch_size=8, epochs=10, verbose=0).history["loss"]
    assert losses[-1] < losses[0] / 2, losses
    tfops.testing.assert_close(model(images), stock(images))
    with tempfile.TemporaryDirectory() as folder:
        tfops.export(model, folder, verbose=False)
        loaded = tf.saved_model.load(folder)  # It owns the variables, so it must outlive the call.
        tfops.testing.assert_close(loaded.serve(images), stock(images))


if __name__ == "__main__":
    check_distribution()
    check_gpu_kernels()
    assert _check.run()
    check_training(jit_compile=False)
    check_training(jit_compile=True)
