"""The convolution suites. A layer's time is the sum of its passes."""

import functools
import math
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import tfops
from tfops import _machine
from tfops.bench import peak, shapes
from tfops.bench.conv_tasks import stock_tasks, tfops_tasks, torch_tasks
from tfops.bench.harness import HAS_TORCH, STOCK, TORCH, Environment, Rival, Seconds, Track
from tfops.bench.layer import Layer
from tfops.bench.report import geometric_mean, print_table


def ours(layer: Layer, algorithm: str = "auto", **environment: str) -> Rival:
    return Rival(functools.partial(tfops_tasks, layer, algorithm), [environment])


def stock(layer: Layer, **extra: str) -> Rival:
    environments: list[Environment] = [{**environment, **extra} for environment in STOCK]
    return Rival(functools.partial(stock_tasks, layer), environments)


def _select(track: Track, layers: Sequence[Layer]) -> Iterator[Layer]:
    return track.select(layers or shapes.built_in("benchmark.csv"), lambda layer: layer.name)


def _ratio(over: Seconds | None, under: Seconds) -> float | None:
    """None if a pass was refused."""
    if not over or over.keys() != under.keys():
        return None
    return sum(over.values()) / sum(under.values())


def _plans(layer: Layer) -> dict[str, Any]:
    geometry = layer.strides, layer.padding, None, layer.dilations
    return vars(tfops.explain(layer.input_shape, layer.filter_shape, *geometry))


def chosen_algorithms(track: Track, layer: Layer) -> dict[str, str]:
    """What "auto" takes for each pass, in the process that is timed."""
    return {name: plan.algorithm for name, plan in track.call({}, _plans, layer).items()}


def run_peers(track: Track, layers: Sequence[Layer] = ()) -> dict[str, Any]:
    """Float32 convolution beside stock TensorFlow and PyTorch."""
    peak_operations = track.call({}, peak.operations)
    passes = []
    results: list[dict[str, Any]] = []
    for layer in _select(track, layers):
        rivals = {"tfops": ours(layer), "peak": Rival(peak.tasks), "stock": stock(layer)}
        if HAS_TORCH:
            rivals["torch"] = Rival(functools.partial(torch_tasks, layer), TORCH)
        seconds = track.race(rivals)
        peak_flops = peak_operations / seconds.pop("peak")[peak.TASK]
        auto = chosen_algorithms(track, layer)
        for name in layer.passes:
            rate = layer.operations / seconds["tfops"][name]
            times = [seconds.get(rival, {}).get(name) for rival in ("tfops", "stock", "torch")]
            passes.append(
                [
                    layer.name,
                    name,
                    auto[name],
                    round(rate / 1e9),
                    f"{rate / peak_flops:.0%}",
                    *(time and time * 1e3 for time in times),
                ]
            )
        gains = {peer: _ratio(seconds.get(peer), seconds["tfops"]) for peer in ("stock", "torch")}
        gains["faster"] = min(filter(None, gains.values()), default=None)
        results.append(
            {
                "name": layer.name,
                "family": layer.family,
                "groups": layer.groups,
                "seconds": seconds,
                "speedups": gains,
                "peak_flops": peak_flops,
            }
        )

    usual = statistics.median(result["peak_flops"] for result in results)
    print(
        f"\nThe multiply-add peak, measured beside each layer, is about {usual / 1e9:.0f} GFLOP/s. "
        "Winograd can exceed it."
    )
    print_table(
        ["layer", "pass", "algorithm", "GFLOP/s", "of peak", "tfops ms", "stock ms", "PyTorch ms"],
        passes,
    )
    means = {
        title: {
            peer: geometric_mean(result["speedups"][peer] for result in chosen)
            for peer in ("stock", "torch", "faster")
        }
        for title, chosen in (
            ("geometric mean", results),
            ("ungrouped layers only", [result for result in results if result["groups"] == 1]),
        )
    }
    print_table(
        ["layer", "tfops ms", "x stock", "x PyTorch", "x the faster"],
        [
            [
                result["name"],
                sum(result["seconds"]["tfops"].values()) * 1e3,
                *result["speedups"].values(),
            ]
            for result in results
        ]
        + [[title, None, *mean.values()] for title, mean in means.items()],
    )
    return {"peak_flops": usual, "layers": results, "means": means}


