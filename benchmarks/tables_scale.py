"""Time and peak memory of the two table steps on invented timings of many problems and solutions."""

import argparse
import contextlib
import resource
import shutil
import tempfile
import time

import numpy as np
import pyarrow as pa

from gemmtune import run as paths
from gemmtune.config import Config
from gemmtune.outcome import Outcome, Verdict
from gemmtune.problems.problem import Problem
from gemmtune.records import Provenance, Solution
from gemmtune.tables.fit import fit_tables
from gemmtune.tables.score import score_tables
from gemmtune.timings import write_timings


def write_run(problem_count, solution_count):
    """Ten token counts for each weight shape, and one sample of each solution."""
    rng = np.random.default_rng(0)
    tile_m, tile_n = 16 * rng.integers(1, 17, (2, solution_count))
    constant = {
        "solution": pa.array([f"kernel_{number}" for number in range(solution_count)]),
        "stage": pa.repeat("search", solution_count),
        "status": pa.repeat("ok", solution_count),
        "is_pick": pa.array(np.arange(solution_count) == 0),
        "tile_m": pa.array(tile_m),
        "tile_n": pa.array(tile_n),
    }
    problems = [
        Problem.create(m=256 + 64 * (number // 10), n=3 * 2 ** (number % 10), k=4096, workspace=0)
        for number in range(problem_count)
    ]

    def rows(problem):
        waves = np.ceil(np.ceil(problem.m / tile_m) * np.ceil(problem.n / tile_n) / 132)
        time_us = waves * (tile_m + 32) * (tile_n + 32) / 500 * rng.lognormal(0, 0.02, solution_count)
        return pa.table(constant | {"time_us": time_us})

    provenance, pick = (
        Provenance("unknown", "invented", "unknown", 132, "", "", replayed=True),
        Solution("kernel_0"),
    )
    paths.write_provenance(provenance)
    paths.write_outcomes(Outcome(problem, 1, Verdict.TIE, pick, 1.0, pick, 1.0) for problem in problems)
    write_timings(paths.TUNED_TIMINGS, provenance, ((problem, rows(problem)) for problem in problems))
    shutil.copyfile(paths.TUNED_TIMINGS, paths.TIMINGS)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problems", type=int, default=10_000)
    parser.add_argument("--solutions", type=int, default=3000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        write_run(arguments.problems, arguments.solutions)
        for step in fit_tables, score_tables:
            started = time.process_time()
            step(paths.Run(Config()))
            peak_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
            print(
                f"{step.__name__}: {time.process_time() - started:.0f} s of CPU, peak {peak_gb:.2f} GB",
                flush=True,
            )


if __name__ == "__main__":
    main()
