"""Turns the many spellings of a convolution's arguments into the attributes of its ops."""

import operator
from collections.abc import Iterable
from typing import Any, NamedTuple

import tensorflow as tf

from tfops.ops._attributes import attribute_reader

ALGORITHMS = ("auto", "direct", "naive", "gemm", "winograd", "depthwise")

_LARGEST = 2**31 - 1
_FORMATS = {
    1: {
        "NWC": "channels_last",
        "NCW": "channels_first",
        "NHWC": "channels_last",
        "NCHW": "channels_first",
    },
    2: {"NHWC": "channels_last", "NCHW": "channels_first"},
    3: {"NDHWC": "channels_last", "NCDHW": "channels_first"},
}


class ConvOptions(NamedTuple):
    """The attributes that all three passes share, in the order in which their wrappers take them.

    The lists cover the spatial axes only. Calls share them, so they must not be changed.
    """

    strides: list[int]
    padding: str
    explicit_paddings: list[int]
    dilations: list[int]
    data_format: str
    algorithm: str

    @classmethod
    def parse(
        cls,
        rank: int,
        strides: Any,
        padding: Any,
        data_format: str | None,
        dilations: Any,
        algorithm: str,
    ) -> "ConvOptions":
        """Takes arguments as `tf.nn` spells them, for `rank` spatial axes."""
        arguments = rank, strides, padding, data_format, dilations, algorithm
        try:
            key = _frozen(arguments)
        except TypeError:
            return cls._parse(*arguments)
        if (options := _parsed.get(key)) is None:
            if len(_parsed) >= _MOST_REMEMBERED:
                _parsed.clear()
            options = _parsed[key] = cls._parse(*arguments)
        return options

    @classmethod
    def _parse(
        cls,
        rank: int,
        strides: Any,
        padding: Any,
        data_format: str | None,
        dilations: Any,
        algorithm: str,
    ) -> "ConvOptions":
        # An op's attributes come as bytes.
        padding, data_format = (
            x.decode() if isinstance(x, bytes) else x for x in (padding, data_format)
        )
        layout = "channels_last" if data_format is None else _FORMATS[rank].get(data_format)
        if layout is None:
            raise ValueError(
                f"data_format must be one of {list(_FORMATS[rank])}, got {data_format!r}"
            )
        check_algorithm(algorithm)
        named = isinstance(padding, str) and padding in ("SAME", "VALID")
        return cls(
            _per_axis("strides", strides, rank, layout),
            padding if named else "EXPLICIT",
            [] if named else _explicit_paddings(padding, rank, layout),
            _per_axis("dilations", dilations, rank, layout),
            layout,
            algorithm,
        )

    @classmethod
    def of(cls, op: tf.Operation) -> "ConvOptions":
        """Reads them back from an op."""
        get = attribute_reader(op)
        strides = list(get("strides"))
        return cls(
            strides,
            tf.compat.as_str(get("padding")),
            list(get("explicit_paddings") or []),
            list(get("dilations") or [1] * len(strides)),
            tf.compat.as_str(get("data_format") or "channels_last"),
            tf.compat.as_str(get("algorithm") or "auto"),
        )

    @property
    def rank(self) -> int:
        return len(self.strides)

    @property
    def padding_pairs(self) -> list[tuple[int, int]]:
        """The explicit padding before and after each axis."""
        return list(zip(self.explicit_paddings[::2], self.explicit_paddings[1::2], strict=True))

    @property
    def channel_axis(self) -> int:
        """Counted from the end, since there may be several batch axes."""
        return -1 - self.rank if self.data_format == "channels_first" else -1


# Parsing takes a good part of a small eager call, and a program has few distinct arguments.
_parsed: dict[Any, ConvOptions] = {}
_MOST_REMEMBERED = 1024
# Values of other types can change, or equal one of these and yet be refused, as np.float32(1) is.
_PLAIN_TYPES = frozenset({int, str, type(None)})


def _frozen(values: Any) -> tuple[Any, ...]:
    """Nested lists and tuples of plain values, as a key."""
    if type(values) is not list and type(values) is not tuple:
        raise TypeError
    return tuple([value if type(value) in _PLAIN_TYPES else _frozen(value) for value in values])


def check_algorithm(algorithm: str) -> None:
    if algorithm not in ALGORITHMS:
        raise ValueError(f"algorithm must be one of {list(ALGORITHMS)}, got {algorithm!r}")


def _integers(name: str, value: Any, least: int) -> list[int]:
    try:
        values = [_integer(item) for item in (value if _is_sequence(value) else [value])]
    except TypeError:
        raise ValueError(f"{name} must be an int or a sequence of ints, got {value!r}") from None
    if not all(least <= item <= _LARGEST for item in values):
        raise ValueError(f"{name} must be between {least} and {_LARGEST}, got {value!r}")
    return values


def _integer(value: Any) -> int:
    # TensorFlow takes a float too, such as `size / 2`.
    return int(value) if isinstance(value, float) and value.is_integer() else operator.index(value)


def _is_sequence(value: Any) -> bool:
    return isinstance(value, Iterable) and getattr(value, "ndim", 1) != 0


def _spatial(name: str, values: list[Any], rank: int, layout: str, neutral: Any) -> list[Any]:
    """Takes 1, `rank` or `rank + 2` entries, the last with the batch and channel axes included."""
    if len(values) in (1, rank):
        return values * (rank // len(values))
    if len(values) != rank + 2:
        raise ValueError(f"{name} must have 1, {rank} or {rank + 2} entries, got {values}")
    channels_first = layout == "channels_first"
    if values[0] != neutral or values[1 if channels_first else -1] != neutral:
        raise ValueError(
            f"{name} must be {neutral} along the batch and channel axes, got {values} ({layout})"
        )
    return values[2:] if channels_first else values[1:-1]


def _per_axis(name: str, value: Any, rank: int, layout: str) -> list[int]:
    if value is None:
        return [1] * rank
    return _spatial(name, _integers(name, value, 1), rank, layout, 1)


def _explicit_paddings(padding: Any, rank: int, layout: str) -> list[int]:
    expected = "padding must be 'SAME', 'VALID', an int, or an int or a pair for each axis"
    if padding is None or isinstance(padding, str):
        raise ValueError(f"{expected}, got {padding!r}")
    pairs = [
        _integers("padding", entry if _is_sequence(entry) else [entry, entry], 0)
        for entry in (padding if _is_sequence(padding) else [padding])
    ]
    if any(len(pair) != 2 for pair in pairs):
        raise ValueError(f"{expected}, got {padding!r}")
    return [size for pair in _spatial("padding", pairs, rank, layout, [0, 0]) for size in pair]