def run_holdout(track: Track) -> dict[str, Any]:
    """The same, on layers that the kernels were not tuned on."""
    return run_peers(track, shapes.built_in("holdout.csv"))


def run_algorithms(track: Track, layers: Sequence[Layer] = ()) -> dict[str, Any]:
    """Each algorithm forced in turn, to show what a wrong choice by `auto` costs."""
    algorithms = ("gemm", "winograd", "depthwise")
    results: list[dict[str, Any]] = []
    for layer in _select(track, layers):
        auto = chosen_algorithms(track, layer)
        entrants = dict.fromkeys([*algorithms, *auto.values()])
        seconds = track.race({algorithm: ours(layer, algorithm) for algorithm in entrants})
        for name in layer.passes:
            times = {algorithm: seconds[algorithm].get(name) for algorithm in algorithms}
            chosen = auto[name]
            loss = seconds[chosen][name] / min(
                filter(None, [seconds[chosen][name], *times.values()])
            )
            results.append(
                {"name": layer.name, "pass": name, "seconds": times, "auto": chosen, "loss": loss}
            )
    mean = geometric_mean(result["loss"] for result in results)
    print_table(
        ["layer", "pass", *(f"{algorithm} ms" for algorithm in algorithms), "auto", "auto / best"],
        [
            [
                result["name"],
                result["pass"],
                *(time and time * 1e3 for time in result["seconds"].values()),
                result["auto"],
                result["loss"],
            ]
            for result in results
        ]
        + [["geometric mean", *[None] * 5, mean]],
    )
    return {"passes": results, "mean_loss": mean}


_WORKSPACE = "batch x10 workspace / bound"
# Each is the time of one rival over that of another.
_SETTINGS = (
    ("NCHW", "base"),
    ("float16", "base"),
    ("bfloat16", "base"),
    ("stock bfloat16", "bfloat16"),
    ("stock batch 1", "batch 1"),
    ("stock AVX2", "AVX2"),
    ("1 thread", "base"),
    ("batch x10", "base"),
)


def _share_of_workspace_bound(layer: Layer) -> float:
    bound = _machine.threads() * 8 * 2**20 + 5 * 4 * math.prod(layer.filter_shape)
    return max(plan.workspace_bytes for plan in _plans(layer).values()) / bound


def run_settings(track: Track, layers: Sequence[Layer] = ()) -> dict[str, Any]:
    """Convolution in other layouts, dtypes, batch sizes, instruction sets and thread counts."""
    results = {}
    for layer in _select(track, layers):
        bfloat16, single = replace(layer, dtype="bfloat16"), replace(layer, n=1, forward_only=True)
        rivals = {
            "base": ours(layer),
            "NCHW": ours(replace(layer, data_format="NCHW")),
            "float16": ours(replace(layer, dtype="float16")),
            "bfloat16": ours(bfloat16),
            "stock bfloat16": stock(bfloat16),
            "batch 1": ours(single),
            "stock batch 1": stock(single),
            "1 thread": ours(layer, TF_NUM_INTRAOP_THREADS="1"),
            "batch x10": ours(replace(layer, n=10 * layer.n)),
        }
        if "avx2" in _machine.supported_isas():
            rivals["AVX2"] = ours(layer, TFOPS_MAX_ISA="avx2")
            rivals["stock AVX2"] = stock(layer, ONEDNN_MAX_CPU_ISA="AVX2")
        seconds = track.race(rivals)
        results[layer.name] = {
            f"{over} / {under}": _ratio(seconds.get(over), seconds.get(under, {}))
            for over, under in _SETTINGS
        }
        large = replace(layer, n=10 * layer.n)
        results[layer.name][_WORKSPACE] = track.call({}, _share_of_workspace_bound, large)
    titles = [*(f"{over} / {under}" for over, under in _SETTINGS), _WORKSPACE]
    means = {
        title: geometric_mean(ratios[title] for ratios in results.values()) for title in titles
    }
    print("\nRatios of times. The base is tfops in float32 and NHWC; batch 1 is the forward pass.")
    print_table(
        ["layer", *titles],
        [
            [name, *ratios.values()]
            for name, ratios in [*results.items(), ("geometric mean", means)]
        ],
    )
    return {"layers": results, "means": means}
