"""Expresses a layer of tfops in stock layers. What they cannot express is NotImplementedError."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import Layer

from tfops import layers
from tfops.layers._conv_base import Convolution, Standard, Transposed
from tfops.models._copier import Copier

_Pairs = tuple[tuple[int, int], ...]


def to_stock(copier: Copier, layer: Layer) -> Layer:
    if isinstance(layer, Convolution):
        return _convolution(copier, layer)
    if isinstance(layer, layers.Embedding | layers.BatchNormalization):
        return copier.copy_as(getattr(keras.layers, type(layer).__name__), layer)
    if isinstance(layer, layers.NCHWToNHWC | layers.NHWCToNCHW):
        return _permutation(layer)
    raise NotImplementedError("Keras has no such layer")


def _input_shape(layer: Layer) -> tuple[int | None, ...]:
    config = layer.get_build_config()
    if not config:
        raise NotImplementedError("it has not been built, so the shape of its input is unknown")
    return tuple(config["input_shape"])


def _symbolic_inputs(layer: Layer) -> list[keras.KerasTensor]:
    """One for each use of the layer in a functional or sequential model."""
    return [node.input_tensors[0] for node in layer._inbound_nodes]


def _permutation(layer: Layer) -> Layer:
    axes = list(range(1, len(_input_shape(layer))))
    shift = 1 if isinstance(layer, layers.NCHWToNHWC) else -1
    order = axes[shift:] + axes[:shift]
    # Ours never casts. A file does not keep `autocast`, so the dtype must be the input's too.
    floats = [x.dtype for x in _symbolic_inputs(layer) if keras.backend.is_float_dtype(x.dtype)]
    dtype = floats[0] if floats else layer.dtype_policy
    return keras.layers.Permute(order, name=layer.name, dtype=dtype, autocast=False)


def _convolution(copier: Copier, layer: Convolution) -> Layer:
    explicit = not isinstance(layer.padding, str)
    strided_and_dilated = max(layer.strides) > 1 and max(layer.dilation_rate) > 1
    changes: dict[str, Any] = {}
    before: list[Layer] = []
    after: list[Layer] = []
    sizes: list[int | None] = [None] * layer.rank  # To which the parts are tied.

    if isinstance(layer, Transposed):
        if layer.groups > 1 or strided_and_dilated:
            raise NotImplementedError(
                "Keras's transposed convolution takes neither groups nor stride with dilation"
            )
        if explicit:
            changes = {
                "padding": "valid",
                "output_padding": layer.output_padding or (0,) * layer.rank,
            }
            after += _border("Cropping", layer, layer.padding)
    else:
        # Every output is computed, and the stride then picks among them.
        subsampled = strided_and_dilated and isinstance(layer, Standard)
        if subsampled:
            changes["strides"] = (1,) * layer.rank
            after.append(_part("MaxPooling", layer, 1, layer.strides))
        if explicit and max(layer.strides) == 1 and layer.padding == _same_padding(layer, sizes):
            changes["padding"] = "same"
        elif explicit or (subsampled and layer.padding == "same"):
            changes["padding"] = "valid"
            pairs, sizes = (layer.padding, sizes) if explicit else _fixed_padding(layer)
            before += _border("ZeroPadding", layer, pairs)

    if after and layer.activity_regularizer is not None:
        raise NotImplementedError(
            "its activity regularizer would see outputs that are then dropped"
        )
    stock = copier.copy_as(getattr(keras.layers, type(layer).__name__), layer, **changes)
    if not before and not after:
        return stock
    if layer.built:
        # Keras builds a loaded layer from the shape that it recorded, which padding has changed.
        shape = _input_shape(layer)
        channels = shape[1 if layer.data_format == "channels_first" else -1]
        shape = layer._shape(None, sizes, channels)
        stock._build_shapes_dict = {"input_shape": shape}
        before.insert(0, keras.Input(batch_shape=shape, dtype=layer.compute_dtype))
    parts = keras.Sequential([*before, stock, *after], layer.trainable, layer.name)
    parts.dtype_policy = layer.dtype_policy
    if any(sizes):
        # A Sequential does not hold its input against its Input.
        parts.input_spec = keras.InputSpec(shape=layer._shape(None, sizes, None))
    return parts


def _fixed_padding(layer: Convolution) -> tuple[_Pairs, list[int | None]]:
    """The one padding that `"same"` means wherever the layer is used, and the sizes it needs."""
    shapes = [_input_shape(layer), *(x.shape for x in _symbolic_inputs(layer))]
    uses = [layer._spatial(shape) for shape in shapes]
    pairs, *others = {_same_padding(layer, sizes) for sizes in uses}
    if others:
        raise NotImplementedError(
            "Keras takes no stride with dilation, and the padding 'same' differs between its inputs"
        )
    axes = zip(layer.strides, *uses, strict=True)
    return pairs, [n[0] if stride > 1 and len(set(n)) == 1 else None for stride, *n in axes]


def _same_padding(layer: Convolution, sizes: Sequence[int | None]) -> _Pairs:
    """What `"same"` adds before and after each axis. With a stride, that depends on the size."""
    totals = []
    for size, span, stride in zip(sizes, layer._spans(), layer.strides, strict=True):
        if size is None and stride > 1:
            raise NotImplementedError(
                "Keras takes no stride with dilation, and the padding 'same' cannot be added "
                "beforehand to an input of unknown size"
            )
        totals.append(max(span - 1 - ((size or 1) - 1) % stride, 0))
    return tuple((total // 2, total - total // 2) for total in totals)


def _border(kind: str, layer: Convolution, pairs: Any) -> list[Layer]:
    """Padding or cropping, if there is any."""
    if not any(map(any, pairs)):
        return []
    if layer.rank > 1 or kind != "Cropping":
        return [_part(kind, layer, tuple(pairs[0] if layer.rank == 1 else pairs))]
    # Cropping1D alone has no data_format.
    crop = keras.layers.Cropping1D(tuple(pairs[0]), dtype=layer.dtype_policy)
    if layer.data_format == "channels_last":
        return [crop]
    swaps = [keras.layers.Permute((2, 1), dtype=layer.dtype_policy) for _ in range(2)]
    return [swaps[0], crop, swaps[1]]


def _part(kind: str, layer: Convolution, *arguments: Any) -> Layer:
    stock = getattr(keras.layers, f"{kind}{layer.rank}D")
    return stock(*arguments, data_format=layer.data_format, dtype=layer.dtype_policy)
