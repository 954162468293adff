"""Keras layers that run on the ops of tfops."""

from tfops.layers.conv import (
    Conv1D,
    Conv1DTranspose,
    Conv2D,
    Conv2DTranspose,
    Conv3D,
    Conv3DTranspose,
    DepthwiseConv1D,
    DepthwiseConv2D,
    DepthwiseConv3D,
    SeparableConv1D,
    SeparableConv2D,
    SeparableConv3D,
)
from tfops.layers.embedding import Embedding
from tfops.layers.movement import Gather, NCHWToNHWC, NHWCToNCHW
from tfops.layers.normalization import BatchNormalization

__all__ = [
    "BatchNormalization",
    "Conv1D",
    "Conv1DTranspose",
    "Conv2D",
    "Conv2DTranspose",
    "Conv3D",
    "Conv3DTranspose",
    "DepthwiseConv1D",
    "DepthwiseConv2D",
    "DepthwiseConv3D",
    "Embedding",
    "Gather",
    "NCHWToNHWC",
    "NHWCToNCHW",
    "SeparableConv1D",
    "SeparableConv2D",
    "SeparableConv3D",
]
