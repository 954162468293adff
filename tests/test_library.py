"""The compiled library, and how it is loaded."""

import importlib
import runpy
import shutil
import subprocess
import sys
from unittest import mock

import tensorflow as tf

from tests.support import ROOT, TestCase
from tfops import _library


class LibraryTest(TestCase):
    def test_a_missing_build_says_what_to_run(self):
        copy = shutil.copy(_library.__file__, self.create_tempdir())
        with self.assertRaisesRegex(ImportError, "make build"):
            runpy.run_path(copy)

    def test_another_release_says_what_to_run(self):
        message = f"built against TensorFlow {tf.__version__}, but this is 1.2.3.*pip install"
        # That release might bring a Keras that tfops cannot even import.
        others = {name: module for name, module in sys.modules.items() if "tfops" not in name}
        with (
            mock.patch.dict(sys.modules, others, keras=None, clear=True),
            mock.patch.object(tf, "__version__", "1.2.3"),
            self.assertRaisesRegex(ImportError, message),
        ):
            importlib.import_module("tfops")

    def test_instruction_sets_share_no_code(self):
        # The linker keeps one copy of a weak function, and it might keep the AVX-512 one.
        objects = list(ROOT.glob("build/CMakeFiles/tfops_avx*.dir/**/*_simd.cc.o"))
        if not objects:
            self.skipTest("needs the objects of an x86 build, in build/")
        listing = subprocess.run(
            ["nm", "-C", "--defined-only", *objects], capture_output=True, text=True, check=True
        )
        functions = [line for line in listing.stdout.splitlines() if " W " in line or " T " in line]
        self.assertNotEmpty(functions)
        self.assertEmpty(
            [line for line in functions if "::For<" not in line and "::avx" not in line]
        )
