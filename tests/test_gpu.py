"""What a build with CUDA offers on any machine, and the GPU against the CPU where there is one."""

import contextlib
import io
import subprocess
import warnings
from unittest import mock

import numpy as np
import tensorflow as tf
from absl.testing import parameterized
from tensorflow.python.framework import kernels

import tfops
from tests.support import TestCase, run_python
from tfops import _check, _library


class CudaBuildTest(TestCase):
    def setUp(self):
        super().setUp()
        if not _library.CUDA_BUILD:
            self.skipTest("tfops was built without CUDA")

    def test_every_op_has_a_gpu_kernel(self):
        ours = [k for k in kernels.get_all_registered_kernels().kernel if k.op.startswith("Tfops>")]
        cpu, gpu = ({k.op for k in ours if k.device_type == device} for device in ("CPU", "GPU"))
        self.assertEqual(cpu - gpu, {"Tfops>GemmConvPlan"})

    def test_no_tensor_is_fetched_to_the_host(self):
        ours = [k for k in kernels.get_all_registered_kernels().kernel if k.op.startswith("Tfops>")]
        on_host = {(k.op, name) for k in ours for name in k.host_memory_arg}
        self.assertEqual(on_host, {("Tfops>ResourceGather", "resource")})

    def test_the_library_takes_nothing_from_tensorflows_cuda_stubs(self):
        undefined = subprocess.check_output(["nm", "-Du", _library.PATH], text=True)
        self.assertIn("malloc", undefined)
        self.assertNotRegex(undefined, r" _*cu(da)?[A-Z]")


class CheckTest(TestCase):
    def test_passes(self):
        output = run_python("-m", "tfops", "check").stdout
        self.assertRegex(output, r"CPU:0: (\d+) of \1 checks passed")
        self.assertEqual("No GPU was checked" in output, not _check.gpus())

    def test_names_a_wrong_result(self):
        wrong = {"negation": (tf.negative, tf.identity, [[3]])}
        with (
            mock.patch.object(_check, "CASES", wrong),
            contextlib.redirect_stdout(io.StringIO()) as output,
        ):
            self.assertFalse(_check.run())
        self.assertIn("FAILED negation, float32: output 0: 3 of 3", output.getvalue())


class WarningTest(TestCase):
    @parameterized.parameters(("", ["GPU"], 1), ("", [], 0), ("CUDA 13.0", ["GPU"], 0))
    def test_a_cpu_build_warns_once_of_a_gpu(self, build, visible, expected):
        _library._warn_of_unused_gpus.cache_clear()
        raw_ops = _library._RawOps()
        with (
            mock.patch.object(_library, "CUDA_BUILD", build),
            mock.patch.object(tf.config, "get_visible_devices", return_value=visible),
            warnings.catch_warnings(record=True) as caught,
        ):
            warnings.simplefilter("always")
            raw_ops.tfops_nchw_to_nhwc(raw_ops.tfops_nhwc_to_nchw(tf.ones([1, 2, 3])))
        self.assertLen([w for w in caught if "without CUDA" in str(w.message)], expected)


class OnGpuTest(TestCase):
    def setUp(self):
        super().setUp()
        if not _check.gpus():
            self.skipTest("needs a GPU that TensorFlow sees, and a build with CUDA")

    def each_gpu(self):
        for gpu in _check.gpus():
            with tf.device(gpu):
                yield gpu

    @parameterized.product(name=list(_check.CASES), dtype=_check.DTYPES, in_graph=[False, True])
    def test_agrees_with_the_cpu(self, name, dtype, in_graph):
        function, reference, shapes = _check.CASES[name]
        function = tf.function(function, autograph=False) if in_graph else function
        for gpu in _check.gpus():
            _check.check_case((function, reference, shapes), dtype, gpu)

    @parameterized.parameters("bool", "uint8", "int16", "int32", "int64", "complex128")
    def test_moves_any_plain_type(self, dtype):
        x = self.random.integers(0, 100, [5, 6, 7]).astype(dtype)
        for gpu in self.each_gpu():
            for result, expected in (
                (tfops.gather(x, [4, 0]), x[[4, 0]]),
                (tfops.nchw_to_nhwc(x), x.swapaxes(1, 2)),
            ):
                self.assertEndsWith(result.device, gpu)
                self.assertAllEqual(result, expected)

    @parameterized.parameters(("negative", [3, 1]), ("clip", [1, 1]), ("zero", [0, 1]))
    def test_gathers_from_a_variable(self, mode, expected):
        for _ in self.each_gpu():
            self.assertAllEqual(
                tfops.gather(tf.Variable([1.0, 2, 3]), [-1, 0], mode=mode), expected
            )

    def test_a_bad_index_raises(self):
        for _ in self.each_gpu():
            with self.assertRaisesRegex(tf.errors.InvalidArgumentError, r"indices\[1\] = 3 is not"):
                tfops.gather([1.0, 2.0, 3.0], [0, 3, 4])

    def test_winograd_is_refused(self):
        x, w = tf.ones([1, 8, 8, 4]), tf.ones([3, 3, 4, 4])
        for _ in self.each_gpu():
            with self.assertRaisesRegex(tf.errors.InvalidArgumentError, "no GPU kernel"):
                tfops.conv2d(x, w, 1, "SAME", algorithm="winograd")

    def test_tf32_follows_tensorflows_setting(self):
        for device in tf.config.list_physical_devices("GPU"):
            if tf.config.experimental.get_device_details(device)["compute_capability"] < (8, 0):
                self.skipTest("TF32 needs compute capability 8.0")
        x, w = np.float32([[[1 + 2**-12]]]), np.float32([[[1]]])
        for _ in self.each_gpu():
            for allowed, expected in (True, w), (False, x):
                tf.config.experimental.enable_tensor_float_32_execution(allowed)
                self.assertAllEqual(tfops.conv1d(x, w, 1, "VALID"), expected)
