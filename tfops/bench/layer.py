"""The shapes of a convolution layer that is to be timed."""

import dataclasses
import math

PASSES = ("forward", "backprop_input", "backprop_filter")


@dataclasses.dataclass(frozen=True)
class Layer:
    """A 2-D layer. Each pair is a height and a width, and `c` and `k` count all groups."""

    name: str
    n: int
    image: tuple[int, ...]
    c: int
    k: int
    filter: tuple[int, ...]
    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    groups: int
    padding: str = "SAME"
    family: str = ""
    dtype: str = "float32"
    data_format: str = "NHWC"
    forward_only: bool = False

    @property
    def passes(self) -> tuple[str, ...]:
        if self.forward_only:
            return PASSES[:1]
        # Nothing needs the gradient of a network's input.
        return PASSES[::2] if self.family == "first" else PASSES

    @property
    def span(self) -> list[int]:
        """The height and width that the dilated filter covers."""
        return [(size - 1) * gap + 1 for size, gap in zip(self.filter, self.dilations, strict=True)]

    @property
    def output_image(self) -> list[int]:
        return [
            -(-(size if self.padding == "SAME" else size - span + 1) // stride)
            for size, span, stride in zip(self.image, self.span, self.strides, strict=True)
        ]

    @property
    def input_shape(self) -> list[int]:
        return self.in_layout(self.n, *self.image, self.c)

    @property
    def filter_shape(self) -> list[int]:
        return [*self.filter, self.c // self.groups, self.k]

    @property
    def output_shape(self) -> list[int]:
        return self.in_layout(self.n, *self.output_image, self.k)

    @property
    def operations(self) -> int:
        """Of one pass, by the definition, whatever an algorithm saves."""
        return 2 * self.n * math.prod(self.output_image) * math.prod(self.filter_shape)

    def in_layout(self, *nhwc: int) -> list[int]:
        n, h, w, c = nhwc
        return [n, h, w, c] if self.data_format == "NHWC" else [n, c, h, w]
