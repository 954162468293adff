"""This version honours what each release stored: see record.py."""

import copy
import json
import zipfile
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import text_format
from tensorflow.core.framework.op_def_pb2 import OpList
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from tests.stored.interface import describe, op_breaks, op_definitions, signature_breaks, signatures
from tests.support import KERAS
from tfops.testing import assert_close

RELEASES = sorted(Path(__file__).parent.glob("v*"))
each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)


def stored_values(release):
    tokens, picks, *outputs = np.load(release / "values.npz").values()
    return [tokens, picks], outputs


def stored_ops(release):
    return text_format.Parse((release / "ops.pbtxt").read_text(), OpList()).op


def assert_same(actual, expected):
    # Rounding differs among CPUs, and a dozen layers carry it on.
    assert_close(actual, expected, atol=2e-5 * np.abs(expected).max(), rtol=0)


@each_release
def test_the_keras_file_gives_its_output(release):
    with zipfile.ZipFile(release / "model.keras") as file:
        writer = json.loads(file.read("metadata.json"))["keras_version"]
    if tuple(map(int, writer.split(".")[:2])) > KERAS:
        pytest.skip(f"Keras cannot read the configs of a later release, and {writer} wrote these")
    inputs, outputs = stored_values(release)
    with tf.device("CPU:0"):
        assert_same(keras.saving.load_model(release / "model.keras")(inputs), outputs[0])


@each_release
def test_the_saved_model_holds_every_op_and_gives_its_outputs(release):
    inputs, outputs = stored_values(release)
    with tf.device("CPU:0"):
        loaded = tf.saved_model.load(release / "saved_model")
        for actual, expected in zip(loaded.run(*inputs), outputs, strict=True):
            assert_same(actual, expected)
    saved = SavedModel.FromString((release / "saved_model" / "saved_model.pb").read_bytes())
    used = {op.name for op in saved.meta_graphs[0].meta_info_def.stripped_op_list.op}
    assert used >= {op.name for op in stored_ops(release)}


@each_release
def test_the_ops_are_compatible(release):
    ops = op_definitions()
    for old in stored_ops(release):
        assert list(op_breaks(old, ops[old.name])) == [], old.name


@each_release
def test_the_signatures_are_compatible(release):
    current = signatures()
    for name, old in json.loads((release / "signatures.json").read_text()).items():
        assert list(signature_breaks(old, current[name])) == [], name


@pytest.mark.parametrize(
    ("change", "breaks"),
    [
        (lambda op, mode: op.attr.add(name="new", type="int", default_value={"i": 0}), False),
        (lambda op, mode: mode.allowed_values.list.s.append(b"wrap"), False),
        (lambda op, mode: op.attr.add(name="new", type="int"), True),
        (lambda op, mode: op.attr.remove(mode), True),
        (lambda op, mode: op.input_arg.pop(), True),
        (lambda op, mode: setattr(op.output_arg[0], "name", "rows"), True),
        (lambda op, mode: setattr(op, "is_stateful", True), True),
        (lambda op, mode: setattr(mode, "type", "int"), True),
        (lambda op, mode: mode.ClearField("default_value"), True),
        (lambda op, mode: op.attr[0].allowed_values.list.type.append(1), True),
        (lambda op, mode: mode.allowed_values.list.s.pop(), True),
        (lambda op, mode: setattr(mode.default_value, "s", b"clip"), True),
    ],
)
def test_a_changed_op_is_judged_rightly(change, breaks):
    old = op_definitions()["Tfops>Gather"]
    new = copy.deepcopy(old)
    change(new, next(attribute for attribute in new.attr if attribute.name == "mode"))
    assert any(op_breaks(old, new)) == breaks


@pytest.mark.parametrize(
    ("new", "breaks"),
    [
        (lambda x, y=1, z=2, *, mode=0, more=3: 0, False),
        (lambda x, y=2, *, mode=0: 0, True),
        (lambda x, z=2, y=1, *, mode=0: 0, True),
        (lambda x, y=1: 0, True),
        (lambda z, y=1, *, mode=0: 0, True),
        (lambda x, /, y=1, *, mode=0: 0, True),
        (lambda x, y=1, *, mode=0, more: 0, True),
    ],
)
def test_a_changed_signature_is_judged_rightly(new, breaks):
    assert any(signature_breaks(describe(lambda x, y=1, *, mode=0: 0), describe(new))) == breaks


def test_a_parameter_ahead_of_star_args_is_a_break():
    assert any(signature_breaks(describe(lambda *args: 0), describe(lambda mode=0, *args: 0)))
