"""Whole Keras applications: stock, in PyTorch, under `enable` and after `accelerate`."""

import collections
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import numpy as np

import tfops
from tfops import _trace
from tfops.bench.harness import ENABLED, HAS_TORCH, STOCK, TORCH, Environment, Rival, Tasks, Track
from tfops.bench.report import geometric_mean, print_table

_MODELS = {
    "VGG16": 128,
    "DenseNet121": 128,
    "Xception": 128,
    "ResNet50": 160,
    "MobileNetV2": 160,
    "EfficientNetB0": 160,
}
# docs/enable.md says which of these have guided a choice.
_HOLDOUT = dict.fromkeys(
    [
        "MobileNet",
        "MobileNetV3Small",
        "ConvNeXtTiny",
        "InceptionResNetV2",
        "MobileNetV3Large",
        "NASNetMobile",
        "InceptionV3",
        "ResNet50V2",
        "EfficientNetV2B0",
    ],
    160,
)
_PIXELS = _MODELS | _HOLDOUT
_BATCH = 8
_TASKS = ("train", "predict")
_DTYPES = ("float32", "mixed_bfloat16")
_PROFILED_STEPS = 3
_LISTED_OPS = 5
_WEIGHED_STEPS = 5


def _application(name: str, dtype: str = "float32") -> tuple[keras.Model, np.ndarray, np.ndarray]:
    """With random weights and the classifier that Keras gives it; and images with their labels."""
    keras.utils.set_random_seed(0)
    keras.config.set_dtype_policy(dtype)
    shape = (_PIXELS[name], _PIXELS[name], 3)
    model = getattr(keras.applications, name)(weights=None, input_shape=shape)
    return model, np.random.uniform(size=(_BATCH, *shape)).astype("float32"), np.arange(_BATCH)


# The profile is taken on the model that was just timed, since tracing one takes long.
@functools.lru_cache(maxsize=1)
def _tasks(name: str, accelerated: bool, jit_compile: bool, dtype: str = "float32") -> Tasks:
    model, images, labels = _application(name, dtype)
    if accelerated:
        model = tfops.accelerate(model)
    model.compile("sgd", "sparse_categorical_crossentropy", jit_compile=jit_compile)
    return {
        "train": [lambda: model.train_on_batch(images, labels)],
        "predict": [lambda: model.predict_on_batch(images)],
    }


def _torch_tasks(name: str) -> Tasks:
    import torch

    from tfops.bench.torch_model import TorchModel

    model, images, labels = _application(name)
    twin = TorchModel(model)
    planes, targets = torch.tensor(images).permute(0, 3, 1, 2), torch.tensor(labels)
    optimizer = torch.optim.SGD(twin.parameters(), 0.01)

    def train() -> None:
        optimizer.zero_grad()
        torch.nn.functional.nll_loss(twin.train()(planes).clamp(1e-7).log(), targets).backward()
        optimizer.step()

    return {"train": [train], "predict": [torch.no_grad()(lambda: twin.eval()(planes))]}


def op_shares(step: Callable[[], Any]) -> dict[str, float]:
    """Each kind of op's share of the time that a step spends in ops, largest first."""
    times: dict[str, float] = collections.defaultdict(float)
    for run in _trace.record(lambda: [step() for _ in range(_PROFILED_STEPS)]).runs:
        times[run.op] += run.seconds
    total = sum(times.values())
    return {op: times[op] / total for op in sorted(times, key=lambda op: -times[op])}


def _profile(name: str) -> dict[str, dict[str, float]]:
    return {task: op_shares(ways[0]) for task, ways in _tasks(name, False, False).items()}


