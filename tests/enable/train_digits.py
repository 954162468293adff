"""Trains a small residual network, and saves its losses and moving statistics.

Usage: train_digits.py stock|float64|tfops THREADS FILE
"""

import sys

import keras
import numpy as np
import tensorflow as tf
from sklearn.datasets import load_digits

import tfops

STEPS = 300
BATCH = 32


def normalized(x, filters, size, stride=1):
    x = keras.layers.Conv2D(filters, size, stride, "same", use_bias=False)(x)
    return keras.layers.BatchNormalization(momentum=0.95)(x)


def build():
    images = keras.Input((24, 24, 1))
    x = keras.layers.ReLU()(normalized(images, 16, 3))
    for filters in 32, 64:
        branch = keras.layers.LeakyReLU(0.1)(normalized(x, filters, 3, 2))
        x = keras.layers.ReLU()(normalized(branch, filters, 3) + normalized(x, filters, 1, 2))
    return keras.Model(images, keras.layers.Dense(10)(keras.layers.GlobalAveragePooling2D()(x)))


def main(who, threads, file):
    tf.config.set_visible_devices([], "GPU")
    tf.config.threading.set_intra_op_parallelism_threads(int(threads))
    keras.utils.set_random_seed(0)
    if who == "tfops":
        tfops.enable()
    digits = load_digits()
    images = np.float32(np.kron(digits.images / 16, np.ones((3, 3))))[..., None]
    model = build()
    if who == "float64":
        weights = model.get_weights()
        keras.config.set_floatx("float64")
        keras.config.set_dtype_policy("float64")
        model = build()
        model.set_weights(weights)
    model.compile(keras.optimizers.SGD(0.02), keras.losses.SparseCategoricalCrossentropy(True))
    losses = []
    for batch in np.random.default_rng(0).integers(len(images), size=(STEPS, BATCH)):
        model.reset_metrics()
        losses.append(model.train_on_batch(images[batch], digits.target[batch]))
    statistics = np.concatenate([weight.numpy() for weight in model.non_trainable_weights])
    np.savez(file, losses=losses, statistics=statistics)


if __name__ == "__main__":
    main(*sys.argv[1:])
