"""A finished run's token ranges, timed in another process at random counts that were not tuned.

python benchmarks/token_ranges.py RUN_DIRECTORY [--counts 300] [--exact 100]
"""

import argparse
import math
import os
import random
from statistics import geometric_mean

import numpy as np
from retiming import fresh_trial, speedup_under_load, speedups_over_pick

from gemmtune.measure.confirmation import confirm
from gemmtune.measure.device_source import journal_table
from gemmtune.measure.regimes import SustainedLoad
from gemmtune.measure.search import find_finalists
from gemmtune.measure.stages import untimed_blocks
from gemmtune.measure.token_ranges import find_gaps
from gemmtune.measure.verdict import judge
from gemmtune.measure.worker import leased_worker
from gemmtune.problems.resizing import with_tokens
from gemmtune.results.config import Config
from gemmtune.results.run import Run
from gemmtune.results.verified import verified_ranges
from gemmtune.vendors.registry import vendor_of

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("directory")
parser.add_argument("--counts", type=int, default=300, help="drawn log-uniformly from the finished gaps")
parser.add_argument("--exact", type=int, default=100, help="how many of them are also tuned exactly")
parser.add_argument("--load", type=int, default=0, help="how many served ones are also timed under load")
arguments = parser.parse_args()

os.chdir(arguments.directory)
run, rng = Run(Config()), random.Random(0)
served = {
    with_tokens(each.problem, n): each.solution
    for each in verified_ranges()
    for n in range(each.n_low, each.n_high + 1)
}
gaps = [gap for gap in find_gaps(run.plan.calls) if not untimed_blocks(run, gap)]
problems = [
    gap.problem(round(math.exp(rng.uniform(math.log(gap.below.n + 1), math.log(gap.above.n - 1)))))
    for gap in rng.choices(gaps, [math.log(gap.above.n / gap.below.n) for gap in gaps], k=arguments.counts)
]
vendor = vendor_of(run.provenance.backend)


def speedup(worker, problem, name):
    return speedups_over_pick(worker, problem, [name]).get(name, 1.0) if name else 1.0


def exact_winner(worker, problem):
    with fresh_trial(worker, problem) as trial:
        confirm(trial, find_finalists(trial), Config().min_gain)
        outcome = judge(problem, 1, journal_table(trial.journal).to_pandas(), Config().min_gain)
    return outcome.winner.name if outcome.ships else None


with leased_worker(vendor, Config()) as worker:
    speedups = [speedup(worker, problem, served.get(problem)) for problem in problems]
    hits = [each for each, problem in zip(speedups, problems, strict=True) if problem in served]
    print(f"{len(problems)} counts, {len(hits)} served: {geometric_mean(speedups):.4f}x the pick over all")
    print(
        f"over 3 % slower: {sum(each < 1 / 1.03 for each in speedups)}; the worst ran at {min(speedups):.3f}"
    )
    dense = [
        each for each in problems if each in served and SustainedLoad.suits(each, vendor.expected_us(each))
    ]
    timed = ((speedup_under_load(worker, each, served[each]), each.label) for each in dense[: arguments.load])
    if loaded := sorted(each for each in timed if each[0]):
        print(f"{len(loaded)} dense ones under load: {geometric_mean(each[0] for each in loaded):.4f}")
        for ratio, label in loaded[:3]:
            print(f"weakest: {ratio:.3f} at {label}")
    some = problems[: arguments.exact]
    if exact := [speedup(worker, problem, exact_winner(worker, problem)) for problem in some]:
        ours, best = np.log([speedups[: len(some)], exact])
        means = np.exp([ours.mean(), best.mean()])
        print("on {} of them, {:.4f} beside {:.4f} from tuning each exactly".format(len(some), *means))
        # A few counts hold most of the gain, so the share is far less sure than either mean.
        draws = np.random.default_rng(0).integers(len(some), size=(2000, len(some)))
        if (best_sums := best[draws].sum(axis=1)).min() > 0:
            low, high = np.percentile(ours[draws].sum(axis=1) / best_sums, [2.5, 97.5])
            print(f"{ours.sum() / best.sum():.0%} of the gain (95 % interval {low:.0%} to {high:.0%})")
