"""Huge tensors, many callers and a long run. Too large for `make test`: see `make test-scale`."""

import resource
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

import tfops
from tests.support import ROOT, run_python, with_gradients
from tfops._library import raw_ops

# 2^31 elements and one image more, so the last image lies wholly past a 32-bit offset.
IMAGE = [128, 128, 16]
BATCH = 2**13 + 1


@pytest.fixture(autouse=True)
def _on_the_cpu():
    with tf.device("CPU:0"):
        yield


def integers(shape, dtype=tf.bfloat16, seed=0):
    return tf.cast(np.random.default_rng(seed).integers(-1, 2, shape), dtype)


def ending_in(image):
    """A huge batch of zeros, but for its last image."""
    return tf.pad(image, [(BATCH - 1, 0)] + [(0, 0)] * (len(image.shape) - 1))


def assert_ends_in(batch, image):
    assert batch.shape == [BATCH, *image.shape[1:]]
    np.testing.assert_array_equal(batch[-1:], image)
    assert not np.from_dlpack(tf.bitcast(batch, tf.uint16))[:-1].any()


@pytest.mark.parametrize(
    ("algorithm", "filter_shape"),
    [("gemm", [1, 2, 16, 16]), ("winograd", [3, 3, 16, 16]), ("depthwise", [3, 3, 1, 16])],
)
def test_huge_convolutions(algorithm, filter_shape):
    image, w = integers([1, *IMAGE]), integers(filter_shape)
    batch, options = ending_in(image), {"strides": 1, "padding": "SAME", "algorithm": algorithm}
    for run in (
        lambda x: tfops.conv2d(x, w, **options),
        lambda x: tfops.conv2d_backprop_input(x.shape, w, x, **options),
    ):
        result = run(batch)
        tfops.testing.assert_close(result[-1:], run(image))
        assert float(tf.reduce_max(result[:-1])) == float(tf.reduce_min(result[:-1])) == 0
        del result
    if algorithm == "winograd":  # Its filter gradient declines a problem of this size.
        return
    tfops.testing.assert_close(
        *(tfops.conv2d_backprop_filter(x, w.shape, x, **options) for x in (batch, image))
    )


def test_a_huge_epilogue():
    image = tf.abs(integers([1, *IMAGE]))
    batch = ending_in(image)
    masked, bias = raw_ops.tfops_gemm_conv_grad_epilogue(batch, batch, 2, activation="relu")
    assert_ends_in(masked, image)
    sums = tf.reduce_sum(tf.cast(image, tf.float32), (0, 1, 2))
    np.testing.assert_array_equal(bias, tf.cast(sums, tf.bfloat16))


@pytest.mark.parametrize(
    ("convert", "order"), [(tfops.nchw_to_nhwc, [0, 2, 3, 1]), (tfops.nhwc_to_nchw, [0, 3, 1, 2])]
)
def test_huge_layout_conversions(convert, order):
    image = integers([1, *IMAGE])
    assert_ends_in(convert(ending_in(image)), tf.transpose(image, order))


def test_huge_gathers():
    image = integers([1, *IMAGE])
    batch = ending_in(image)
    assert_ends_in(tfops.gather(batch, np.arange(BATCH)), image)
    assert_ends_in(tfops.gather(batch, np.arange(128)[::-1], axis=2), image[:, :, ::-1])
    np.testing.assert_array_equal(tfops.gather(tf.Variable(batch), [BATCH - 1]), image)
    del batch
    assert_ends_in(tfops.gather_backprop([BATCH, *IMAGE], [BATCH - 1], image), image)


def step(seed):
    """Every op and its gradient, on shapes that follow from the seed."""
    batch, height, width, channels = np.random.default_rng(seed).integers(1, [4, 30, 30, 40])

    @with_gradients
    def network(x, w, depthwise, bias):
        x = tfops.conv2d(tfops.nchw_to_nhwc(x), w, 1, "SAME", bias=bias, activation="relu")
        x = tfops.depthwise_conv2d(x, depthwise, 2, "SAME")
        return tfops.nhwc_to_nchw(tfops.gather(x, [0, 5, 5], axis=3))

    shapes = [batch, channels, height, width], [3, 3, channels, 24], [3, 3, 24, 1], [24]
    return network(*(integers(shape, tf.float32, seed) for shape in shapes))


def test_eight_threads_get_the_bits_of_one():
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(step, range(800)))
    for seed, result in enumerate(results):
        for actual, expected in zip(result, step(seed), strict=True):
            np.testing.assert_array_equal(actual, expected)


def assert_memory_stays_flat(step, warm_up, steps):
    def resident_after(seeds):
        for seed in seeds:
            step(seed)
        return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()

    warm = resident_after(range(warm_up))
    growth = resident_after(range(warm_up, warm_up + steps)) - warm
    print(f"Grew by {growth / 2**20:.1f} MiB")
    assert growth < 8 * 2**20


def test_memory_stays_flat_over_10000_steps():
    assert_memory_stays_flat(step, 1000, 9000)


def test_memory_stays_flat_while_a_model_trains_on_changing_shapes():
    layers = keras.layers
    x = images = keras.Input([None, None, 3])
    for convolution in layers.Conv2D(32, 3, 2), layers.DepthwiseConv2D(3), layers.Conv2D(32, 3):
        x = layers.ReLU()(layers.BatchNormalization()(convolution(x)))
    x = layers.MaxPool2D()(x + layers.Conv2D(32, 1)(x))
    model, optimizer = keras.Model(images, x), keras.optimizers.SGD()

    @tf.function(input_signature=[tf.TensorSpec([None, None, None, 3])])
    def train(images):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.square(model(images, training=True)))
        optimizer.apply(tape.gradient(loss, model.trainable_weights), model.trainable_weights)

    def train_on_a_new_shape(seed):
        train(
            tf.random.normal([*np.random.default_rng(seed).integers([1, 24, 24], [9, 97, 97]), 3])
        )

    with tfops.enable():
        assert_memory_stays_flat(train_on_a_new_shape, 1000, 2000)


def test_300_steps_follow_stock_with_the_same_bits_on_any_threads(tmp_path):
    def train(who, threads):
        file = tmp_path / f"{who}{threads}.npz"
        run_python(ROOT / "tests/enable/train_digits.py", who, threads, file, NEEDS="scipy sklearn")
        return np.load(file)

    exact, stock, ours = (train(who, 2) for who in ("float64", "stock", "tfops"))
    assert exact["losses"][-10:].mean() < exact["losses"][0] / 4
    np.testing.assert_allclose(ours["losses"][:3], stock["losses"][:3], rtol=1e-5)
    # Training amplifies any rounding, so the yardstick is how far stock itself drifts from float64.
    for name in "losses", "statistics":
        drifts = [np.linalg.norm(run[name] - exact[name]) for run in (ours, stock)]
        print(f"Drift of the {name}, tfops and stock:", drifts / np.linalg.norm(exact[name]))
        assert drifts[0] < 3 * drifts[1]
    for threads in 1, 7:
        np.testing.assert_equal(dict(train("tfops", threads)), dict(ours))
