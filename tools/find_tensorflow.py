"""Finds the TensorFlow to build against. As a script, it prints what CMake needs to know of it."""

import os
import subprocess
import sys
from importlib import metadata

_PRINT_FACTS = """
import tensorflow as tf
defines = [flag for flag in tf.sysconfig.get_compile_flags() if flag.startswith("-D")]
folders = tf.sysconfig.get_lib(), tf.sysconfig.get_include()
print(tf.__version__, tf.test.is_built_with_cuda(), *folders, *defines, sep=";", end="")
"""

# pip isolates a build by running the user's own Python with PYTHONPATH and PYTHONNOUSERSITE set so
# as to hide its packages. -E ignores those variables, and so sees what the user has installed.
_USERS_PYTHON = [sys.executable, "-E"]


def find() -> metadata.Distribution | None:
    """The TensorFlow that this process can import, or else the one that pip hides from it."""
    return _find_in(sys.path) or _find_in(_users_path())


def _users_path() -> list[str]:
    program = "import os, sys; print(); print(os.pathsep.join(sys.path))"
    output = subprocess.check_output([*_USERS_PYTHON, "-c", program], text=True)
    return output.splitlines()[-1].split(os.pathsep)  # A .pth file may print before us.


def _find_in(path: list[str]) -> metadata.Distribution | None:
    # By its files, since it goes by many names: tensorflow, tensorflow-cpu, tf-nightly...
    for distribution in metadata.distributions(path=path):
        files = (distribution.read_text("RECORD") or "").splitlines()
        if any(line.startswith("tensorflow/__init__.py,") for line in files):
            return distribution
    return None


if __name__ == "__main__":
    is_hidden = not _find_in(sys.path) and _find_in(_users_path())
    python = _USERS_PYTHON if is_hidden else [sys.executable]
    sys.exit(subprocess.call([*python, "-c", _PRINT_FACTS]))
