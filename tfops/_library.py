"""Loads the compiled op library."""

import ctypes
import functools
import warnings
from pathlib import Path
from typing import Any

import tensorflow as tf

_DIRECTORY = Path(__file__).parent / "_lib"
PATH = _DIRECTORY / "libtfops.so"


def _check_build() -> None:
    # Under another release the library fails with an undefined symbol at best.
    if not PATH.exists():
        raise ImportError(
            f"tfops is not compiled: {PATH} is missing. In a checkout, run `make build`. "
            "To use an installed tfops, leave the checkout's directory."
        )
    built_against = (_DIRECTORY / "tensorflow_version.txt").read_text().strip()
    if built_against != tf.__version__:
        raise ImportError(
            f"tfops was built against TensorFlow {built_against}, but this is {tf.__version__}. "
            "To rebuild it for this one, run `pip install .` in a checkout of tfops. "
            "If you import tfops from the checkout itself, run `make clean build` instead."
        )


@functools.cache
def _warn_of_unused_gpus() -> None:
    if not CUDA_BUILD and tf.config.get_visible_devices("GPU"):
        warnings.warn(
            "TensorFlow sees a GPU, but tfops was built without CUDA, so its ops run on the CPU. "
            "Put nvcc on PATH, and install tfops again with TFOPS_CUDA=ON.",
            RuntimeWarning,
            stacklevel=1,
        )


class _RawOps:
    """The generated wrappers: `Tfops>GemmConv` is `raw_ops.tfops_gemm_conv`."""

    def __getattr__(self, name: str) -> Any:
        setattr(self, name, getattr(_wrappers, name))
        # Not on import: once TensorFlow has looked for GPUs, CUDA_VISIBLE_DEVICES has no effect.
        _warn_of_unused_gpus()
        return getattr(self, name)


_check_build()

_wrappers = tf.load_op_library(str(PATH))
raw_ops = _RawOps()
c_api = ctypes.CDLL(str(PATH))

c_api.tfops_cuda_build.restype = ctypes.c_char_p
CUDA_BUILD: str = c_api.tfops_cuda_build().decode()  # Empty if there are no GPU kernels.
