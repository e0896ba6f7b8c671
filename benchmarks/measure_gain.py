"""A finished run's winners, timed again in yet another process beside another search's winners.

python benchmarks/measure_gain.py RUN/results ../shared/corpus/h100/baseline.csv
"""

import argparse
import csv
from pathlib import Path
from statistics import geometric_mean

from retiming import speedup_under_load, speedups_over_pick

from gemmtune.measure.worker import leased_worker
from gemmtune.problems.columns import read_problem_rows
from gemmtune.results.config import Config
from gemmtune.vendors.registry import vendor_of

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("results", type=Path)
parser.add_argument("baseline", type=Path, help="CSV with m, n, k, pick_us, winner and winner_us")
arguments = parser.parse_args()

config = Config(backend="cublaslt")
with arguments.baseline.open() as file:
    others = {
        (int(row["m"]), int(row["n"]), int(row["k"])): row["winner"]
        for row in csv.DictReader(file)
        if float(row["pick_us"]) / float(row["winner_us"]) > 1 + config.min_gain
    }

rows = list(read_problem_rows(arguments.results / "selection.csv"))
reported, ours, theirs, shipped = [float(cells["speedup"]) for _, cells in rows], [], [], []
with leased_worker(vendor_of(config.backend), config) as worker:
    for problem, cells in rows:
        other = others.get((problem.m, problem.n, problem.k), cells["pick"])
        speedups = speedups_over_pick(worker, problem, [cells["winner"], other])
        ours.append(speedups[cells["winner"]])
        theirs.append(speedups.get(other, 1.0))
    loaded = list(ours)  # where the power limit does not come into it
    for number, (problem, cells) in enumerate(rows):  # one right after the other, so the device stays hot
        if cells["verdict"] == "win":
            loaded[number] = speedup_under_load(worker, problem, cells["winner"]) or ours[number]
            shipped.append((ours[number], loaded[number], reported[number], problem.label))

print(f"{len(ours)} problems, {len(shipped)} wins. Geometric mean of the pick's time over the winner's:")
print(f"  as the run reported   {geometric_mean(reported):.4f}")
print(f"  timed again           {geometric_mean(ours):.4f}")
print(f"  under load            {geometric_mean(loaded):.4f}")
print(f"  the baseline's        {geometric_mean(theirs):.4f}")
print(
    f"over 5 %: {sum(s > 1.05 for s in ours)}; over 10 %: {sum(s > 1.1 for s in ours)}; best {max(ours):.3f}"
)
for again, under_load, before, label in sorted(shipped, key=lambda each: min(each[:2]))[:6]:
    print(f"weakest: {again:.3f} in bursts, {under_load:.3f} under load (reported {before:.3f}) at {label}")
