"""Whole Keras applications: stock, under `enable` and after `accelerate`."""

import collections
import functools
from collections.abc import Callable
from typing import Any

import keras
import numpy as np

import tfops
from tfops import _trace
from tfops.bench.harness import ENABLED, STOCK, Rival, Tasks, Track
from tfops.bench.report import geometric_mean, print_table

_PIXELS = {
    "VGG16": 128,
    "DenseNet121": 128,
    "Xception": 128,
    "ResNet50": 160,
    "MobileNetV2": 160,
    "EfficientNetB0": 160,
}
_BATCH = 8
_TASKS = ("train", "predict")
_PROFILED_STEPS = 3
_LISTED_OPS = 5


# The profile is taken on the model that was just timed, since tracing one takes long.
@functools.lru_cache(maxsize=1)
def _tasks(name: str, accelerated: bool, jit_compile: bool) -> Tasks:
    """The model has random weights, and the classifier that Keras gives it."""
    keras.utils.set_random_seed(0)
    shape = (_PIXELS[name], _PIXELS[name], 3)
    model = getattr(keras.applications, name)(weights=None, input_shape=shape)
    if accelerated:
        model = tfops.accelerate(model)
    model.compile("sgd", "sparse_categorical_crossentropy", jit_compile=jit_compile)
    images, labels = np.random.uniform(size=(_BATCH, *shape)).astype("float32"), np.arange(_BATCH)
    return {
        "train": [lambda: model.train_on_batch(images, labels)],
        "predict": [lambda: model.predict_on_batch(images)],
    }


def op_shares(step: Callable[[], Any]) -> dict[str, float]:
    """Each kind of op's share of the time that a step spends in ops, largest first."""
    times: dict[str, float] = collections.defaultdict(float)
    for run in _trace.record(lambda: [step() for _ in range(_PROFILED_STEPS)]).runs:
        times[run.op] += run.seconds
    total = sum(times.values())
    return {op: times[op] / total for op in sorted(times, key=lambda op: -times[op])}


def _profile(name: str) -> dict[str, dict[str, float]]:
    return {task: op_shares(ways[0]) for task, ways in _tasks(name, False, False).items()}


def _race(track: Track, name: str, ours: dict[str, Rival]) -> dict[str, Any]:
    """Stock gets the better of its settings, and tfops runs as it comes."""
    stock = Rival(functools.partial(_tasks, name, False, False), STOCK)
    seconds = track.race({"stock": stock, **ours})
    speedups = {task: seconds["stock"][task] / seconds["tfops"][task] for task in _TASKS}
    return {"seconds": seconds, "speedups": speedups}


def _summarize(results: dict[str, dict[str, Any]]) -> dict[str, Any]:
    means = {
        task: geometric_mean(result["speedups"][task] for result in results.values())
        for task in _TASKS
    }
    header = ["model", "pixels"]
    rows: dict[str, list[Any]] = {name: [name, _PIXELS[name]] for name in results}
    last: list[Any] = ["geometric mean", None]
    rivals = list(next(iter(results.values()))["seconds"])
    for task in _TASKS:
        header += [f"{task}: stock ms", *(f"{who} ms" for who in rivals[1:]), "x stock"]
        last += [*(None for _ in rivals), means[task]]
        for name, result in results.items():
            rows[name] += [round(result["seconds"][who][task] * 1e3) for who in rivals]
            rows[name].append(result["speedups"][task])
    print_table(header, [*rows.values(), last])
    return {"models": results, "means": means}


def run(track: Track) -> dict[str, Any]:
    """Steps of Keras applications at batch 8, stock and on tfops, and what is left by op."""
    results, rows = {}, []
    for name in track.select(_PIXELS, str):
        ours = {
            "accelerate": Rival(functools.partial(_tasks, name, True, False)),
            "tfops": Rival(functools.partial(_tasks, name, False, False), [ENABLED]),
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


def run_compiled(track: Track) -> dict[str, Any]:
    """The same steps, with jit_compile=True for the model that `accelerate` returns."""
    results = {
        name: _race(track, name, {"tfops": Rival(functools.partial(_tasks, name, True, True))})
        for name in track.select(_PIXELS, str)
    }
    return _summarize(results)
