"""What the build decides, beside a stand-in TensorFlow. tools/check_install.sh tries real ones."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import packaging
import pytest

ROOT = Path(__file__).parents[1]

STAND_IN = """
from types import SimpleNamespace
__version__ = {version!r}
test = SimpleNamespace(is_built_with_cuda=lambda: {has_cuda})
sysconfig = SimpleNamespace(
    get_compile_flags=list, get_lib=lambda: __path__[0], get_include=lambda: __path__[0]
)
"""
ASK_PROVIDER = """
import json
from tools.pin_tensorflow import Provider
provider = Provider()
provider.build_state("wheel")
print(json.dumps({}))
"""
TO_BUILD = "provider.get_requires_for_dynamic_metadata({})"
TO_RUN = "provider.dynamic_metadata({'others': []}, {})['dependencies']"


def add_tensorflow(folder, name, version, has_cuda=False):
    about = f"{name.replace('-', '_')}-{version}.dist-info"
    for path, text in {
        "tensorflow/__init__.py": STAND_IN.format(version=version, has_cuda=has_cuda),
        f"{about}/METADATA": f"Name: {name}\nVersion: {version}\n",
        f"{about}/RECORD": "tensorflow/__init__.py,,\n",
    }.items():
        (folder / path).parent.mkdir(exist_ok=True)
        (folder / path).write_text(text)


class IsolatedBuild:
    """As pip makes it: the user's Python, which sees `build_packages` and not `user_packages`."""

    def __init__(self, folder):
        venv.create(folder / "venv", symlinks=True)
        self.folder = folder
        self.python = folder / "venv/bin/python"
        self.user_packages = Path(sysconfig.get_path("purelib", vars={"base": folder / "venv"}))
        self.build_packages = folder / "overlay"
        shutil.copytree(packaging.__path__[0], self.build_packages / "packaging")
        (self.build_packages / "sitecustomize.py").write_text(
            f"import sys; sys.path.remove({str(self.user_packages)!r})"
        )

    def run(self, *command):
        environment = {**os.environ, "PYTHONPATH": str(self.build_packages), "TFOPS_CUDA": ""}
        result = subprocess.run(command, env=environment, cwd=ROOT, capture_output=True, text=True)
        if result.returncode:
            raise RuntimeError(result.stderr)
        return result.stdout

    def ask(self, question):
        return json.loads(self.run(self.python, "-c", ASK_PROVIDER.format(question)))

    def configure(self, *options):
        cmake = Path(sys.executable).with_name("cmake")
        python = f"-DPython_EXECUTABLE={self.python}"
        return self.run(cmake, "-S", ROOT, "-B", self.folder / "build", python, *options)


@pytest.fixture
def build(tmp_path):
    return IsolatedBuild(tmp_path)


@pytest.mark.parametrize(
    ("name", "version"),
    [("tensorflow", "2.20.0rc0"), ("tensorflow-cpu", "2.21.1"), ("tf-nightly", "2.100.0.dev1")],
)
def test_the_users_tensorflow_is_built_against_and_required(build, name, version):
    add_tensorflow(build.user_packages, name, version)
    with pytest.raises(RuntimeError, match="No module named 'tensorflow'"):
        build.run(build.python, "-c", "import tensorflow")
    assert build.ask(TO_BUILD) == []
    assert build.ask(TO_RUN) == [f"{name}=={version}"]
    facts = build.run(build.python, "tools/find_tensorflow.py").split(";")
    assert facts[:3] == [version, "False", str(build.user_packages / "tensorflow")]


def test_an_empty_environment_gets_tensorflow(build):
    assert build.ask(TO_BUILD) == ["tensorflow>=2.20"]
    with pytest.raises(RuntimeError, match="install tensorflow or tensorflow-cpu"):
        build.ask(TO_RUN)
    add_tensorflow(build.build_packages, "tensorflow", "2.22.0")
    assert build.ask(TO_RUN) == ["tensorflow==2.22.0"]
    assert build.run(build.python, "tools/find_tensorflow.py").startswith("2.22.0;")


def test_an_old_tensorflow_is_refused_and_not_replaced(build):
    add_tensorflow(build.user_packages, "tensorflow", "2.9.3")
    with pytest.raises(RuntimeError, match=r"2\.20 or later, .* has tensorflow 2\.9\.3"):
        build.ask(TO_RUN)


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
@pytest.mark.parametrize(
    ("has_cuda", "options", "expected"),
    [
        (False, [], False),
        (True, [], True),
        (False, ["-DTFOPS_CUDA=ON"], True),
        (False, ["-DTFOPS_TESTS=ON"], True),
    ],
)
def test_gpu_kernels_are_built_only_where_they_are_of_use(build, has_cuda, options, expected):
    add_tensorflow(build.user_packages, "tensorflow", "2.22.0", has_cuda)
    output = build.configure("-DCMAKE_CUDA_ARCHITECTURES=75", *options)
    assert ("Building the GPU kernels" in output) == expected
    assert ("this TensorFlow has no CUDA support" in output) != expected
