"""Time and peak memory of each step of a whole `replay` run, on synthetic timings."""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from run_watch import watch_run

LIMIT_GB = 4
LIMITED_STEPS = ("compare", "fit_tables", "score_tables")
UNITS = 132
TOKEN_COUNTS = 3 * 2 ** np.arange(10)


def write_synthetic_table(path, problem_count, candidate_count, repeats):
    """Ten token counts for each weight shape. A time follows from the waves of tiles, with 2 % noise."""
    rng = np.random.default_rng(0)
    tiles = 16 * rng.integers(1, 17, (2, candidate_count))
    names = pa.array([f"synthetic_{number}" for number in range(candidate_count)])

    def rows(problems):
        problem, candidate, repeat = (
            grid.ravel()
            for grid in np.meshgrid(problems, range(candidate_count), range(repeats), indexing="ij")
        )
        shape, tokens = np.divmod(problem, len(TOKEN_COUNTS))
        m, n, (tile_m, tile_n) = 256 + 64 * shape, TOKEN_COUNTS[tokens], tiles[:, candidate]
        waves = np.ceil(np.ceil(m / tile_m) * np.ceil(n / tile_n) / UNITS)
        time_us = waves * (tile_m + 32) * (tile_n + 32) / 500 * rng.lognormal(0, 0.02, len(m))
        sizes = {"m": m, "n": n, "k": np.full(len(m), 4096), "tile_m": tile_m, "tile_n": tile_n}
        samples = {"solution": names.take(candidate), "repeat": repeat, "time_us": time_us}
        return pa.table(sizes | samples | {"is_pick": candidate == 0})

    with pq.ParquetWriter(path, rows([0]).schema) as writer:
        for start in range(0, problem_count, 100):
            writer.write_table(rows(range(start, min(start + 100, problem_count))))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problems", type=int, default=10_000)
    parser.add_argument("--candidates", type=int, default=3000)
    parser.add_argument("--repeats", type=int, default=1, help="samples of each candidate")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        table = Path(folder, "synthetic.parquet")
        write_synthetic_table(table, arguments.problems, arguments.candidates, arguments.repeats)
        config = {"backend": "replay", "replay": str(table), "device": {"cus": UNITS}}
        last = {reading.name: reading for reading in watch_run(Path(folder), config)}
    print(
        f"synthetic timings: {arguments.problems:,} problems x {arguments.candidates:,} candidates"
        f" x {arguments.repeats} samples"
    )
    print(f"{'step':14}{'wall s':>8}{'CPU s':>8}{'peak GB':>9}")
    for step in last.values():
        print(f"{step.name:14}{step.age_s:8.0f}{step.cpu_s:8.0f}{step.peak_bytes / 1e9:9.2f}")
    if over := [name for name in LIMITED_STEPS if last[name].peak_bytes > LIMIT_GB * 1e9]:
        sys.exit(f"over {LIMIT_GB} GB: {', '.join(over)}")


if __name__ == "__main__":
    main()
