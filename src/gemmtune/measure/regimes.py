"""The ways of timing. Gains are measured in bursts, and a winner must lose in none of the others."""

import math
import random
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import TYPE_CHECKING

from gemmtune.measure.metering import times_at_limit_us
from gemmtune.measure.protocol import Job, Rig
from gemmtune.problems.problem import Problem, moved_bytes

if TYPE_CHECKING:  # it imports SciPy, which a worker can start without
    from gemmtune.results.statistics import Speedup

TimesUs = list[list[float] | None]

_LONGEST_PAUSE_US = 5000  # a longer kernel lowers the clock by itself


class Bursts:
    """A few launches at the full clock: their mean dilutes the events' own cost."""

    SAMPLE_US = 300
    MOST_LAUNCHES = 20

    def samples_us(self, rig: Rig, names: Sequence[str], rounds: int) -> TimesUs:
        count = launches_in(self.SAMPLE_US, rig.best_us, self.MOST_LAUNCHES)
        turns = _shuffled_turns(names, rounds)
        with ExitStack() as graphs:
            jobs = [
                Job(
                    graphs.enter_context(_replayable(rig, name, count)),
                    partial(rig.launch, name, int(not rig.cold)),
                )
                for name in turns
            ]
            return _by_name(names, turns, _rested_times_us(rig, jobs, count + (not rig.cold)), count)


class Hurdle:
    """A regime that applications meet, and that can reverse a win. Every direct subclass is one."""

    stage: str  # of its rows in `timings.parquet`
    phrase: str
    scope = ""  # where it applies, if that can change: a confirmed problem then meets it again
    rounds: int
    weight: float  # beside the bursts' 1, in the choice among the solutions that clear every hurdle

    def samples_us(self, rig: Rig, names: Sequence[str], rounds: int) -> TimesUs:
        """The pick comes first."""
        raise NotImplementedError

    def is_loss(self, speedup: "Speedup") -> bool:
        raise NotImplementedError

    def is_batched(self, problem: Problem) -> bool:
        """Whether several problems should meet it one right after the other."""
        return False


class FreshInput(Hurdle):
    """An application has usually just written B, and a pick that waits for cold memory then does not."""

    stage, phrase, rounds, weight = "fresh_input", "when B was just written", 12, 0

    def samples_us(self, rig: Rig, names: Sequence[str], rounds: int) -> TimesUs:
        input_bytes = rig.problem.layout("b").span_bytes
        if not rig.cold or input_bytes > rig.runtime.cache_bytes:
            return []

        def job(name: str) -> Job:
            source, fresh = rig.take_b(), rig.take_b()
            return Job(
                partial(rig.launch, name, 1, fresh), partial(rig.runtime.copy, fresh, source, input_bytes)
            )

        turns = _shuffled_turns(names, rounds)
        return _by_name(names, turns, _rested_times_us(rig, [job(name) for name in turns], 1), 1)

    def is_loss(self, speedup: "Speedup") -> bool:
        """Single launches are noisy, so only a sure loss counts."""
        return speedup.high is not None and speedup.high < 1 and speedup.estimate < 0.98


