"""Builds the GPU kernels, checks them, runs a sample under compute-sanitizer, and times them."""

import argparse
import ctypes
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from gpucheck.core import Core, CoreError
from gpucheck.suites import EMULATED

_ROOT = Path(__file__).parent.parent
_BUILD = _ROOT / "build-gpucheck"
_STAGES = "check", "sanitize", "time"
_SANITIZERS = "memcheck", "racecheck", "initcheck", "synccheck"

# Checks and sanitizers run side by side, and the timings alone. After a minute of building, these
# limits end the whole within eight.
_CHECK_SECONDS = 180
_TIMING_SECONDS = 220


@dataclass(frozen=True)
class _Outcome:
    name: str
    verdict: str
    output: str
    seconds: float

    def __str__(self) -> str:
        last_line = self.output.strip().rpartition("\n")[2]
        return f"{self.name:<16}{self.verdict:<11}{self.seconds:>4.0f} s  {last_line[:70]}"


def _run(name: str, command: Sequence[object], limit: int) -> _Outcome:
    start = time.monotonic()
    # Unlike subprocess's, this timeout also ends the program that a sanitizer has started.
    words = ["timeout", "--kill-after=5", str(limit), *map(str, command)]
    done = subprocess.run(
        words,
        cwd=_ROOT,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    )
    verdict = {0: "passed", 124: "TIMED OUT"}.get(done.returncode, "FAILED")
    if "Device not supported" in done.stdout:  # As compute-sanitizer says in some sandboxes.
        verdict = "NOT RUN"
    return _Outcome(name, verdict, done.stdout, time.monotonic() - start)


def _build() -> Path:
    options = "-DTFOPS_CUDA=ON", "-DTFOPS_TENSORFLOW=OFF"
    for command in (
        ["cmake", "-S", _ROOT, "-B", _BUILD, *options],
        ["cmake", "--build", _BUILD, "-t", "tfops_standalone", "-j", len(os.sched_getaffinity(0))],
    ):
        outcome = _run("build", command, limit=0)
        if outcome.verdict != "passed":
            sys.exit(f"{outcome.output[-8000:]}\nThe build failed.")
    print(outcome, flush=True)
    return _BUILD / "libtfops_standalone.so"


def _require_gpu(library: Path) -> None:
    try:
        Core(library).call("gpu_allocate", 1, ctypes.byref(ctypes.c_void_p()))
    except (CoreError, OSError) as error:
        sys.exit(f"There is no GPU to check: {error}")


def _jobs(library: Path, stages: Sequence[str], is_rehearsal: bool) -> dict[str, list[object]]:
    def suite(name: str, first: int = 0, step: int = 1) -> list[object]:
        step *= 19 if is_rehearsal else 1
        options = f"--first={first}", f"--step={step}"
        return [sys.executable, "-m", "gpucheck.run_suites", library, name, *options]

    jobs: dict[str, list[object]] = {}
    if "check" in stages:
        jobs |= {name: suite(name) for name in EMULATED}
    if "check" in stages and not is_rehearsal:
        for name, parts in ("benchmark", 4), ("huge", 2):
            jobs |= {f"{name} {i + 1}/{parts}": suite(name, i, parts) for i in range(parts)}
    if "sanitize" in stages:
        # It comes with nvcc, but is not always on PATH.
        sanitizer = shutil.which("compute-sanitizer") or "/usr/local/cuda/bin/compute-sanitizer"
        for tool in _SANITIZERS:
            prefix = [sanitizer, f"--tool={tool}", "--error-exitcode=1", "--print-limit=5"]
            jobs[tool] = [*([] if is_rehearsal else prefix), *suite("sample")]
    return jobs


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m gpucheck", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=_STAGES, default=_STAGES, dest="stages")
    parser.add_argument("--log", type=Path, help="a file for the full output")
    parser.add_argument("--library", type=Path, help="check this tfops_standalone, and build none")
    parser.add_argument(
        "--rehearse",
        type=Path,
        metavar="LIBRARY",
        help="use the emulator's library in place of a GPU, on fewer and smaller cases",
    )
    arguments = parser.parse_args()
    is_rehearsal = arguments.rehearse is not None
    outcomes = []

    with open(arguments.log or os.devnull, "w") as log:

        def report(outcome: _Outcome) -> None:
            outcomes.append(outcome)
            print(f"== {outcome.name}\n{outcome.output}", file=log, flush=True)
            if outcome.name == "timings":
                print(outcome.output)
            elif outcome.verdict != "passed":
                print(outcome.output[-3000:])
            print(outcome, flush=True)

        library = (arguments.rehearse or arguments.library or _build()).resolve()
        _require_gpu(library)
        jobs = _jobs(library, arguments.stages, is_rehearsal)
        with ThreadPoolExecutor(len(jobs) or 1) as pool:
            for outcome in pool.map(lambda name: _run(name, jobs[name], _CHECK_SECONDS), jobs):
                report(outcome)
        if "time" in arguments.stages:
            command = [sys.executable, "-m", "gpucheck.timing", library]
            report(_run("timings", command + ["--rehearsal"] * is_rehearsal, _TIMING_SECONDS))

    unfinished = [f"{o.name} {o.verdict}" for o in outcomes if o.verdict != "passed"]
    print(", ".join(unfinished) or f"All {len(outcomes)} parts passed.")
    return int(bool(unfinished))


if __name__ == "__main__":
    sys.exit(main())
