"""Time `gemmtune select` on 100,000 distinct problems. Exits 1 if it takes over 100 us a problem.

python benchmarks/library_select.py [CORPUS]
"""

import csv
import random
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from gemmtune.library import load_library
from gemmtune.problems.problem import Problem

PROBLEM_COUNT = 100_000
TARGET_US = 100
# What every corpus library has tables for. Three in four have a bias, which sends them past the plain shards.
FAMILIES = [("bf16", "T", "N"), ("fp16", "T", "N"), ("fp32", "N", "N")]
COLUMNS = ("m", "n", "batch", "k", "dtype", "trans_a", "trans_b", "bias")


def distinct_rows() -> list[tuple[object, ...]]:
    generator = random.Random(0)
    rows: set[tuple[object, ...]] = set()
    while len(rows) < PROBLEM_COUNT:
        m, n, k = (round(2 ** generator.uniform(0, 14)) for _ in range(3))
        batch = generator.choice([1] * 7 + [2, 8, 64])
        rows.add((m, n, batch, k, *generator.choice(FAMILIES), int(generator.random() < 0.75)))
    ordered = sorted(rows, key=str)
    generator.shuffle(ordered)
    return ordered


def command_us(library: Path, table: Path, *flags: str) -> float:
    """CPU time for each problem, with start-up, loading, reading and writing included."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    command = [sys.executable, "-m", "gemmtune", "select", str(library), str(table), *flags]
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return (after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime) / PROBLEM_COUNT * 1e6


def api_us(library: Path, problems: list[Problem]) -> tuple[float, float, float]:
    """`best` for new problems and for repeated ones, and the share that have an answer."""
    selector = load_library(library).selector()
    start = time.process_time()
    answered = sum(selector.best(problem) is not None for problem in problems)
    middle = time.process_time()
    for problem in problems[-1000:] * (len(problems) // 1000):
        selector.best(problem)
    end = time.process_time()
    return (
        (middle - start) / len(problems) * 1e6,
        (end - middle) / len(problems) * 1e6,
        answered / len(problems),
    )


def main() -> int:
    corpus = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).resolve().parents[2] / "shared/corpus"
    rows = distinct_rows()
    problems = [Problem.create(**dict(zip(COLUMNS, row, strict=True))) for row in rows]
    slowest_us = 0.0
    print("library  answered  best, new  best, repeated  select  select --top 5   (CPU us per problem)")
    with tempfile.TemporaryDirectory() as scratch:
        table = Path(scratch, "problems.csv")
        with table.open("w", newline="") as stream:
            csv.writer(stream).writerows([COLUMNS, *rows])
        for arch in "gfx942", "gfx1201":
            library = corpus / "compiled" / arch / "library"
            new_us, repeated_us, answered = api_us(library, problems)
            select_us, top_us = command_us(library, table), command_us(library, table, "--top", "5")
            print(
                f"{arch:8} {answered:8.0%} {new_us:10.1f} {repeated_us:15.1f} {select_us:7.1f} {top_us:15.1f}"
            )
            slowest_us = max(slowest_us, select_us)
    return int(slowest_us > TARGET_US)


if __name__ == "__main__":
    sys.exit(main())
