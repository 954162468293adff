"""Writes a model for serving: as a SavedModel, or for a runtime other than TensorFlow."""

import contextlib
import os
import re
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from tfops.layers._backend import require_tensorflow
from tfops.models._draft import draft_for
from tfops.models._portable import GRAPH_FILE, make_portable
from tfops.ops._dispatch import stock_ops

_SAVED_MODEL = "tf_saved_model"
_OTHER_FORMATS = {"litert": "a LiteRT", "onnx": "an ONNX", "openvino": "an OpenVINO"}
# Long enough that no weights spell one by chance.
_OUR_OPS = re.compile(rb"Tfops>(?:GemmConv|Gather|ResourceGather|NchwToNhwc|NhwcToNchw)")


def export(
    model: keras.Model | tf.Module,
    path: str | os.PathLike[str],
    *,
    portable: bool = False,
    format: str = _SAVED_MODEL,
    **kwargs: Any,
) -> None:
    """As `model.export`, but the files at `path` are replaced only once the new ones are written.

    Args:
        model: A Keras model that has been built or, for a SavedModel, a `tf.Module`.
        path: The folder of a SavedModel, or the file of another format.
        portable: Whether a SavedModel holds stock ops only, so that it runs without tfops and
            converts to TFLite. Otherwise it keeps the ops of tfops, and loads after `import tfops`.
        format: `"tf_saved_model"`, or one of `"litert"`, `"onnx"` and `"openvino"`, which are
            always portable, and need the packages that Keras needs for them.
        **kwargs: For `model.export`, such as `input_signature` and `verbose`. For a `tf.Module`,
            `verbose` and those of `tf.saved_model.save`, such as `signatures`.

    Raises:
        ValueError: If a portable export would still hold an op of tfops.
    """
    require_tensorflow("export")
    if not isinstance(model, keras.Model | tf.Module):
        raise ValueError(f"export takes a Keras model or a tf.Module, got {type(model).__name__}")
    path = os.fspath(path)
    # Keras would print the draft's name.
    verbose = kwargs.pop("verbose", None)
    if format == _SAVED_MODEL:
        _write_saved_model(model, path, portable, kwargs)
        written = f"a {'portable ' * portable}SavedModel"
    elif format in _OTHER_FORMATS:
        _convert(model, path, format, kwargs)
        written = f"{_OTHER_FORMATS[format]} model"
    else:
        raise ValueError(f"format must be one of {[_SAVED_MODEL, *_OTHER_FORMATS]}, got {format!r}")
    if verbose is None or verbose:
        print(f"Saved {written} at {path}")


def _write_saved_model(model: Any, path: str, portable: bool, kwargs: dict[str, Any]) -> None:
    if not path or (tf.io.gfile.exists(path) and not tf.io.gfile.isdir(path)):
        raise ValueError(f"path must name a folder, got {path!r}")
    with draft_for(path, GRAPH_FILE) as draft:
        if isinstance(model, keras.Model):
            with stock_ops() if portable else contextlib.nullcontext():
                model.export(draft, verbose=False, **kwargs)
        else:
            # Not with stock ops: the module's functions would keep those traces for later exports.
            tf.saved_model.save(model, draft, **kwargs)
        if portable:
            make_portable(draft)


def _convert(model: Any, path: str, format: str, kwargs: dict[str, Any]) -> None:
    if not isinstance(model, keras.Model):
        raise ValueError(
            f"the format {format!r} needs a Keras model, got {type(model).__name__}. Export it as "
            "a SavedModel with portable=True, and give that to the runtime's own converter."
        )
    folder, name = os.path.split(path)
    if not name or os.path.isdir(path):
        raise ValueError(f"for the format {format!r}, path must name a file, got {path!r}")
    with draft_for(folder or os.curdir, name) as draft:
        file = Path(draft, name)
        try:
            with stock_ops():
                model.export(str(file), format=format, verbose=False, **kwargs)
        except Exception as error:
            _refuse_our_ops(str(error).encode(errors="replace"))
            raise
        # Some converters write an op that they do not know. OpenVINO's XML escapes its name.
        _refuse_our_ops(file.read_bytes().replace(b"Tfops&gt;", b"Tfops>"))


def _refuse_our_ops(text: bytes) -> None:
    if found := _OUR_OPS.search(text):
        raise ValueError(
            f"the export is not portable: it holds {found[0].decode()}. The model calls a "
            "tf.function that was traced earlier, or a loaded SavedModel. Remove that decorator, "
            "or export a SavedModel with portable=True, and give that to the runtime's own "
            "converter."
        )
