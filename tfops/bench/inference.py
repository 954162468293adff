"""One image through a Keras application: stock, under `enable`, and on other runtimes."""

import functools
import tempfile
import time
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfops import _trace
from tfops.bench.harness import ENABLED, KEPT_PAGES, Pace, Rival, Tasks, Track
from tfops.bench.report import geometric_mean, print_table
from tfops.bench.runtimes import RUNTIMES, Predict

_MODELS = ("VGG16", "DenseNet121", "Xception", "ResNet50", "MobileNetV2", "EfficientNetB0")
# Nothing was tuned on these.
_HOLDOUT = ("InceptionV3", "InceptionResNetV2", "ResNet50V2", "ResNet101V2", "EfficientNetV2B0")
_PIXELS = 224
_BATCH = 16
_MOST_ERROR = 2e-3  # Relative. A deep network with random weights amplifies rounding.
_PACE = Pace(turn=0.4, rest=0.25)


def _write(name: str, pixels: int, runtimes: list[str], folder: Path) -> None:
    """Saves the model for every rival, with images and stock's answers for them."""
    keras.backend.clear_session()
    keras.utils.set_random_seed(0)
    shape = (pixels, pixels, 3)
    body = getattr(keras.applications, name)(
        weights=None, input_shape=shape, include_top=False, pooling="avg"
    )
    model = keras.Model(body.input, keras.layers.Dense(10)(body.output))
    images = np.random.uniform(0, 255 if "Efficient" in name else 1, (_BATCH, *shape)).astype(
        "float32"
    )
    # With the initial statistics, the activations would fade to nothing, and any answer would do.
    for layer in model.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0.0
    model(images[:4], training=True)

    model.save(folder / "model.keras")
    np.savez(folder / "data.npz", images=images, answer=model(images[:1]))
    for file, write in {(RUNTIMES[r].file, RUNTIMES[r].write) for r in runtimes}:
        write(model, images[:1], folder / file)


def _trace_model(folder: Path, batches: list[int]) -> tuple[keras.Model, list[Predict]]:
    keras.backend.clear_session()
    model = keras.saving.load_model(folder / "model.keras")

    def trace(images: tf.Tensor) -> Predict:
        traced = tf.function(lambda x: model(x), autograph=False).get_concrete_function(images)
        return lambda: traced(images).numpy()

    images = np.load(folder / "data.npz")["images"]
    return model, [trace(tf.constant(images[:batch])) for batch in batches]


def _tasks(rival: str, folder: Path) -> Tasks:
    data = np.load(folder / "data.npz")
    if rival in RUNTIMES:
        calls = [RUNTIMES[rival].load(folder / RUNTIMES[rival].file, data["images"][:1])]
    else:
        _, calls = _trace_model(folder, [1, _BATCH] if rival == "tfops" else [1])
    for predict in calls:
        error = np.linalg.norm(predict()[:1] - data["answer"]) / np.linalg.norm(data["answer"])
        if not error <= _MOST_ERROR:
            raise RuntimeError(f"{rival}'s answer has a relative error of {error:.1e}")
    return {task: [predict] for task, predict in zip(("one", "batch"), calls, strict=False)}


def _start_up(folder: Path) -> dict[str, float]:
    model, (predict,) = _trace_model(folder, [1])
    start = time.perf_counter()
    predict()
    seconds = time.perf_counter() - start
    kept = sum(run.kept_bytes for run in _trace.record(predict).runs)
    return {"first_call": seconds, "kept": kept / (4 * model.count_params())}


def measure(track: Track, name: str, pixels: int = _PIXELS) -> dict[str, Any]:
    """Each rival has a process of its own, and all but tfops a malloc that keeps its pages."""
    runtimes = [label for label, runtime in RUNTIMES.items() if runtime.is_installed()]
    # Stock runs at its default: with oneDNN forced on, AVX2 gets a reference kernel.
    environments = {
        rival: {**KEPT_PAGES, "TFOPS_BENCH_RIVAL": rival} for rival in ["stock", *runtimes]
    }
    environments["tfops"] = dict(ENABLED)
    with tempfile.TemporaryDirectory() as path:
        folder = Path(path)
        track.call({}, _write, name, pixels, runtimes, folder)
        starts = {
            who: track.call(environments[who], _start_up, folder) for who in ("stock", "tfops")
        }
        rivals = {
            rival: Rival(functools.partial(_tasks, rival, folder), [environment])
            for rival, environment in environments.items()
        }
        seconds = track.race(rivals, pace=_PACE)
    ours = seconds["tfops"]["one"]
    return {
        "seconds": {rival: times["one"] for rival, times in seconds.items()},
        "x_stock": seconds["stock"]["one"] / ours,
        "x_fastest": min((seconds[runtime]["one"] / ours for runtime in runtimes), default=None),
        "seconds_for_each_of_a_batch": seconds["tfops"]["batch"] / _BATCH,
        "first_call": {who: start["first_call"] for who, start in starts.items()},
        "kept_over_weights": starts["tfops"]["kept"],
    }


def run(track: Track) -> dict[str, Any]:
    """One image through Keras applications, beside LiteRT, ONNX Runtime and OpenVINO."""
    results = {name: measure(track, name) for name in track.select(_MODELS + _HOLDOUT, str)}
    rivals = list(next(iter(results.values()))["seconds"])
    rows, means = [], {}
    for label, names in {"geometric mean": _MODELS, "mean of those held out": _HOLDOUT}.items():
        if not (group := {name: results[name] for name in names if name in results}):
            continue
        for name, result in group.items():
            times = [f"{seconds * 1e3:.1f}" for seconds in result["seconds"].values()]
            rows.append([name, *times, result["x_stock"], result["x_fastest"]])
        means[label] = {
            key: geometric_mean(result[key] for result in group.values())
            for key in ("x_stock", "x_fastest")
        }
        rows.append([label, *(None for _ in rivals), *means[label].values()])
    print_table(
        ["model", *(f"{rival} ms" for rival in rivals), "x stock", "x the fastest runtime"], rows
    )
    print_table(
        [
            "model",
            f"ms an image at batch {_BATCH}",
            "first call: stock s",
            "tfops s",
            "kept, x the weights",
        ],
        (
            [
                name,
                f"{result['seconds_for_each_of_a_batch'] * 1e3:.1f}",
                *result["first_call"].values(),
                result["kept_over_weights"],
            ]
            for name, result in results.items()
        ),
    )
    for label, runtime in RUNTIMES.items():
        if label not in rivals:
            print(f"{label} did not run. It needs these packages: {', '.join(runtime.packages)}")
    return {"models": results, "means": means}