def _peak_bytes(name: str) -> int:
    (train,) = _tasks(name, False, False)["train"]
    for _ in range(_WEIGHED_STEPS):
        train()
    # getrusage would count the process that started this one.
    status = Path("/proc/self/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024


def _enabled(name: str, *dtype: str) -> Rival:
    return Rival(functools.partial(_tasks, name, False, False, *dtype), [ENABLED])


def _race(track: Track, name: str, ours: dict[str, Rival]) -> dict[str, Any]:
    """Stock gets the better of its settings, and tfops runs as it comes."""
    stock = Rival(functools.partial(_tasks, name, False, False), STOCK)
    torch = {"PyTorch": Rival(functools.partial(_torch_tasks, name), TORCH)} if HAS_TORCH else {}
    seconds = track.race({"stock": stock, **torch, **ours})

    def speedups(*peers: str) -> dict[str, float]:
        return {
            task: min(seconds[peer][task] for peer in peers) / seconds["tfops"][task]
            for task in _TASKS
        }

    return {
        "seconds": seconds,
        "speedups": speedups("stock"),
        "speedups_over_peers": speedups("stock", *torch),
    }


def _summarize(results: dict[str, dict[str, Any]]) -> dict[str, Any]:
    ratios = "speedups", "speedups_over_peers"
    means = [
        {
            task: geometric_mean(result[ratio][task] for result in results.values())
            for task in _TASKS
        }
        for ratio in ratios
    ]
    rivals = list(next(iter(results.values()))["seconds"])
    for task in _TASKS:
        rows: list[list[Any]] = [
            [
                name,
                _PIXELS[name],
                *(round(result["seconds"][who][task] * 1e3) for who in rivals),
                *(result[ratio][task] for ratio in ratios),
            ]
            for name, result in results.items()
        ]
        rows.append(
            ["geometric mean", None, *(None for _ in rivals), *(mean[task] for mean in means)]
        )
        print_table(
            [task, "pixels", *(f"{who} ms" for who in rivals), "x stock", "x the faster"], rows
        )
    return {"models": results, "means": means[0], "means_over_peers": means[1]}


def run(track: Track) -> dict[str, Any]:
    """Steps of Keras applications at batch 8, beside stock and PyTorch, and what is left by op."""
    results, rows = {}, []
    for name in track.select(_MODELS, str):
        ours = {
            "accelerate": Rival(functools.partial(_tasks, name, True, False)),
            "tfops": _enabled(name),
        }
        results[name] = _race(track, name, ours)
        results[name]["op_shares"] = track.call(ENABLED, _profile, name)
        for task, shares in results[name]["op_shares"].items():
            others = {kind: part for kind, part in shares.items() if "Tfops" not in kind}
            listed = [f"{kind} {part:.0%}" for kind, part in others.items()][:_LISTED_OPS]
            rows.append([f"{name} {task}", f"{sum(others.values()):.0%}", ", ".join(listed)])
    summary = _summarize(results)
    print("tfops is the unchanged model under enable(). Shares of the time that it spends in ops:")
    print_table(["step", "outside tfops", "its largest ops"], rows)
    return summary


def run_holdout(track: Track) -> dict[str, Any]:
    """The same steps, for further applications."""
    names = track.select(_HOLDOUT, str)
    return _summarize({name: _race(track, name, {"tfops": _enabled(name)}) for name in names})


def run_settings(track: Track) -> dict[str, Any]:
    """A training step in mixed_bfloat16 beside float32, and its peak memory beside stock's."""
    results, rows = {}, []
    for name in track.select(_MODELS, str):
        rivals: dict[str, Environment] = {"stock": {}, "tfops": ENABLED}
        peaks = {who: track.call_alone(rivals[who], _peak_bytes, name) for who in rivals}
        steps = track.race({dtype: _enabled(name, dtype) for dtype in _DTYPES})
        single, mixed = (steps[dtype]["train"] for dtype in _DTYPES)
        results[name] = {"seconds": steps, "peak_bytes": peaks}
        times = round(single * 1e3), round(mixed * 1e3), mixed / single
        sizes = *(peak // 2**20 for peak in peaks.values()), peaks["tfops"] / peaks["stock"]
        rows.append([name, *times, *sizes])
    titles = *(f"{dtype} ms" for dtype in _DTYPES), "ratio", "stock MiB", "tfops MiB", "ratio"
    print_table(["train", *titles], rows)
    return {"models": results}


def run_compiled(track: Track) -> dict[str, Any]:
    """The same steps, with jit_compile=True for the model that `accelerate` returns."""
    results = {
        name: _race(track, name, {"tfops": Rival(functools.partial(_tasks, name, True, True))})
        for name in track.select(_MODELS, str)
    }
    return _summarize(results)
