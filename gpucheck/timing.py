"""Times the kernels beside PyTorch's, on the same data and the same stream, and prints tables."""

import argparse
import ctypes
import math
import statistics
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from gpucheck import checks
from gpucheck.core import Call, Core, Device, decode
from gpucheck.layers import benchmark_layers
from gpucheck.ops import PASSES, Arrays, Conv, Gather, GatherGradient, Op, Transpose


class Bench:
    """Where both contestants run. In a rehearsal, that is the emulator and PyTorch's CPU."""

    def __init__(self, core: Core, *, is_rehearsal: bool) -> None:
        self.is_rehearsal = is_rehearsal
        self._core, self._gpu = core, Device(core, is_gpu=True)
        self._flush_bytes = 64 if is_rehearsal else 2**30
        self._flush = self._gpu.empty([self._flush_bytes], np.uint8)
        self._start, self._end = ctypes.c_void_p(), ctypes.c_void_p()

    def prepare(self, op: Op) -> tuple[Call, Arrays]:
        operands = op.operands(self._core, checks.normals())
        return op.bind(self._gpu, operands), operands

    def tensor(self, array: np.ndarray) -> Any:
        tensor = torch.from_numpy(array.view(np.int16) if array.dtype == "u2" else array)
        tensor = tensor.view(torch.bfloat16) if array.dtype == "u2" else tensor
        return tensor.to("cpu" if self.is_rehearsal else "cuda")

    def time(self, work: Callable[[], Any]) -> float:
        """The median, in microseconds. The first runs load code and let cuDNN tune itself."""
        warm_ups, runs = (0, 1) if self.is_rehearsal else (2, 15)
        return statistics.median([self._time_once(work) for _ in range(warm_ups + runs)][warm_ups:])

    def time_copy(self, size: int) -> float:
        source, target = (self._gpu.empty([size], np.uint8) for _ in range(2))
        return self.time(lambda: self._core.call("gpu_copy", source, target, size))

    def _time_once(self, work: Callable[[], Any]) -> float:
        # The fill empties the cache, and keeps the GPU busy while Python queues the work.
        self._core.call("gpu_fill", self._flush, 0, self._flush_bytes)
        self._core.call("gpu_record", ctypes.byref(self._start))
        work()
        self._core.call("gpu_record", ctypes.byref(self._end))
        milliseconds = ctypes.c_float()
        self._core.call("gpu_elapsed", self._start, self._end, ctypes.byref(milliseconds))
        return 1000 * milliseconds.value


def _check_same_work(ours: Call, theirs: Any) -> None:
    """A ratio means something only if both computed the same. A sample of elements shows that."""
    result = ours.results()[0]
    assert result.shape == theirs.shape, f"PyTorch's result has shape {theirs.shape}"
    step = result.size // 10_000 + 1
    sample = result.reshape(-1)[::step].copy()
    got = decode(sample.view(f"u{sample.itemsize}" if sample.itemsize == 2 else "f4"))
    wanted = theirs.reshape(-1)[::step].float().cpu().numpy()
    np.testing.assert_allclose(got, wanted, rtol=0, atol=0.05 * np.abs(wanted).max())


def _torch_conv(bench: Bench, conv: Any, operands: Arrays) -> Callable[[], Any]:
    """The same pass, channels-last. What it returns is a view in our order of axes."""
    to_torch, to_ours = (
        {"image": (0, 3, 1, 2), "filter": (3, 2, 0, 1)},
        {"image": (0, 2, 3, 1), "filter": (2, 3, 1, 0)},
    )

    def place(tensor: Any, kind: str) -> Any:
        return tensor.permute(to_torch[kind]).contiguous(memory_format=torch.channels_last)

    first, second = map(bench.tensor, operands)
    if conv.pass_ == "forward":
        x, w, dy = first, second, None
    elif conv.pass_ == "input_gradient":
        x, w, dy = first.new_empty(conv.input), second, place(first, "image")
    else:
        x, w, dy = first, first.new_empty(conv.filter), place(second, "image")
    x, w = place(x, "image"), place(w, "filter")

    geometry = [[value] * 2 for value in (conv.strides, conv.paddings, conv.dilations)]
    arguments = x, w, None, *geometry, False, [0, 0], conv.input[-1] // conv.filter[-2]
    if dy is None:
        return lambda: torch.ops.aten.convolution(*arguments).permute(to_ours["image"])
    which = PASSES.index(conv.pass_) - 1
    mask, order = [which == 0, which == 1, False], to_ours[("image", "filter")[which]]
    return lambda: torch.ops.aten.convolution_backward(dy, *arguments, mask)[which].permute(order)


