import re

from tests.support import ROOT, TestCase, run_python


class ExamplesTest(TestCase):
    def run_example(self, name, *arguments, needs="scipy sklearn"):
        return run_python(ROOT / "examples" / name, *arguments, NEEDS=needs).stdout

    def test_both_digit_models_learn_and_the_export_reloads(self):
        output = self.run_example("train_digits.py", "--epochs", 2)
        stock, ours = map(float, re.findall(r"accuracy ([\d.]+)%", output))
        self.assertGreater(ours, 85)
        self.assertNear(ours, stock, 3)
        self.assertIn("same predictions in a new process", output)

    def test_accelerate_application(self):
        arguments = "MobileNet", "--pixels", 32, "--batch", 2, "--steps", 1
        output = self.run_example("accelerate_application.py", *arguments, needs="")
        self.assertIn("Swapped 55 layers", output)
        self.assertIn("same predictions", output)

    def test_two_workers_match_one_process(self):
        output = self.run_example("train_two_workers.py", "--steps", 10)
        losses = re.findall(r"Strategy: loss ([\d.]+) -> ([\d.]+)", output)
        self.assertEqual([float(last) < float(first) for first, last in losses], [True] * 3)
        self.assertIn("weights of a single process", output)
