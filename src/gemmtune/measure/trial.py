"""Measuring one problem: batches go to the worker, results to the journal, and a fault costs one solution."""

import logging
import math
import os
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import TypeVar

from gemmtune.measure.journal import Journal
from gemmtune.measure.protocol import Backend, Bench, Conditions, Gemm, RefusedError, UnsupportedProblemError
from gemmtune.measure.regimes import Hurdle, TimesUs
from gemmtune.measure.worker import Worker, WorkerFaultError, with_second_chance
from gemmtune.problems.problem import Problem
from gemmtune.results.records import Candidate, Stage, Status
from gemmtune.results.statistics import Speedup, paired_speedup

_BATCH_SOLUTIONS = 1000
_BATCH_US = 100_000
_SLOWEST_RATIO = 500  # the worst valid kernels are about 300 times slower than the best
_UNEXPLAINED_FAULTS = 3
_QUERY_TIMEOUT_S = 300
_CHECK_BYTES_PER_S = 10e6

AnswerT = TypeVar("AnswerT")


class OutOfTimeError(Exception):
    """The budget has run out."""


class PostponedError(Exception):
    """The samples are better taken together with others'. After `measurements`, the journal has them."""

    def __init__(self, *measurements: Callable[[], object]) -> None:
        self.measurements = measurements


def postponed_together(questions: Iterable[Callable[[], AnswerT]]) -> list[AnswerT]:
    """All their answers, or one PostponedError for all that have to wait."""
    answers: list[AnswerT] = []
    waiting: list[Callable[[], object]] = []
    for ask in questions:
        try:
            answers.append(ask())
        except PostponedError as postponed:
            waiting += postponed.measurements
    if waiting:
        raise PostponedError(*waiting)
    return answers


