"""Shared by the measurement benchmarks: time solutions side by side, with no journal to reuse."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from gemmtune.measure.journal import Journal
from gemmtune.measure.regimes import Hurdle, SustainedLoad
from gemmtune.measure.trial import Trial
from gemmtune.measure.worker import Worker
from gemmtune.problems.problem import Problem
from gemmtune.results.records import Stage
from gemmtune.results.statistics import paired_speedup
from gemmtune.vendors.registry import vendor_of

ROUNDS = 30


def long_turns() -> SustainedLoad:
    """By the clock alone, so that no figure rests on the meter.

    An H100 holds its power over a second to the limit, and repays any rest in a dip that comes back every
    second. A sample of a second has all of that in it, where shorter ones hand the dips to one side.
    """
    load = SustainedLoad()
    load.USES_METER, load.SETTLING_US, load.SAMPLE_US, load.rounds = False, 50_000, 900_000, 1
    return load


@contextmanager
def fresh_trial(worker: Worker, problem: Problem) -> Iterator[Trial]:
    with tempfile.TemporaryDirectory() as folder:
        yield Trial(
            worker, Journal(Path(folder), problem), vendor_of(worker.provenance.backend).expected_us(problem)
        )


def speedups_over_pick(
    worker: Worker, problem: Problem, names: Iterable[str], regime: Hurdle | None = None
) -> dict[str, float]:
    """Holds the pick too, and leaves out a solution that does not run. Empty if the regime does not apply."""
    with fresh_trial(worker, problem) as trial:
        pick, known = trial.pick(), filter(trial.runs, names)
        rounds = regime.rounds if regime else ROUNDS
        samples_us = trial.compare(Stage.CONFIRM, "retime", trial.working([pick, *known]), rounds, regime)
    return {
        name: paired_speedup(samples_us[pick], times_us).estimate for name, times_us in samples_us.items()
    }
