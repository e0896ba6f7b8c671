"""Shared by the measurement benchmarks: time solutions side by side, with no journal to reuse."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from gemmtune.measure.journal import Journal
from gemmtune.measure.regimes import SustainedLoad
from gemmtune.measure.trial import Trial
from gemmtune.measure.worker import Worker
from gemmtune.problems.problem import Problem
from gemmtune.results.records import Stage
from gemmtune.results.statistics import paired_speedup
from gemmtune.vendors.registry import vendor_of

ROUNDS = 30
SAMPLES_A_SECOND = 6  # under load, each takes about a tenth longer than asked
TIMEOUT_S = 120


@contextmanager
def fresh_trial(worker: Worker, problem: Problem) -> Iterator[Trial]:
    with tempfile.TemporaryDirectory() as folder:
        yield Trial(
            worker, Journal(Path(folder), problem), vendor_of(worker.provenance.backend).expected_us(problem)
        )


def speedups_over_pick(worker: Worker, problem: Problem, names: Iterable[str]) -> dict[str, float]:
    """Holds the pick too, and leaves out a solution that does not run."""
    with fresh_trial(worker, problem) as trial:
        pick, known = trial.pick(), trial.running(names)
        samples_us = trial.compare(Stage.CONFIRM, "retime", trial.working([pick, *known]), ROUNDS)
    return {
        name: paired_speedup(samples_us[pick], times_us).estimate for name, times_us in samples_us.items()
    }


def speedup_under_load(worker: Worker, problem: Problem, name: str) -> float | None:
    """By the clock alone, so that no figure rests on the meter. None where load does not apply.

    An H100 holds its mean power over a second to the limit, and repays any rest in a dip that comes back
    every second. So each side runs for a second: shorter turns can hand the dips to one side.
    """
    load, bench = SustainedLoad(), worker.bench(problem, TIMEOUT_S)
    load.USES_METER, load.SETTLING_US, load.SAMPLE_US = False, 1, 150_000
    turns = [bench.gemm.pick().name] * SAMPLES_A_SECOND + [name] * SAMPLES_A_SECOND
    samples_us = bench.compare(turns, 1, load)
    return sum(samples_us[0]) / sum(samples_us[-1]) if samples_us else None