class Trial:
    """Whatever the journal already holds is not measured again."""

    def __init__(
        self,
        worker: Worker[Backend],
        journal: Journal,
        expected_us: float,
        deadline: float = math.inf,
        postponed: set[object] | None = None,
    ) -> None:
        """With `postponed`, a batched hurdle raises PostponedError the first time, and is noted there."""
        self._postponed = postponed
        self.journal = journal
        self.expected_us = expected_us
        self._worker = worker
        self._deadline = deadline
        self._known = dict(journal.solutions)
        self._patience_s = float(os.environ.get("GEMMTUNE_HANG_TIMEOUT_S", 20))

    def require_time(self, spare_s: float = 0) -> None:
        if time.time() + spare_s > self._deadline:
            raise OutOfTimeError

    def pick(self) -> str | None:
        if "pick" not in self.journal.facts:
            pick = self._query(lambda bench: bench.gemm.pick())
            self.journal.add_facts([pick] if pick else [], pick=pick and pick.name)
            self._known.update(self.journal.solutions)
        name: str | None = self.journal.facts["pick"]
        return name

    def picks(self, problems: Sequence[Problem]) -> list[Candidate | None]:
        """The library's picks for other problems, which are not opened."""
        return self._query(lambda _: self._worker.served(_QUERY_TIMEOUT_S).picks(problems))

    def solution(self, name: str) -> Candidate:
        """One that the library has listed."""
        return self._known[name]

    def kernels(self) -> list[str]:
        return self._names(lambda gemm: gemm.kernels())

    def ranking(self) -> list[str]:
        return self._names(lambda gemm: gemm.ranking())

    def siblings(self, names: Sequence[str]) -> list[str]:
        return self._names(lambda gemm: gemm.siblings(names))

    def variants(self, name: str) -> list[str]:
        return self._names(lambda gemm: gemm.variants(name))

    def variants_split_like(self, name: str, model: str) -> list[str]:
        split_k = self.solution(model).split_k
        return [each for each in self.variants(name) if self.solution(each).split_k == split_k]

    def counterparts(self, name: str) -> list[str]:
        return self._names(lambda gemm: gemm.counterparts(name))

    def runs(self, name: str) -> bool:
        return bool(self.running([name]))

    def running(self, names: Iterable[str]) -> list[str]:
        """Those that the library can run on this problem."""
        wanted = list(dict.fromkeys(names))
        return self._names(lambda gemm: [gemm.resolve(name) for name in wanted])

    def _names(self, ask: Callable[[Gemm], Sequence[Candidate | None]]) -> list[str]:
        solutions = {each.name: each for each in self._query(lambda bench: ask(bench.gemm)) if each}
        self._known.update(solutions)
        return list(solutions)

    def screen(self, look: int, names: Iterable[str], stage: Stage = Stage.SEARCH) -> dict[str, float]:
        """One cheap sample of each solution that works."""
        step = f"look {look}"
        done = self.journal.samples_us(stage, step)
        wanted = self.working(names)
        missing = [name for name in wanted if name not in done]
        size = max(1, min(_BATCH_SOLUTIONS, int(_BATCH_US / self.expected_us)))

        def measure(batch: Sequence[str]) -> None:
            times_us = self._bench(len(batch)).screen(batch)
            self._record(
                stage,
                stage,
                step,
                batch,
                [[time_us] if time_us else None for time_us in times_us],
                Conditions(),
            )

        for start in range(0, len(missing), size):
            self._isolating_faults(stage, missing[start : start + size], measure)
        return {name: done[name][0] for name in self.working(wanted)}

    def compare(
        self, stage: Stage, step: str, names: Iterable[str], rounds: int, hurdle: Hurdle | None = None
    ) -> dict[str, list[float]]:
        """Careful samples of each solution that works, in turns. Empty where a hurdle does not apply."""
        stored_as = hurdle.stage if hurdle else stage
        done = self.journal.samples_us(stored_as, step)
        wanted = self.working(names)

        def measure(some: Sequence[str]) -> TimesUs:
            return self._bench(len(some) * rounds).compare(some, rounds, hurdle)

        key = self.journal.problem, stored_as, step
        is_batched = hurdle and hurdle.is_batched(self.journal.problem) and not done
        if is_batched and self._postponed is not None and key not in self._postponed:
            self._postponed.add(key)
            raise PostponedError(partial(self.compare, stage, step, wanted, rounds, hurdle))
        unexplained = 0
        while not done.keys() >= set(wanted):
            try:
                samples_us = measure(wanted)
            except WorkerFaultError as fault:
                self._blame(stage, wanted, measure)
                unexplained += self.working(wanted) == wanted
                if unexplained == _UNEXPLAINED_FAULTS:
                    raise UnsupportedProblemError(
                        f"the worker keeps failing, on no one solution: {fault}"
                    ) from fault
            else:
                if not samples_us:
                    return {}
                self._record(stage, stored_as, step, wanted, samples_us, self._conditions())
            wanted = self.working(wanted)
        return {name: done[name] for name in wanted}

    def speedups(
        self, stage: Stage, step: str, names: Iterable[str], rounds: int, hurdle: Hurdle | None = None
    ) -> dict[str, Speedup]:
        """Over the pick, for those of the other solutions that were timed beside it."""
        pick = self.pick()
        samples_us = self.compare(stage, step, self.working([pick, *names]), rounds, hurdle)
        if pick not in samples_us:
            return {}
        return {
            name: paired_speedup(samples_us[pick], own) for name, own in samples_us.items() if name != pick
        }

    def is_right(self, stage: Stage, name: str) -> bool:
        """Whether the solution's output matches the reference."""

        def check(_: Sequence[str]) -> None:
            output_bytes = self.journal.problem.layout("d").span_bytes
            try:
                fault = self._bench(1, extra_s=output_bytes / _CHECK_BYTES_PER_S).check(name)
            except RefusedError as refusal:
                self._mark(stage, name, Status.REFUSED, str(refusal))
            else:
                self._mark(stage, name, Status.WRONG if fault else Status.CHECKED, fault)

        if name not in self.journal.statuses:
            self._isolating_faults(stage, [name], check)
        return not self.journal.failed(name)

    def working(self, names: Iterable[str | None]) -> list[str]:
        """Each name once, less those that have failed."""
        failed = set(filter(self.journal.failed, self.journal.statuses))
        return [name for name in dict.fromkeys(names) if name is not None and name not in failed]

    def refuse(self, stage: Stage, name: str) -> None:
        self._mark(stage, name, Status.REFUSED, "the library does not run it on this problem")

    def pass_over(self, stage: Stage, name: str, reason: str) -> None:
        """Record why a checked solution is not the challenger."""
        self._mark(stage, name, Status.CHECKED, reason)

    def _isolating_faults(
        self, stage: Stage, names: Sequence[str], measure: Callable[[Sequence[str]], None]
    ) -> None:
        """Launches are asynchronous, so a batch cannot tell which one failed. One at a time can."""
        if len(names) > 1:
            with suppress(WorkerFaultError):
                return measure(names)
        for name in names:
            try:
                with_second_chance(partial(measure, [name]))
            except WorkerFaultError as fault:
                self._mark(stage, name, fault.status, str(fault))
        return None

    def _blame(self, stage: Stage, names: Sequence[str], measure: Callable[[Sequence[str]], object]) -> None:
        """Add the solutions one by one, since some fail only after another has used the workspace."""
        cleared: list[str] = []

        def beside_cleared(batch: Sequence[str]) -> None:
            measure([*cleared, *batch])
            cleared.extend(batch)

        for name in names:
            self._isolating_faults(stage, [name], beside_cleared)

    def _conditions(self) -> Conditions:
        conditions = self._query(lambda _: self._worker.served(_QUERY_TIMEOUT_S).conditions())
        if conditions.warning:
            _warn_once(conditions.warning)
        return conditions

    def _record(
        self,
        stage: Stage,
        stored_as: str,
        step: str,
        names: Sequence[str],
        samples_us: TimesUs,
        conditions: Conditions,
    ) -> None:
        timed = {self._known[name]: times for name, times in zip(names, samples_us, strict=True) if times}
        self.journal.add_samples(stored_as, step, timed, conditions)
        for name, times in zip(names, samples_us, strict=True):
            if not times:
                self.refuse(stage, name)

    def _mark(self, stage: Stage, name: str, status: Status, detail: str | None) -> None:
        self.journal.add_status(stage, self._known.get(name, Candidate(name)), status, detail)

    def _bench(self, samples: int, extra_s: float = 0) -> Bench:
        # Opening the problem first keeps its cost and its faults apart from any solution's.
        self._query(lambda bench: bench.screen([]))
        timeout_s = self._patience_s + extra_s + _SLOWEST_RATIO * samples * self.expected_us / 1e6
        return self._worker.bench(self.journal.problem, timeout_s)

    def _query(self, ask: Callable[[Bench], AnswerT]) -> AnswerT:
        self.require_time()
        try:
            return with_second_chance(lambda: ask(self._worker.bench(self.journal.problem, _QUERY_TIMEOUT_S)))
        except WorkerFaultError as fault:
            raise UnsupportedProblemError(f"the library {fault.status} before any launch: {fault}") from fault


@cache
def _warn_once(warning: str) -> None:
    logging.getLogger(__name__).warning("warning: %s; timings may be disturbed", warning)
