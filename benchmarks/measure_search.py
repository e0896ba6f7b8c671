"""`search: auto` beside `search: exhaustive`: seconds a problem, and how good the winners are.

python benchmarks/measure_search.py ../shared/corpus/h100/exhaustive.parquet
"""

import argparse
import time
from pathlib import Path
from statistics import geometric_mean, mean

from retiming import fresh_trial, speedups_over_pick

from gemmtune.measure.confirmation import confirm
from gemmtune.measure.device_source import journal_table
from gemmtune.measure.recordings import Recording
from gemmtune.measure.search import find_finalists
from gemmtune.measure.verdict import judge
from gemmtune.measure.worker import leased_worker
from gemmtune.results.config import Config
from gemmtune.vendors.registry import VENDORS, vendor_of

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("recording", type=Path, help="its problems are the ones searched")
replay = Config(replay=parser.parse_args().recording)
problems = list(Recording(replay, VENDORS).survey(replay)[1].calls)

# A kernel loads at its first launch in a process, so the passes after the first load fewer.
passes = {"auto, loading kernels": False, "exhaustive": True, "auto, kernels loaded": False}
seconds, candidates, winners = ({name: [] for name in passes} for _ in range(3))
config = Config(backend="cublaslt")
with leased_worker(vendor_of(config.backend), config) as worker:
    print(worker.provenance.device)
    for name, exhaustive in passes.items():
        hints = []
        for problem in problems:
            with fresh_trial(worker, problem) as trial:
                started = time.perf_counter()
                finalists = find_finalists(trial, exhaustive=exhaustive, hints=hints)
                seconds[name].append(time.perf_counter() - started)
                hints += finalists
                candidates[name].append(len(trial.journal.solutions))
                confirm(trial, finalists, Config.min_gain)
                rows = journal_table(trial.journal).to_pandas()
                winners[name].append(judge(problem, 1, rows, min_gain=0).winner.name)
        print(name, " ".join(f"{spent:.1f}" for spent in seconds[name]), flush=True)

with leased_worker(vendor_of(config.backend), config) as worker:
    retimed = [
        speedups_over_pick(worker, problem, [winners[name][number] for name in passes])
        for number, problem in enumerate(problems)
    ]

print(f"{'search':24}{'candidates':>11}{'s a problem':>13}{'over the pick':>15}")
for name in passes:
    gains = [speedups[winner] for speedups, winner in zip(retimed, winners[name], strict=True)]
    print(f"{name:24}{mean(candidates[name]):11.0f}{mean(seconds[name]):13.2f}{geometric_mean(gains):15.4f}")
    print(" " * 24 + " ".join(f"{gain:.3f}" for gain in gains))
