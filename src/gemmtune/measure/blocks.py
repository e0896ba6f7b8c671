"""Finding and confirming solutions for one block of untuned token counts.

The counts at which the pick launches the same tiles form a class, and each class gets its own candidate.
While the candidate's tiles stay the same too, the two times move one way, so the ends speak for all between.
What does not win is a hole, where the pick stands.
"""

import math
import random
from collections import defaultdict
from collections.abc import Callable, Container, Hashable, Iterable, Iterator, Sequence
from functools import partial
from itertools import compress, groupby
from typing import NamedTuple

import numpy as np

from gemmtune.measure.confirmation import meet_hurdles
from gemmtune.measure.proposals import Proposals
from gemmtune.measure.token_ranges import Gap, step_of, width_at
from gemmtune.measure.trial import Trial, postponed_together
from gemmtune.problems.problem import Problem
from gemmtune.results.records import Candidate, Stage, Status
from gemmtune.results.statistics import paired_speedup

MIN_GAIN = 0.01

_MOST_CLASSES = 12  # of a block, the largest first
_CLASSES_PER_OCTAVE = 16  # at least: in a wider class, a smaller tile suits the first count
_FEWEST_TO_HALVE, _GAIN_TO_HALVE = 16, 0.03
_PROPOSED = 24
_KERNELS_EXPANDED = 2
_CONTENDERS = 4
_CHOOSING_ROUNDS, _ROUNDS = 3, 5
_NEWCOMERS_LEAD = 1.01  # each further solution has to meet the hurdles
_FALL_TO_VET = 1.03  # of a gain along its class; the gate tolerates a loss of as much

Counts = list[int]


class Win(NamedTuple):
    """A candidate's counts in one class, and those of them at which it has to meet the hurdles."""

    counts: Counts
    vetted_at: Counts


