import threading
from pathlib import Path

import numpy as np
import tensorflow as tf

import tfops
from tests.enable.support import TestCase, kernels
from tests.support import run_python
from tfops import _trace

PROGRAM = """
import sys
import tensorflow as tf
import neighbour

tf.config.threading.set_intra_op_parallelism_threads(1)  # Refused once the runtime has started.
print(__name__, sys.argv[1:], sys.modules["tfops"].is_enabled())
raise ValueError("the program's own")
"""


class SwitchTest(TestCase):
    def setUp(self):
        super().setUp()
        x, w = self.normal([2, 16, 16, 32]), self.normal([3, 3, 32, 32])
        self.eager = lambda: tf.nn.conv2d(x, w, 1, "SAME")
        function = tf.function(tf.nn.conv2d)
        self.traced = lambda: function(x, w, 1, "SAME")

    def test_it_reaches_what_ran_before_and_goes_back_bit_for_bit(self):
        for step in self.eager, self.traced:
            before, counts = kernels(step)
            self.assertEqual((counts["Conv2D"], counts["_TfopsConv"]), (1, 0))
            tfops.enable()
            during, counts = kernels(step)
            self.assertEqual((counts["Conv2D"], counts["_TfopsConv"]), (0, 1))
            tfops.disable()
            self.assertFalse(np.array_equal(during, before))
            self.assertAllEqual(step(), before)

    def algorithms(self, step):
        return [run.algorithm for run in _trace.record(step).runs if run.algorithm]

    def test_blocks_restore_the_earlier_state(self):
        self.assertFalse(tfops.is_enabled())
        with tfops.enable(algorithm="gemm"):
            with self.assertRaises(KeyError), tfops.enable(algorithm="naive"):
                self.assertEqual(self.algorithms(self.traced), ["naive"])
                tfops.disable()
                raise KeyError
            self.assertTrue(tfops.is_enabled())
            self.assertEqual(self.algorithms(self.traced), ["gemm"])
        self.assertFalse(tfops.is_enabled())

    def test_an_algorithm_that_cannot_serve_gives_way(self):
        tfops.enable(algorithm="winograd")
        x, w = self.normal([1, 9, 9, 8]), self.normal([1, 1, 8, 32])
        self.assertEqual(self.algorithms(lambda: tf.nn.conv2d(x, w, 2, "SAME")), ["gemm"])

    def test_a_bad_algorithm_changes_nothing(self):
        with self.assertRaisesRegex(ValueError, "algorithm must be one of.*'fast'"):
            tfops.enable(algorithm="fast")
        self.assertFalse(tfops.is_enabled())

    def test_switching_while_other_threads_run(self):
        expected, results, done = self.traced(), [], threading.Event()

        def work(step):
            while not done.is_set():
                results.append(float(tf.reduce_max(tf.abs(step() - expected))))

        threads = [threading.Thread(target=work, args=[step]) for step in (self.eager, self.traced)]
        for thread in threads:
            thread.start()
        for _ in range(20):
            with tfops.enable():
                self.traced()
        alive = [thread.is_alive() for thread in threads]
        done.set()
        for thread in threads:
            thread.join()
        self.assertEqual(alive, [True, True])
        self.assertLess(max(results), 1e-2)


class CommandTest(TestCase):
    def test_a_script_has_its_arguments_neighbours_and_errors(self):
        folder = Path(self.create_tempdir())
        (folder / "neighbour.py").touch()
        (folder / "train.py").write_text(PROGRAM)
        arguments = ["-m", "--help", "a b"]
        result = run_python("-m", "tfops", "run", folder / "train.py", *arguments, check=False)
        self.assertEqual((result.returncode, result.stdout), (1, f"__main__ {arguments} True\n"))
        self.assertRegex(result.stderr, "(?s)Traceback.*train.py.*the program's own")

    def test_a_module(self):
        check = "import tfops; assert tfops.is_enabled()"
        self.assertIn(
            "1 loop", run_python("-m", "tfops", "run", "-m", "timeit", "-n", 1, check).stdout
        )

    def test_a_missing_script(self):
        result = run_python("-m", "tfops", "run", "no_such.py", check=False)
        self.assertEqual(result.returncode, 2)
        self.assertIn("there is no script 'no_such.py'", result.stderr)

    def test_the_environment_variable_reaches_what_ran_before_the_import(self):
        program = """
import tensorflow as tf
step = lambda: tf.nn.conv2d(tf.ones([1, 4, 4, 2]), tf.ones([3, 3, 2, 2]), 1, "SAME")
step()
from tests.enable.support import kernels
print(kernels(step)[1]["_TfopsConv"])
"""
        self.assertEqual(run_python("-c", program, TFOPS_ENABLE="1").stdout, "1\n")
