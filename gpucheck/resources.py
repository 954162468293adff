"""Compiles the kernels for each architecture, and reports their registers and spills.

It needs nvcc but no GPU, and fails if any kernel keeps values in local memory.
"""

import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

_ROOT = Path(__file__).parent.parent
_ARCHITECTURES = "sm_75", "sm_80", "sm_90"


def _measure(source: Path, architecture: str) -> tuple[str, int]:
    """Returns a line of the report, and the bytes of local memory in it."""
    with tempfile.NamedTemporaryFile() as cubin:
        flags = "-std=c++17", "--expt-relaxed-constexpr", "--resource-usage", "-cubin"
        command = ["nvcc", *flags, f"-arch={architecture}", f"-I{_ROOT}", "-o", cubin.name, source]
        report = subprocess.check_output(
            list(map(str, command)), stderr=subprocess.STDOUT, text=True
        )
    registers, spills, stacks = (
        [int(number) for number in re.findall(rf"(\d+) {what}", report)]
        for what in ("registers", "bytes spill stores", "bytes stack frame")
    )
    cells = len(registers), f"{min(registers)}-{max(registers)}", max(spills), max(stacks)
    return f"{source.name:<22}{architecture}" + "".join(f"{c:>11}" for c in cells), max(stacks)


def main() -> int:
    jobs = product(sorted((_ROOT / "cc" / "cuda").glob("*.cu")), _ARCHITECTURES)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        lines, stacks = zip(*pool.map(lambda job: _measure(*job), jobs), strict=True)
    headings = "kernels", "registers", "spill B", "stack B"
    print(" " * 27 + "".join(f"{heading:>11}" for heading in headings), *lines, sep="\n")
    return int(any(stacks))


if __name__ == "__main__":
    sys.exit(main())
