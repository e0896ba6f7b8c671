"""The time of a learned selection, new and repeated, from a passed Prediction table."""

import argparse
import time
from pathlib import Path

import numpy as np

from gemmtune.library import load_library
from gemmtune.problems.problem import Problem


def times_us(selector, problems):
    samples = []
    for problem in problems:
        start = time.perf_counter()
        selector.top(problem, 5)
        samples.append(1e6 * (time.perf_counter() - start))
    return samples


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logic", type=Path, help="results/logic of a run on bf16 TN problems")
    selector = load_library(parser.parse_args().logic).selector()
    sizes = np.exp(np.random.default_rng(0).uniform(np.log([8, 1, 8]), np.log([1000, 4000, 1000]), (2000, 3)))
    problems = [
        Problem.create(m=16 * m, n=n, k=16 * k, trans_a="T")
        for m, n, k in np.unique(sizes.astype(int), axis=0).tolist()
    ]
    first, *new = times_us(selector, problems)
    repeated = times_us(selector, problems)
    learned = sum(
        choice.table == "Prediction" for problem in problems for choice in selector.choices(problem, 5)[:1]
    )
    print(
        f"{len(problems)} problems, of which the model answered {learned}; loading took {first / 1e6:.2f} s"
    )
    for name, samples in ("new", new), ("repeated", repeated):
        print(
            f"{name}: median {np.median(samples):.1f} us, 95th percentile {np.percentile(samples, 95):.1f} us"
        )


if __name__ == "__main__":
    main()
