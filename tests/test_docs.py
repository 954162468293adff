"""The code in the manual and in the docstrings runs as it stands."""

import doctest
import os
import re
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from absl.testing import parameterized

import tfops
from tests.support import ROOT, TestCase
from tfops import _library
from tfops.bench import shapes

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


class DocsTest(TestCase):
    @parameterized.named_parameters((page.stem, page) for page in PAGES if blocks(page, "python"))
    def test_page(self, page):
        self.addCleanup(os.chdir, os.getcwd())
        os.chdir(self.create_tempdir())
        keras.utils.clear_session()  # As in a new process, since tensors are named by counting.
        self.addCleanup(tfops.disable)
        names = {}
        for block in blocks(page, "python"):
            exec(compile(block, str(page), "exec"), names)
        self.assertIs(names["tfops"], tfops)
        if blocks(page, "cpp"):
            self.check_host(page)

    def check_host(self, page):
        """Builds and runs the C++ program, which prints what the last comment says."""
        (program,), (script,) = blocks(page, "cpp"), blocks(page, "sh")
        Path("host.cc").write_text(program)
        # Looking these up would start TensorFlow twice more.
        paths = {"TF": tf.sysconfig.get_lib(), "TFOPS": str(_library.PATH)}
        commands = [line for line in script.splitlines() if line.partition("=")[0] not in paths]
        output = subprocess.check_output(
            ["sh", "-ec", "\n".join(commands)], env=os.environ | paths, text=True
        )
        self.assertEqual(output, script.rpartition("# ")[2])

        # Without oneDNN, only tfops can run a channels-first convolution.
        def convolve(x):
            return tf.nn.conv2d(x, tf.ones([1, 1, 32, 5]), 1, "SAME", "NCHW")

        keras.utils.clear_session()
        layers = keras.layers.Dense(3), keras.layers.Lambda(convolve, (5, 48, 3))
        keras.Sequential([keras.Input((32, 48, 3)), *layers]).export("stock", verbose=False)
        for switch, expected in ("0", "NHWC"), ("1", "5 x 48 x 3"):
            environment = os.environ | {"TF_ENABLE_ONEDNN_OPTS": "0", "TFOPS_ENABLE": switch}
            command = ["./host", paths["TFOPS"], "stock"]
            result = subprocess.run(command, env=environment, capture_output=True, text=True)
            self.assertIn(expected, result.stdout)

    def test_the_tables_of_layers_can_be_read(self):
        tables = blocks(ROOT / "docs/benchmarks.md", "csv")
        paths = [Path(self.create_tempfile(content=table)) for table in tables]
        groups = [[layer.groups for layer in shapes.read(path)] for path in paths]
        self.assertEqual(groups, [[1, 256], [1]])

    def test_links_lead_somewhere(self):
        for page in PAGES:
            for link in re.findall(r"\]\(([\w./-]+)[#)]", page.read_text()):
                self.assertTrue((page.parent / link).exists(), f"{page.name}: {link}")

    def test_docstrings(self):
        names = {"keras": keras, "np": np, "tf": tf, "tfops": tfops}
        modules = [module for name, module in sys.modules.items() if name.startswith("tfops.")]
        results = [doctest.testmod(module, extraglobs=names) for module in modules]
        self.assertEqual(sum(result.failed for result in results), 0)
        self.assertGreater(sum(result.attempted for result in results), 15)
