"""Runs on the emulator what is otherwise run only where there is a GPU."""

import importlib.util
import os
import shutil
import subprocess
import sys

import pytest

from tests.cuda.emulated import ROOT, library


def rehearse(*options, python_path):
    # The machine that the command is for has no TensorFlow.
    (python_path / "tensorflow.py").write_text("raise ImportError")
    command = [sys.executable, "-m", "gpucheck", "--rehearse", library(), *options]
    environment = {**os.environ, "PYTHONPATH": str(python_path)}
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_checks(tmp_path):
    log = tmp_path / "log"
    output = rehearse("--only", "check", "sanitize", "--log", log, python_path=tmp_path)
    assert output.endswith("All 16 parts passed.\n")
    assert log.read_text().count("cases passed") == 16


def test_timings(tmp_path):
    if importlib.util.find_spec("torch") is None:
        pytest.skip("the timings need PyTorch")
    output = rehearse("--only", "time", python_path=tmp_path)
    assert output.count("convnext.dw7") == 3
    assert "bfloat16, depthwise:" in output


def test_adapter(tmp_path):
    """TensorFlow calls the GPU kernels, registered for its CPU device: see adapter_on_cpu.sed."""
    for folder in "tfops", "tests":
        shutil.copytree(ROOT / folder, tmp_path / folder)
    shutil.copy(library("tfops_emulated_ops"), tmp_path / "tfops" / "_lib" / "libtfops.so")
    (tmp_path / "conftest.py").write_text(
        "import tfops._check\ntfops._check.gpus = lambda: ['/device:CPU:0']"
    )
    suites = "tests/test_gpu.py::OnGpuTest", "tests/ops/test_conv_gradients.py"
    # The emulator runs one kernel at a time.
    environment = {**os.environ, "PYTHONPATH": str(tmp_path), "TF_NUM_INTEROP_THREADS": "1"}
    command = [sys.executable, "-m", "pytest", "-q", *suites]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
