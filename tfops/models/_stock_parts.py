"""Expresses a layer of tfops in stock layers. What they cannot express is NotImplementedError."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import Layer

from tfops import layers
from tfops.layers._conv_base import Convolution, Standard, Transposed
from tfops.layers._older_keras import depthwise_takes_stride_with_dilation
from tfops.models._copier import Copier

_Pairs = tuple[tuple[int, int], ...]


def to_stock(copier: Copier, layer: Layer) -> Layer:
    if isinstance(layer, layers.DepthwiseConv3D | layers.SeparableConv3D):
        raise NotImplementedError(
            "Keras has no such layer, and its grouped Conv3D keeps the kernel in another shape. "
            "tfops.export(..., portable=True) writes it in stock ops"
        )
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
            output_padding, crops = _cropping(layer)
            changes = {"padding": "valid", "output_padding": output_padding}
            after += _border("Cropping", layer, crops)
    else:
        # Every output is computed, and the stride then picks among them.
        subsampled = strided_and_dilated and (
            isinstance(layer, Standard) or not depthwise_takes_stride_with_dilation()
        )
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
    if changes:
        # The changes were worked out from these, so they are fixed from now on too.
        geometry = ("padding", "strides", "dilation_rate", "data_format")
        changes = {name: getattr(layer, name) for name in geometry} | changes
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
    for part in [parts, *parts.layers]:
        if part is not stock:
            copier.tie(layer, part)
    if any(sizes):
        # A Sequential does not hold its input against its Input.
        parts.input_spec = keras.InputSpec(shape=layer._shape(None, sizes, None))
    return parts


def _cropping(layer: Transposed) -> tuple[tuple[int, ...] | None, _Pairs]:
    """The `output_padding` of a `"valid"` layer, and what to crop from its output.

    Keras before 3.15 leaves `output_padding` out of its files, so cropping does the job if it can.
    """
    axes = zip(layer._borders(), layer.strides, layer._spans(), strict=True)
    # Without `output_padding`, Keras appends what the stride exceeds the filter by.
    crops = tuple(
        (before, after - appended + max(stride - span, 0))
        for (before, after, appended), stride, span in axes
    )
    if all(after >= 0 for _, after in crops):
        return None, crops
    return layer.output_padding, layer.padding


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
