"""Our race beside two published tuning protocols, on the same candidates, buffers and process.

GEKO: 40 ms of warm-up for each candidate, then 40 ms timed unless it takes 1.67 times the best so far.
TunableOp: 3 launches, drop above 1.5 times the best; 10 launches, drop above 1.15;
then 100 launches or 30 ms.

python benchmarks/measure_peers.py
"""

import argparse
import math
import os
import random
import time
from contextlib import closing
from functools import partial
from importlib import import_module
from pathlib import Path
from statistics import geometric_mean

import numpy as np
from retiming import fresh_trial, speedups_over_pick

from gemmtune.measure.confirmation import confirm
from gemmtune.measure.device_source import journal_table
from gemmtune.measure.harness import Harness
from gemmtune.measure.search import race
from gemmtune.measure.verdict import judge
from gemmtune.measure.worker import Worker
from gemmtune.problems import Problem
from gemmtune.results.config import Config
from gemmtune.vendors.registry import vendor_of

SIZES = [(2560, 32, 5120), (4096, 200, 4096), (6144, 1000, 4096)]


def geko(mean_us, best_us):
    warm_us = mean_us(math.ceil(40_000 / mean_us(1)))
    return math.inf if warm_us > 1.67 * best_us else mean_us(math.ceil(40_000 / warm_us))


def tunableop(mean_us, best_us):
    if mean_us(3) > 1.5 * best_us or (rough_us := mean_us(10)) > 1.15 * best_us:
        return math.inf
    return mean_us(max(1, min(100, int(30_000 / rough_us))))


PEERS = {"GEKO": geko, "TunableOp": tunableop}


class WithPeers(Harness):
    """Runs in the worker."""

    def __init__(self, backend):
        super().__init__(vendor_of(backend).open_library(None), "cold")

    def peer_search(self, peer, problem, names):
        runtime = self.library.runtime
        start, stop = runtime.create_event(), runtime.create_event()
        a, b, _, d = self.pools.values()
        best_us, best = math.inf, None
        with closing(self.open(problem)) as bench:
            for name in names:
                launch = bench.gemm.launcher(name)

                def mean_us(launches, launch=launch):
                    runtime.record(start)
                    for _ in range(launches):
                        output = d.take()
                        launch(a.take(), b.take(), output, output)
                    runtime.record(stop)
                    runtime.synchronize()
                    return runtime.elapsed_us(start, stop) / launches

                best_us, best = min((best_us, best or ""), (PEERS[peer](mean_us, best_us), name))
        return best


def our_search(worker, problem, names):
    """The winner, the race's seconds, and the seconds with confirmation, which no peer has."""
    with fresh_trial(worker, problem) as trial:
        trial.kernels()
        started = time.perf_counter()
        finalists = race(trial, trial.screen(0, names), trial.pick())
        raced = time.perf_counter()
        confirm(trial, finalists, Config.min_gain)
        confirmed = time.perf_counter()
        rows = journal_table(trial.journal).to_pandas()
    return judge(problem, 1, rows, min_gain=0).winner.name, raced - started, confirmed - started


def loaded_candidates(worker, problem, most):
    """The pick goes first, which gives the peers a good time to beat from the start."""
    with fresh_trial(worker, problem) as trial:
        kernels = trial.kernels()
        chosen = random.Random(0).sample(kernels, min(most, len(kernels)))
        return list(trial.screen(0, trial.working([trial.pick(), *chosen])))


def take_turn(worker, peer, problem, names):
    """The peer's seconds, ours without and with confirmation, and the two winners' speeds over the pick."""
    started = time.perf_counter()
    theirs = worker.served(3600).peer_search(peer, problem, names)
    their_s = time.perf_counter() - started
    worker.bench(problem._replace(workspace=0), 60).screen([])  # forgets probes and launchers
    ours, race_s, whole_s = our_search(worker, problem, names)
    speedups = speedups_over_pick(worker, problem, [ours, theirs])
    return their_s, race_s, whole_s, speedups[theirs], speedups[ours]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", default="cublaslt")
    parser.add_argument("--geko-candidates", type=int, default=150, help="each costs it 40 to 80 ms")
    parser.add_argument("--turns", type=int, default=5, help="beside TunableOp; the medians count")
    arguments = parser.parse_args()
    search_path = os.pathsep.join(filter(None, [str(Path(__file__).parent), os.environ.get("PYTHONPATH")]))
    # By its module's name, since the worker has another `__main__`.
    worker = Worker(
        partial(import_module("measure_peers").WithPeers, arguments.backend),
        os.environ | {"PYTHONPATH": search_path},
    )
    dtype = "fp32" if arguments.backend == "cpu" else "bf16"
    print(worker.provenance.device)
    contests = (("GEKO", arguments.geko_candidates, 1), ("TunableOp", math.inf, arguments.turns))
    with closing(worker):
        for peer, most, turns in contests:
            ratios = []
            for m, n, k in SIZES[: 1 if dtype == "fp32" else None]:
                problem = Problem.create(m=m, n=n, k=k, dtype=dtype, trans_a="T", workspace=32 * 2**20)
                names = loaded_candidates(worker, problem, most)
                results = [take_turn(worker, peer, problem, names) for _ in range(turns)]
                their_s, race_s, whole_s, their_speed, our_speed = np.median(results, axis=0)
                ratios.append((their_s / race_s, their_s / whole_s, our_speed / their_speed))
                print(
                    f"{problem.label}, {len(names)} candidates: "
                    f"{peer} {their_s:.3f} s for {their_speed:.3f}x;"
                    f" ours {race_s:.3f} s ({whole_s:.3f} s confirmed) for {our_speed:.3f}x"
                )
            race_ratio, whole_ratio, quality = map(geometric_mean, zip(*ratios, strict=True))
            print(
                f"against {peer}: {race_ratio:.2f} times faster ({whole_ratio:.2f} with confirmation),"
                f" with winners at {quality:.3f} times the speed"
            )


if __name__ == "__main__":
    main()