def _shrunk(conv: Conv) -> Conv:
    """The same kind of layer, at a size that the emulator gets through at once."""
    *taps, inputs, outputs = conv.filter
    groups = conv.input[-1] // inputs
    inputs, outputs, groups = min(inputs, 8), min(outputs // groups, 8), min(groups, 8)
    return replace(conv, input=(2, 6, 6, groups * inputs), filter=(*taps, inputs, groups * outputs))


def _time_convolutions(bench: Bench) -> None:
    torch.backends.cudnn.benchmark = True
    for dtype in "bfloat16", "float32", "tf32":
        speedups = defaultdict(list)
        torch.backends.cudnn.allow_tf32 = dtype == "tf32"
        print(f"\n{dtype + ', us':<20}" + "".join(f"{p + ', PyTorch':>26}" for p in PASSES))
        for name, layer in benchmark_layers().items():
            depth = layer.filter[-2]
            kind = "dense" if depth == layer.input[-1] else "grouped" if depth > 1 else "depthwise"
            line = f"{name:<20}"
            for pass_ in PASSES:
                conv = replace(layer, dtype=dtype, pass_=pass_)
                conv = _shrunk(conv) if bench.is_rehearsal else conv
                ours, operands = bench.prepare(conv)
                theirs = _torch_conv(bench, conv, operands)
                our_time, their_time = bench.time(ours), bench.time(theirs)
                _check_same_work(ours, theirs())
                speedups[kind].append(their_time / our_time)
                line += f"{our_time:>17.0f}{their_time:>9.0f}"
            print(line, flush=True)
        for kind, ratios in speedups.items():
            mean = statistics.geometric_mean(ratios)
            print(f"{dtype}, {kind}: {mean:.2f} times PyTorch's speed (geometric mean)", flush=True)


def _torch_move(bench: Bench, op: Any, operands: Arrays) -> Callable[[], Any]:
    data = operands[0]
    x = bench.tensor(data.view("u2" if data.itemsize == 2 else "f4"))
    if isinstance(op, Transpose):
        return lambda: x.transpose(1, 2).contiguous()
    indices = bench.tensor(operands[1])
    if isinstance(op, Gather):
        return lambda: torch.index_select(x, 0, indices)
    return lambda: x.new_zeros(op.params).index_add_(0, indices, x)


def _time_moves(bench: Bench) -> None:
    batch, rows = (1, 64) if bench.is_rehearsal else (64, 2**18)
    moves: dict[str, Any] = {}
    for (channels, side), size in [(s, b) for s in ((3, 224), (64, 56), (512, 7)) for b in (4, 2)]:
        shape = f"{channels}x{side}x{side}, {size} bytes"
        moves[f"to NHWC {shape}"] = Transpose((batch, channels, side * side), size)
        moves[f"to NCHW {shape}"] = Transpose((batch, side * side, channels), size)
    for width in 4, 64, 1024:
        shapes = (rows, width), (rows // 2,)
        for mode in "clip", "raise":
            moves[f"gather rows of {width}, {mode}"] = Gather(*shapes, mode=mode, span=(0, rows))
        moves[f"its gradient, rows of {width}"] = GatherGradient(
            *shapes, mode="clip", span=(0, rows)
        )

    print(f"\n{'us':<32}{'tfops':>9}{'PyTorch':>9}{'copy':>9}{'of copy speed':>15}")
    for name, op in moves.items():
        ours, operands = bench.prepare(op)
        moved = operands[0].itemsize * math.prod(
            op.shape if isinstance(op, Transpose) else op.output
        )
        times = (
            bench.time(ours),
            bench.time(_torch_move(bench, op, operands)),
            bench.time_copy(moved),
        )
        cells = "".join(f"{time:>9.0f}" for time in times)
        print(f"{name:<32}{cells}{times[2] / times[0]:>15.0%}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", type=Path)
    parser.add_argument("--rehearsal", action="store_true")
    arguments = parser.parse_args()
    if arguments.rehearsal:
        print("A rehearsal on the emulator: these figures say nothing about a GPU.")
    else:
        cudnn = torch.backends.cudnn.version()
        print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, cuDNN {cudnn}")
    bench = Bench(Core(arguments.library), is_rehearsal=arguments.rehearsal)
    _time_moves(bench)
    _time_convolutions(bench)


if __name__ == "__main__":
    main()
