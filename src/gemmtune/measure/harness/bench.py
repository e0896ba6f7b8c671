"""A library's kernels on one problem: timed cheaply, timed carefully, and checked."""

import math
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from functools import lru_cache, partial

from gemmtune.measure.harness.buffers import Pool
from gemmtune.measure.harness.operands import Operands
from gemmtune.measure.harness.reference import Reference, why_uncheckable
from gemmtune.measure.harness.timer import Timer
from gemmtune.measure.harness.validation import Validator
from gemmtune.measure.protocol import (
    Conditions,
    Extras,
    Gemm,
    Job,
    LoadedLibrary,
    Regime,
    UnsupportedProblemError,
)
from gemmtune.measure.regimes import Bursts, launches_in, paced
from gemmtune.problems.problem import Problem
from gemmtune.results.records import Candidate

# A sample is the mean of as many launches as fill this time, which dilutes the events' own cost.
_SCREEN_SAMPLE_US = 40
_SCREEN_MAX_LAUNCHES = 3
# A lone first launch is a rough sample. It is kept as it is only when it is this far behind the best one.
_HOPELESS_RATIO = 1.15
_FIRST_LAUNCH_US = 1.2
_KEPT_LAUNCHERS = 4096


class Harness:
    """Turns a vendor's Library into a Backend."""

    def __init__(self, library: LoadedLibrary, cache: str) -> None:
        self.library = library
        self.provenance = replace(library.provenance, cache=cache)
        self.cold = cache == "cold"
        runtime = library.runtime
        self.timer = Timer(runtime)
        self.validator = Validator(runtime)
        self.pools = {operand: Pool(runtime, self.cold) for operand in "abcd"}

    def conditions(self) -> Conditions:
        return self.library.runtime.conditions()

    def objection(self, problem: Problem) -> str | None:
        try:
            _require_supported(problem)
            self._pose_unread(problem).close()
        except UnsupportedProblemError as reason:
            return str(reason)
        return None

    def picks(self, problems: Sequence[Problem]) -> list[Candidate | None]:
        picks = []
        for problem in problems:
            with closing(self._pose_unread(problem)) as gemm:
                picks.append(gemm.pick())
        return picks

    def _pose_unread(self, problem: Problem) -> Gemm:
        return self.library.pose(problem, self.validator.unread_extras())

    def open(self, problem: Problem) -> "HarnessBench":
        _require_supported(problem)
        # The second try starts from empty buffers: what an earlier problem left may be in the way.
        for _ in range(2):
            try:
                self._reserve(problem)
                operands = Operands(problem, self.library.runtime.fnuz, self.library.scales_wide_outputs)
                reference = Reference(operands)
                return HarnessBench(self, problem, reference, self.validator.extras(problem, reference))
            except MemoryError:
                self.validator.release()
                for pool in self.pools.values():
                    pool.release()
        size_gib = sum(problem.layout(operand).span_bytes for operand in "abd") / 2**30
        raise UnsupportedProblemError(
            f"too large for the device: {size_gib:.1f} GiB of operands, needed twice,"
            f" and a workspace of {(problem.workspace or 0) / 2**30:.1f} GiB"
        )

    def _reserve(self, problem: Problem) -> None:
        self.validator.reserve(problem)
        for operand in "abd" if problem.c_equals_d else "abcd":
            layout = problem.layout(operand)
            self.pools[operand].prepare(layout.dtype, layout.span_bytes)


def _require_supported(problem: Problem) -> None:
    if problem.flops == 0:
        raise UnsupportedProblemError("it is empty")
    if problem.layout("d").span_elements < problem.m * problem.n * problem.batch:
        raise UnsupportedProblemError("its batches overlap in D")
    if reason := why_uncheckable(problem):
        raise UnsupportedProblemError(reason)


class HarnessBench:
    def __init__(self, harness: Harness, problem: Problem, reference: Reference, extras: Extras) -> None:
        self._harness = harness
        self.runtime = harness.library.runtime
        self.problem = problem
        self.cold = harness.cold
        self._reference = reference
        self.gemm = harness.library.pose(problem, extras)
        self._launcher = lru_cache(_KEPT_LAUNCHERS)(self.gemm.launcher)
        self._probed_us: dict[str, float | None] = {}
        self.best_us = math.inf
        self._screen_launches = 0

    def screen(self, names: Sequence[str]) -> list[float | None]:
        unseen = self._probe(names)
        if self.best_us == math.inf:
            return [None] * len(names)
        # Fixed for the problem, so that all its samples carry the same overhead.
        self._screen_launches = self._screen_launches or launches_in(
            _SCREEN_SAMPLE_US, self.best_us, _SCREEN_MAX_LAUNCHES
        )
        count = self._screen_launches
        probe_suffices = count == 1 and self.cold
        limit_us = 0 if probe_suffices else _HOPELESS_RATIO * self.best_us + _FIRST_LAUNCH_US
        times_us = {name: self._probed_us[name] for name in names}
        again = [
            name
            for name, probed_us in times_us.items()
            if probed_us is not None and (name not in unseen or probed_us < limit_us)
        ]
        warm_up = not probe_suffices
        jobs = [paced(self, self._job(name, count, warm_up), count + warm_up) for name in again]
        for name, time_us in zip(again, self.time_us(jobs), strict=True):
            times_us[name] = time_us and time_us / count
        return [times_us[name] for name in names]

    def compare(
        self, names: Sequence[str], rounds: int, regime: Regime | None = None
    ) -> list[list[float] | None]:
        self._probe(names)
        running = [name for name in names if self._probed_us[name] is not None]
        if not running:
            return [None] * len(names)
        for pool in self._harness.pools.values():
            pool.move()
        samples_us = dict(zip(running, (regime or Bursts()).samples_us(self, running, rounds), strict=False))
        return [samples_us.get(name) for name in names] if samples_us else []

    def check(self, name: str) -> str | None:
        return self._harness.validator.fault(self.problem, self._reference, self.gemm.launcher(name))

    def close(self) -> None:
        self.gemm.close()

    def take_b(self) -> int:
        return self._harness.pools["b"].take()

    def time_us(self, jobs: Sequence[Job]) -> list[float | None]:
        return self._harness.timer.time_us(jobs)

    def _probe(self, names: Sequence[str]) -> set[str]:
        """Launch once each solution that has not run yet, which also loads it. Return their names."""
        unseen = [name for name in dict.fromkeys(names) if name not in self._probed_us]
        times_us = self.time_us([self._job(name, 1, warm_up=False) for name in unseen])
        self._probed_us.update(zip(unseen, times_us, strict=True))
        self.best_us = min([self.best_us, *(time_us for time_us in times_us if time_us is not None)])
        return set(unseen)

    def _job(self, name: str, count: int, warm_up: bool) -> Job:
        """Preparing it builds the launcher, so that happens while the device runs earlier jobs."""
        return Job(partial(self.launch, name, count), partial(self.launch, name, int(warm_up)))

    def launch(self, name: str, count: int, b_address: int | None = None) -> None:
        launch = self._launcher(name)
        a, b, c, d = self._harness.pools.values()
        for _ in range(count):
            output = d.take()
            launch(a.take(), b_address or b.take(), output if self.problem.c_equals_d else c.take(), output)
