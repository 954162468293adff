"""Ports a pretrained PyTorch ResNet-18 to Keras as it stands: channels-first, integer padding.

It downloads timm/resnet18.a1_in1k (47 MB) from huggingface.co, and classifies a photograph in both
frameworks. It needs `pip install -r examples/requirements.txt`.
"""

import argparse
import json
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
import torch
from huggingface_hub import hf_hub_download
from PIL import Image, ImageOps
from safetensors.numpy import load_file
from sklearn.datasets import load_sample_image
from torch.nn import functional

import tfops

REPOSITORY = "timm/resnet18.a1_in1k"
# The residual blocks, by the names that the weights have in PyTorch, and their strides.
BLOCKS = {f"layer{i}.{j}": 2 if i > 1 and j == 0 else 1 for i in (1, 2, 3, 4) for j in (0, 1)}
TOLERANCE = 1e-3

Weights = dict[str, np.ndarray]


def port(weights: Weights) -> keras.Model:
    def unit(x: keras.KerasTensor, conv: str, norm: str, stride: int = 1) -> keras.KerasTensor:
        # PyTorch keeps a filter as [outputs, inputs, height, width].
        kernel = weights[f"{conv}.weight"].transpose(2, 3, 1, 0)
        size, _, _, filters = kernel.shape
        convolve = tfops.layers.Conv2D(
            filters, size, stride, padding=size // 2, data_format="channels_first", use_bias=False
        )
        normalize = keras.layers.BatchNormalization(axis=1, epsilon=1e-5)
        x = normalize(convolve(x))
        convolve.set_weights([kernel])
        parts = "weight", "bias", "running_mean", "running_var"
        normalize.set_weights([weights[f"{norm}.{part}"] for part in parts])
        return x

    images = keras.Input((3, None, None))
    x = keras.ops.relu(unit(images, "conv1", "bn1", 2))
    # Nothing is negative after a relu, so zeros pad as PyTorch's minus infinity does.
    x = keras.layers.ZeroPadding2D(1, data_format="channels_first")(x)
    x = keras.layers.MaxPooling2D(3, 2, data_format="channels_first")(x)
    for name, stride in BLOCKS.items():
        y = keras.ops.relu(unit(x, f"{name}.conv1", f"{name}.bn1", stride))
        if stride > 1:
            x = unit(x, f"{name}.downsample.0", f"{name}.downsample.1", stride)
        x = keras.ops.relu(x + unit(y, f"{name}.conv2", f"{name}.bn2"))
    classify = keras.layers.Dense(len(weights["fc.bias"]))
    logits = classify(keras.layers.GlobalAveragePooling2D("channels_first")(x))
    classify.set_weights([weights["fc.weight"].T, weights["fc.bias"]])
    return keras.Model(images, logits)


def in_pytorch(arrays: Weights, images: np.ndarray) -> np.ndarray:
    """The same network, to check the port against."""
    weights = {name: torch.from_numpy(array) for name, array in arrays.items()}

    def unit(x: torch.Tensor, conv: str, norm: str, stride: int = 1) -> torch.Tensor:
        kernel = weights[f"{conv}.weight"]
        x = functional.conv2d(x, kernel, stride=stride, padding=kernel.shape[-1] // 2)
        parts = "running_mean", "running_var", "weight", "bias"
        return functional.batch_norm(x, *(weights[f"{norm}.{part}"] for part in parts))

    x = functional.max_pool2d(unit(torch.from_numpy(images), "conv1", "bn1", 2).relu(), 3, 2, 1)
    for name, stride in BLOCKS.items():
        y = unit(x, f"{name}.conv1", f"{name}.bn1", stride).relu()
        if stride > 1:
            x = unit(x, f"{name}.downsample.0", f"{name}.downsample.1", stride)
        x = (x + unit(y, f"{name}.conv2", f"{name}.bn2")).relu()
    return functional.linear(x.mean((2, 3)), weights["fc.weight"], weights["fc.bias"]).numpy()


def prepare(photograph: Image.Image) -> np.ndarray:
    """Crops and normalizes it as the network's configuration says."""
    config = json.loads(Path(hf_hub_download(REPOSITORY, "config.json")).read_text())
    config = config["pretrained_cfg"]
    size, border = tuple(config["input_size"][1:]), (1 - config["crop_pct"]) / 2
    cropped = ImageOps.fit(photograph.convert("RGB"), size, Image.Resampling.BICUBIC, border)
    pixels = (np.asarray(cropped) / 255 - config["mean"]) / config["std"]
    return pixels.transpose(2, 0, 1)[None].astype("float32")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "photograph",
        nargs="?",
        type=Path,
        help="default: scikit-learn's china.jpg, by danielbuechele (CC BY 2.0)",
    )
    path = parser.parse_args().photograph
    try:
        photograph = Image.open(path) if path else Image.fromarray(load_sample_image("china.jpg"))
    except OSError as error:
        parser.error(str(error))

    images = prepare(photograph)
    weights = load_file(hf_hub_download(REPOSITORY, "model.safetensors"))
    model, expected = port(weights), in_pytorch(weights, images)
    tfops.testing.assert_close(model(images), expected, atol=TOLERANCE, rtol=0)
    # The fast way to serve it.
    with tfops.enable():
        logits = tf.function(model)(images).numpy()
    probabilities = np.asarray(keras.ops.softmax(logits[0]))
    for index in np.argsort(-probabilities)[:3]:
        print(f"ImageNet class {index}: {probabilities[index]:.1%}")
    tfops.testing.assert_close(logits, expected, atol=TOLERANCE, rtol=0)
    print(f"The logits are within {np.abs(logits - expected).max():.1e} of PyTorch's.")


if __name__ == "__main__":
    main()
