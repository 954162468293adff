import json
from pathlib import Path

from tests.support import TestCase, run_python
from tfops import _machine


class CommandLineTest(TestCase):
    def test_info(self):
        self.assertRegex(
            run_python("-m", "tfops", "info", TFOPS_MAX_ISA="generic").stdout,
            f"instruction set: +generic .*{_machine.supported_isas()[-1]}",
        )

    def test_a_misspelt_instruction_set(self):
        result = run_python("-m", "tfops", "info", check=False, TFOPS_MAX_ISA="avx3")
        self.assertEqual(result.returncode, 2)
        self.assertRegex(result.stderr, "TFOPS_MAX_ISA.*avx3")

    def test_bench_writes_its_figures_and_chart(self):
        folder = Path(self.create_tempdir())
        files = ["--json", folder / "out.json", "--chart", folder / "out.svg"]
        arguments = "conv", "algorithms", "--only", "mnist", "--rounds", 1, *files
        output = run_python("-m", "tfops", "bench", *arguments, NEEDS="matplotlib").stdout
        self.assertRegex(output, r"mnist.first +\| +backprop_filter \|.*%")
        results = json.loads((folder / "out.json").read_text())
        (layer,) = results["conv"]["layers"]
        ours, stock = (layer["seconds"][rival] for rival in ("tfops", "stock"))
        self.assertEqual(list(ours), ["forward", "backprop_filter"])
        self.assertAlmostEqual(layer["speedups"]["stock"], sum(stock.values()) / sum(ours.values()))
        self.assertLen(results["algorithms"]["passes"], 2)
        self.assertIn("mnist.first", (folder / "out.svg").read_text())

    def test_bench_takes_a_users_shapes_and_a_cap(self):
        if "avx2" not in _machine.supported_isas():
            self.skipTest("needs AVX2")
        table = self.create_tempfile(
            content="name;input_nhwc;filter_hwio;strides;dilations;padding\n"
            "my|layer;2x1x50x4;1x4x2x6;1x2;1x1;valid\n"
        )
        options = ["--shapes", table.full_path, "--isa", "avx2", "--rounds", 1]
        result = run_python("-m", "tfops", "bench", "conv", "odd", *options, ONEDNN_VERBOSE="1")
        self.assertIn("avx2 for every rival", result.stdout)
        reported = {line for line in result.stdout.splitlines() if ",isa:" in line}
        self.assertNotEmpty(reported)
        self.assertEmpty([line for line in reported if not line.endswith("AVX2")])
        for title in "of peak", "flag":
            self.assertRegex(result.stdout, rf"{title} .*\n.*\n\| my\\\|layer +\| +forward \|")

    def test_bench_refuses_before_it_starts(self):
        result = run_python("-m", "tfops", "bench", "--json", "no/such/folder.json", check=False)
        self.assertEqual((result.returncode, result.stdout), (2, ""))
        self.assertIn("cannot write no/such/folder.json", result.stderr)