class Block:
    def __init__(self, gap: Gap, counts: range, proposals_for: Callable[[Gap], Proposals]) -> None:
        self._gap, self._counts, self._proposals_for = gap, counts, proposals_for
        self._trials: dict[int, Trial] = {}
        # Kept, because a postponed hurdle starts `cover` again, and each count that it opens takes time.
        self._won: dict[str, list[Win]] | None = None

    def cover(self, top: Trial, trial_of: Callable[[Problem], Trial]) -> None:
        """Leaves a `serves` row for each confirmed run of counts, and a `probe` that had no part in them."""
        gap, block, trials = self._gap, self._counts, self._trials
        top = trials.setdefault(block[-1], top)

        def trial_at(n: int) -> Trial:
            return trials.get(n) or trials.setdefault(n, trial_of(gap.problem(n)))

        if self._won is None:
            self._won = self._choose(top, trial_at)
        won = self._won
        served = dict(sorted((n, name) for name, counts in _sound_classes(won, trial_at) for n in counts))

        def note(trial: Trial, name: str, status: Status, first: int, last: int) -> None:
            solution = trial_at(won[name][0].counts[0]).solution(name)
            trial.journal.add_status(Stage.TABLES, solution, status, f"{first}-{last}", step_of(block))

        if untimed := [n for n in served if n not in trials]:
            n = random.Random(str(top.journal.problem)).choice(untimed)
            _beside_pick(trial_at(n), served[n], "probe", 2 * _ROUNDS)
            note(trial_at(n), served[n], Status.PROBE, block[0], block[-1])
        for name, first, last in _runs(served):
            note(top, name, Status.SERVES, first, last)
        top.journal.add_facts((), **{step_of(block): sorted(trials)})
        trials.clear()

    def _choose(self, top: Trial, trial_at: Callable[[int], Trial]) -> dict[str, list[Win]]:
        """Each winning candidate, with its wins by class."""
        picks = top.picks([self._gap.problem(n) for n in self._counts])
        classes = _classes({n: pick for n, pick in zip(self._counts, picks, strict=True) if pick})
        # At a round count the library often takes a worse kernel than at the next, so picks are leads too.
        leads = dict.fromkeys(pick.name for pick in picks if pick)
        expanded: set[str] = set()
        won: dict[str, list[Win]] = {}

        def serve(counts: Counts) -> None:
            trial = trial_at(counts[-1])
            proposed = self._proposals_for(self._gap).best(counts[-1], _PROPOSED)
            times_us = _contenders(trial, [*leads, *proposed], expanded, won)
            leads.update(dict.fromkeys(times_us))
            if name := _candidate(times_us, trial.pick(), won):
                for part in _grouped((n, _tiles(trial.solution(name), n)) for n in counts):
                    if win := _win(name, part, trial_at):
                        won.setdefault(name, []).append(win)

        for counts in classes:
            serve(counts)
            # Some picks slow down as their last tile empties, and a smaller tile may fit there.
            left = sorted(set(counts).difference(*(win.counts for wins in won.values() for win in wins)))
            if len(left) >= _FEWEST_TO_HALVE:
                serve(left[: len(counts) // 2])
        return won


def _tiles(solution: Candidate, n: int) -> int:
    return math.ceil(n / (solution.tile_n or math.inf))


def _classes(picks: dict[int, Candidate]) -> list[Counts]:
    return _grouped(
        (n, (pick.name, _tiles(pick, n), math.ceil(n / width_at(n, _CLASSES_PER_OCTAVE))))
        for n, pick in picks.items()
    )


def _grouped(keys: Iterable[tuple[int, Hashable]]) -> list[Counts]:
    groups = defaultdict(list)
    for n, key in keys:
        groups[key].append(n)
    return sorted(groups.values(), key=len, reverse=True)[:_MOST_CLASSES]


def _contenders(
    trial: Trial, leads: Sequence[str], expanded: set[str], winners: Container[str]
) -> dict[str, float]:
    """Median times of the pick and the fastest few. A kernel's other settings are tried once in a block."""
    pick = trial.pick()
    times_us = trial.screen(0, trial.working([pick, *trial.running(leads)]), Stage.TABLES)

    def fastest(count: int) -> list[str]:
        return sorted(times_us, key=times_us.__getitem__)[:count]

    if unexpanded := [name for name in fastest(_CONTENDERS) if name not in expanded]:
        times_us |= trial.screen(0, trial.siblings(unexpanded), Stage.TABLES)
    for name in fastest(_KERNELS_EXPANDED):
        if name not in expanded:
            variants = trial.variants_split_like(name, name)
            times_us |= trial.screen(0, variants, Stage.TABLES)
            expanded.update([name, *variants])
    field = [pick, *fastest(_CONTENDERS), *(name for name in fastest(2 * _CONTENDERS) if name in winners)]
    samples_us = trial.compare(Stage.TABLES, "contenders", trial.working(field), _CHOOSING_ROUNDS)
    return {name: float(np.median(each)) for name, each in samples_us.items()}


def _candidate(times_us: dict[str, float], pick: str | None, winners: Container[str]) -> str | None:
    limit_us = times_us.get(pick or "", 0) / (1 + MIN_GAIN)
    faster = [name for name in times_us if times_us[name] < limit_us]
    return min(
        faster, key=lambda name: times_us[name] * (1 if name in winners else _NEWCOMERS_LEAD), default=None
    )


def _win(name: str, counts: Counts, trial_at: Callable[[int], Trial]) -> Win | None:
    """On all, the upper half or quarter, or none: a candidate too can slow down as its last tile empties."""
    last = _beside_pick(trial_at(counts[-1]), name, "last", _ROUNDS)
    if not last or (at_last := paired_speedup(*last).estimate) < 1 + MIN_GAIN / 2:
        return None
    for quarters in (0, 2, 3) if at_last > 1 + _GAIN_TO_HALVE else (0,):
        upper = counts[quarters * len(counts) // 4 :]
        first = _beside_pick(trial_at(upper[0]), name, "first", _ROUNDS)
        if not first or (at_first := paired_speedup(*first).estimate) < 1 + MIN_GAIN / 2:
            continue
        if paired_speedup(*np.concatenate([last, first], axis=1)).is_win(MIN_GAIN):
            return Win(upper, [upper[0], upper[-1]] if at_first > _FALL_TO_VET * at_last else upper[:1])
    return None


def _beside_pick(trial: Trial, name: str, step: str, rounds: int) -> tuple[list[float], list[float]] | None:
    pick = trial.pick()
    if pick is None or not trial.runs(name):
        return None
    samples_us = trial.compare(Stage.TABLES, f"{name}: {step}", [pick, name], rounds)
    return (samples_us[pick], samples_us[name]) if len(samples_us) == 2 else None


def _sound_classes(won: dict[str, list[Win]], trial_at: Callable[[int], Trial]) -> list[tuple[str, Counts]]:
    """Each class is checked: a kernel can be right with a few tiles and wrong with more.

    Its first count is seldom round, so the last tile is partly outside the output. Each class has its own
    pick, so each meets the hurdles too.
    """

    def clears(name: str, win: Win) -> bool:
        tests = (partial(meet_hurdles, trial_at(n), Stage.TABLES, [name]) for n in win.vetted_at)
        return all(name in gains for gains, _ in postponed_together(tests))

    right = [
        (name, win)
        for name, wins in won.items()
        if all(trial_at(win.counts[0]).is_right(Stage.TABLES, name) for win in wins)
        for win in wins
    ]
    cleared = postponed_together(partial(clears, name, win) for name, win in right)
    return [(name, win.counts) for name, win in compress(right, cleared)]


def _runs(served: dict[int, str]) -> Iterator[tuple[str, int, int]]:
    for (name, _), members in groupby(enumerate(served), lambda pair: (served[pair[1]], pair[1] - pair[0])):
        run = [n for _, n in members]
        yield name, run[0], run[-1]
