"""`python -m tests.stored.record` stores this version's models and interface, in a new folder.

Run it for each release, under the oldest Keras that is supported, whose files all later ones
read. A folder is never changed afterwards: it stands for users' files.
"""

import json
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from google.protobuf import text_format
from tensorflow.core.framework.op_def_pb2 import OpList

import tfops
from tests.stored import interface
from tfops import layers
from tfops._library import raw_ops


def every_layer():
    tokens, picks = keras.Input((6,), dtype="int32"), keras.Input((3,), dtype="int32")
    x = layers.Embedding(9, 4)(tokens)
    x = layers.Conv1D(4, 3, padding="causal", activation="relu")(x)
    x = layers.DepthwiseConv1D(2, padding="same")(x)
    x = layers.SeparableConv1D(4, 3, padding=1)(x)
    x = layers.Conv1DTranspose(4, 3, strides=2, padding="same")(x)
    x = layers.NHWCToNCHW()(keras.layers.Reshape((3, 4, 4))(x))
    x = layers.Conv2D(4, 3, padding=2, dilation_rate=2, groups=2, data_format="channels_first")(x)
    x = layers.DepthwiseConv2D(3, padding="same", algorithm="direct")(layers.NCHWToNHWC()(x))
    x = layers.BatchNormalization()(layers.SeparableConv2D(4, 2, padding="same")(x))
    x = layers.Conv2DTranspose(4, 2, strides=2, groups=2)(x)
    x = layers.Conv3D(3, 2)(keras.layers.Reshape((3, 4, 4, 4))(x))
    x = layers.DepthwiseConv3D(2, padding="same", depth_multiplier=2)(x)
    x = layers.SeparableConv3D(3, 3, padding=1)(x)
    x = layers.Conv3DTranspose(2, 2)(x)
    x = layers.Gather(axis=2, batch_dims=1, mode="negative")((x, picks))
    model = keras.Model([tokens, picks], x)
    # A bias starts at zero, where losing it would not show.
    model.set_weights([np.random.normal(0, 0.5, weight.shape) for weight in model.weights])
    for variance in (weight for weight in model.weights if weight.name == "moving_variance"):
        variance.assign(1 + variance**2)
    return model


def every_op(model):
    """A module whose `run` returns the model's output, its gradients, and a plan."""

    def run(tokens, picks):
        with tf.GradientTape() as tape:
            output = model([tokens, picks])
        gradients = tape.gradient(output, model.trainable_weights, output)
        shapes = tf.zeros([0, 1, 4, 2]), tf.zeros([0, 3, 2, 2])
        plan = raw_ops.tfops_gemm_conv_plan(*shapes, [1], "SAME", algorithm="naive")
        return [output, *map(tf.convert_to_tensor, gradients), plan.workspace_bytes]

    module = tf.Module()
    module.weights = [weight.value for weight in model.weights]
    specs = [tf.TensorSpec(x.shape, x.dtype) for x in model.inputs]
    module.run = tf.function(run, input_signature=specs, autograph=False)
    return module


def record(folder):
    folder.mkdir()
    keras.utils.set_random_seed(0)
    model = every_layer()
    module = every_op(model)
    inputs = np.random.randint(9, size=(2, 6), dtype="int32"), np.int32([[0, -1, 2], [3, 3, -4]])
    model.save(folder / "model.keras")
    tf.saved_model.save(module, folder / "saved_model")
    np.savez_compressed(folder / "values.npz", *inputs, *module.run(*inputs))
    ops = OpList(op=interface.op_definitions().values())
    (folder / "ops.pbtxt").write_text(text_format.MessageToString(ops))
    (folder / "signatures.json").write_text(json.dumps(interface.signatures(), indent=1) + "\n")


if __name__ == "__main__":
    record(Path(__file__).parent / f"v{tfops.__version__}")
