"""Draws the convolution suite's result."""

from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

_PEERS = (("stock", "over stock TensorFlow", "#e8710a"), ("torch", "over PyTorch", "#5f6b7a"))


def draw(result: dict[str, Any], title: str, path: Path) -> None:
    """One bar for each layer and peer. The path's suffix picks the format."""
    layers = result["layers"]
    figure = Figure(figsize=(8, 1.5 + 0.32 * len(layers)), layout="constrained")
    axes = figure.subplots()
    for index, (peer, label, color) in enumerate(_PEERS):
        bars = {
            row: layer["speedups"][peer]
            for row, layer in enumerate(layers)
            if layer["speedups"][peer]
        }
        if bars:
            rows = [row + 0.4 * index - 0.2 for row in bars]
            drawn = axes.barh(rows, list(bars.values()), 0.4, color=color, label=label)
            axes.bar_label(drawn, fmt="%.1f", padding=2, fontsize=7)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_yticks(range(len(layers)), [layer["name"] for layer in layers], parse_math=False)
    axes.set_ylim(len(layers) - 0.4, -0.6)
    axes.set_xlabel("Speed-up of a layer's three passes (1 is a tie)")
    axes.set_title(title, parse_math=False)
    axes.spines[["top", "right"]].set_visible(False)
    if axes.containers:  # There are no bars if stock refuses every layer, and PyTorch is absent.
        axes.legend(loc="upper right", frameon=False)
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(path)