class SustainedLoad(Hurdle):
    """At the power limit the clock falls, and further for a kernel that spends more energy."""

    stage, phrase, rounds, weight = "load", "under sustained load", 4, 1

    SHORTEST_KERNEL_US = 15
    LEAST_FLOPS_PER_BYTE = 128  # below this a kernel waits for memory, whose clock does not fall
    scope = f" from {SHORTEST_KERNEL_US} us and {LEAST_FLOPS_PER_BYTE} operations a byte"
    GRAPH_US = 4000
    USES_METER, METERED_TURN_US = True, 50_000
    CLEAR_LEAD = 1.03  # of a lone challenger after one metered round; a second would not make it a loss
    SETTLING_US, SAMPLE_US = 50_000, 50_000
    # After a rest the clock overshoots by a fifth, about a second in. Whoever had that turn would lose.
    HEATING_US, REHEATING_US, LONGEST_REST_S = 2_000_000, 100_000, 0.25
    RECOVERY_S = 0.2  # until the clock is back at its top
    ended_at = -math.inf  # in this process

    @classmethod
    def suits(cls, problem: Problem, launch_us: float) -> bool:
        return (
            launch_us >= cls.SHORTEST_KERNEL_US
            and problem.flops >= cls.LEAST_FLOPS_PER_BYTE * moved_bytes(problem)
        )

    @classmethod
    def applies_on(cls, rig: Rig) -> bool:
        return rig.runtime.asynchronous and cls.suits(rig.problem, rig.best_us)

    def samples_us(self, rig: Rig, names: Sequence[str], rounds: int) -> TimesUs:
        if not self.applies_on(rig):
            return []
        metered_us = self._by_the_meter(rig, names, math.ceil(rounds / 2))  # several times as exact
        if samples_us := metered_us or self._by_the_clock(rig, names, rounds):
            SustainedLoad.ended_at = time.monotonic()
        return samples_us

    def _by_the_meter(self, rig: Rig, names: Sequence[str], rounds: int) -> TimesUs:
        if not (self.USES_METER and rig.runtime.meter):
            return []
        count = launches_in(self.GRAPH_US, rig.best_us)
        timed = launches_in(self.METERED_TURN_US, count * rig.best_us)
        turns = _there_and_back(names, rounds)

        def is_settled(times_us: list[float]) -> bool:
            return len(names) == len(times_us) == 2 and times_us[0] > self.CLEAR_LEAD * times_us[1]

        with ExitStack() as graphs:
            replays = {name: graphs.enter_context(_replayable(rig, name, count)) for name in names}
            # The untimed replay keeps the device busy while the host queues the others.
            jobs = [Job(partial(_repeat, replays[name], timed), replays[name]) for name in turns]
            times_us = times_at_limit_us(rig, rig.runtime.meter, jobs, is_settled)
        if not times_us:
            return []
        return _by_name(names, turns[: len(times_us)], times_us, count * timed, warm_up_rounds=0)

    def _by_the_clock(self, rig: Rig, names: Sequence[str], rounds: int) -> TimesUs:
        count = launches_in(self.GRAPH_US, rig.best_us)
        settling, timed = (
            launches_in(part_us, count * rig.best_us) for part_us in (self.SETTLING_US, self.SAMPLE_US)
        )
        turns = _there_and_back(names, rounds)
        with ExitStack() as graphs:
            replays = {name: graphs.enter_context(_replayable(rig, name, count)) for name in names}
            jobs = [
                Job(partial(_repeat, replays[name], timed), partial(_repeat, replays[name], settling))
                for name in turns
            ]
            is_hot = time.monotonic() - self.ended_at < self.LONGEST_REST_S
            heating_us = self.REHEATING_US if is_hot else self.HEATING_US
            _repeat(replays[names[0]], launches_in(heating_us, count * rig.best_us))
            times_us = rig.time_us(jobs)
        return _by_name(names, turns, times_us, count * timed, warm_up_rounds=0)

    def is_batched(self, problem: Problem) -> bool:
        return self.suits(problem, math.inf)

    def is_loss(self, speedup: "Speedup") -> bool:
        """There are too few turns to be sure, so the doubt goes against the challenger."""
        return speedup.estimate < 1


class LoadSurvey(SustainedLoad):
    """One turn each, to choose among many. It is no hurdle, and without a meter it would tell too little."""

    rounds = 1

    def _by_the_clock(self, rig: Rig, names: Sequence[str], rounds: int) -> TimesUs:
        return []

    def is_batched(self, problem: Problem) -> bool:
        return False


class LoadConfirmation(LoadSurvey):
    """Enough turns for an interval, where a challenger gains little in bursts and more under load."""

    stage, rounds = "load_confirm", 20
    CLEAR_LEAD = math.inf


def hurdles() -> list[Hurdle]:
    return [each() for each in Hurdle.__subclasses__()]


def launches_in(sample_us: float, launch_us: float, most: float = math.inf) -> int:
    return int(min(most, math.ceil(sample_us / max(launch_us, 1))))


def paced(rig: Rig, job: Job, launches: int) -> Job:
    """With a pause as long as its launches, where without one they would lower the clock.

    That takes only some 10 ms, and it flatters a kernel that waits for memory.
    """
    if not SustainedLoad.applies_on(rig):
        return job

    def prepare() -> None:
        rig.runtime.stall(min(launches * rig.best_us, _LONGEST_PAUSE_US))
        if job.prepare:
            job.prepare()

    return Job(job.timed, prepare)


def _rested_times_us(rig: Rig, jobs: Sequence[Job], launches: int) -> list[float | None]:
    time.sleep(max(0, SustainedLoad.ended_at + SustainedLoad.RECOVERY_S - time.monotonic()))
    return rig.time_us([paced(rig, job, launches) for job in jobs])


@contextmanager
def _replayable(rig: Rig, name: str, count: int) -> Iterator[Callable[[], None]]:
    """The launches as a graph where they can be captured, which keeps the host's cost out."""
    launches = partial(rig.launch, name, count)
    graph = rig.runtime.capture(launches) if count > 1 else None
    yield launches if graph is None else partial(rig.runtime.replay, graph)
    if graph is not None:
        rig.runtime.destroy_graph(graph)


def _repeat(action: Callable[[], None], count: int) -> None:
    for _ in range(count):
        action()


def _there_and_back(names: Sequence[str], rounds: int) -> list[str]:
    """This order cancels the clock's drift better than chance would."""
    return [name for number in range(rounds) for name in (names[::-1] if number % 2 else names)]


def _shuffled_turns(names: Sequence[str], rounds: int) -> list[str]:
    return [name for _ in range(rounds + 1) for name in random.sample(names, len(names))]


def _by_name(
    names: Sequence[str],
    turns: Sequence[str],
    times_us: Sequence[float | None],
    launches: int,
    warm_up_rounds: int = 1,
) -> TimesUs:
    """None for a name with a refused turn."""
    samples_us: dict[str, list[float]] = {name: [] for name in names}
    for name, time_us in zip(turns, times_us, strict=True):
        if time_us is not None:
            samples_us[name].append(time_us / launches)
    return [
        samples_us[name][warm_up_rounds:] if len(samples_us[name]) == turns.count(name) else None
        for name in names
    ]
