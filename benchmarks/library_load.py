"""Time loading the corpus's largest logic file, and one ten times its size. Exits 1 on a missed target.

python benchmarks/library_load.py [CORPUS]
"""

import gzip
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from gemmtune.library import read_logic, write_logic

LARGEST = (
    "aquavanjaram/gfx942/GridBased/aquavanjaram_Cijk_Ailk_Bljk_HF8_HHS_BH_Bias_HAS_SAB_SAV_UserArgs.yaml.gz"
)
SCALE = 10
TARGET_S = 1.0
TARGET_MB = 1000
MOST_SLOWDOWN = 1.3 * SCALE

# Each load runs in a new process, so that its peak memory is its own.
MEASURE = """
import json, sys, time
from pathlib import Path
{imports}
start = time.process_time()
{load}
peak_kb = int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
print(json.dumps([time.process_time() - start, peak_kb / 1000]))
"""
GEMMTUNE = MEASURE.format(
    imports="from gemmtune.library import load_library\nfrom gemmtune.problems.problem import Problem",
    load="assert load_library(sys.argv[1]).selector().best("
    "Problem.create(m=512, n=512, k=512, dtype='fp16', b_type='fp8', compute_input_type='fp16'))",
)
PYYAML = MEASURE.format(
    imports="import yaml", load="yaml.load(Path(sys.argv[1]).read_bytes(), yaml.CSafeLoader)"
)


def measure(program: str, path: Path, repeats: int) -> tuple[float, float]:
    """The least CPU seconds of several runs, and that run's peak megabytes."""
    command = [sys.executable, "-c", program, str(path)]
    return min(tuple(json.loads(subprocess.check_output(command))) for _ in range(repeats))


def write_scaled(source: Path, destination: Path) -> None:
    logic = read_logic(source)
    solutions, rows = list(logic.solutions), logic.rows
    for copy in range(1, SCALE):
        first = len(logic.solutions)
        logic.solutions.extend({**each, "SolutionIndex": first + at} for at, each in enumerate(solutions))
        logic.entries["ExactLogic"] += [
            [[m + copy, *rest], [first + at, speed]] for (m, *rest), at, speed in rows
        ]
    write_logic(destination, logic)


def main() -> int:
    corpus = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).resolve().parents[2] / "shared/corpus"
    with tempfile.TemporaryDirectory() as scratch:
        small, large = Path(scratch, "small.yaml"), Path(scratch, "large.yaml")
        small.write_bytes(gzip.decompress((corpus / "logic" / LARGEST).read_bytes()))
        write_scaled(small, large)
        runs = [
            ("PyYAML's C loader, parsing only", small, measure(PYYAML, small, 1)),
            ("gemmtune, to the first answer", small, measure(GEMMTUNE, small, 3)),
            ("gemmtune, to the first answer", large, measure(GEMMTUNE, large, 2)),
        ]
        for label, path, (cpu_s, peak_mb) in runs:
            print(f"{label:32} {path.stat().st_size / 1e6:5.1f} MB {cpu_s:6.2f} s CPU {peak_mb:5.0f} MB peak")
    (small_s, _), (large_s, large_mb) = runs[1][2], runs[2][2]
    return int(small_s > TARGET_S or large_s > MOST_SLOWDOWN * small_s or large_mb > TARGET_MB)


if __name__ == "__main__":
    sys.exit(main())
