"""Finding and confirming solutions for the token counts between the tuned ones of a weight shape.

A gap between two tuned counts is cut into blocks, and each block gets one candidate. Inside a block, the
counts at which both the pick and the candidate launch the same tiles form a class: the two times barely move
within it, so its ends speak for all of it. A class that does not win is a hole, where the pick stands.
"""

import math
import random
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np

from gemmtune.measure.confirmation import meet_hurdles
from gemmtune.measure.journal import Journal
from gemmtune.measure.proposals import Proposals
from gemmtune.measure.trial import Trial
from gemmtune.problems.problem import Problem
from gemmtune.problems.resizing import with_tokens
from gemmtune.results.records import Candidate, Stage, Status
from gemmtune.results.statistics import paired_speedup

MOST_TOKENS = 32_768  # above this a pick loses little, and asking for it at every count takes long
MIN_GAIN = 0.015

_BLOCKS_PER_OCTAVE = 8
_NARROWEST_BLOCK = 8
_MOST_CLASSES = 12  # of a block, the largest first
_PROPOSED = 32
_KERNELS_EXPANDED = 2
_CONTENDERS = 4
_ROUNDS = 5


class Gap(NamedTuple):
    below: Problem
    above: Problem

    @property
    def blocks(self) -> list[range]:
        """They end at multiples of a power of two, as tiles do."""
        blocks, first, last = [], self.below.n + 1, min(self.above.n - 1, MOST_TOKENS)
        while first <= last:
            width = max(_NARROWEST_BLOCK, (1 << (first - 1).bit_length() - 1) // _BLOCKS_PER_OCTAVE)
            blocks.append(range(first, min(-(-first // width) * width, last) + 1))
            first = blocks[-1].stop
        return blocks

    def problem(self, n: int) -> Problem:
        return with_tokens(self.above, n)


def find_gaps(tuned: Iterable[Problem]) -> list[Gap]:
    """Between neighbouring token counts of problems that differ in nothing else.

    With B transposed, n is a leading dimension: a weight's width, as in its gradient, and no token count.
    """
    shapes = defaultdict(list)
    for problem in sorted(tuned, key=lambda problem: problem.n):
        if problem.trans_b == "N":
            shapes[with_tokens(problem, 1)].append(problem)
    gaps = (Gap(*pair) for problems in shapes.values() for pair in pairwise(problems))
    return [gap for gap in gaps if gap.blocks]


def timed_counts(block: range, top: Journal) -> list[int] | None:
    """The counts that have a journal, from the block's last count's. None if the block is not finished."""
    counts: list[int] | None = top.facts.get(step_of(block))
    return counts


class Block:
    def __init__(self, gap: Gap, counts: range, proposals_for: Callable[[Gap], Proposals]) -> None:
        self._gap, self._counts, self._proposals_for = gap, counts, proposals_for
        self._trials: dict[int, Trial] = {}
        # Kept, because a postponed hurdle starts `cover` again, and each count that it opens takes time.
        self._choice: tuple[str | None, list[list[int]]] | None = None

    def cover(self, top: Trial, trial_of: Callable[[Problem], Trial]) -> None:
        """Leaves a `serves` row for each confirmed run of counts, and a `probe` that had no part in them."""
        gap, block, trials = self._gap, self._counts, self._trials
        top = trials.setdefault(block[-1], top)

        def trial_at(n: int) -> Trial:
            return trials.get(n) or trials.setdefault(n, trial_of(gap.problem(n)))

        name, won = self._choice = self._choice or self._choose(top, trial_at)
        if name and won and _is_sound(name, won, trial_at):
            served = sorted(n for counts in won for n in counts)
            if untimed := [n for n in served if n not in trials]:
                probe = trial_at(random.Random(str(top.journal.problem)).choice(untimed))
                _beside_pick(probe, name, "probe", 2 * _ROUNDS)
                probe.note(name, Status.PROBE, f"{block[0]}-{block[-1]}", step_of(block))
            for first, last in _runs(served):
                top.note(name, Status.SERVES, f"{first}-{last}", step_of(block))
        top.journal.add_facts((), **{step_of(block): sorted(trials)})
        trials.clear()

    def _choose(self, top: Trial, trial_at: Callable[[int], Trial]) -> tuple[str | None, list[list[int]]]:
        """The candidate, and the classes in which it wins."""
        name = _candidate(top, self._proposals_for(self._gap))
        if name is None:
            return None, []
        picks = top.picks([self._gap.problem(n) for n in self._counts])
        classes = _classes(self._counts, picks, top.solution(name))
        return name, [each for each in classes if _wins(name, each, trial_at)]


def step_of(block: range) -> str:
    return f"block from {block[0]}"


def _candidate(top: Trial, proposals: Proposals) -> str | None:
    """The fastest at the block's last count, where each kernel has the most to do. It may be the pick."""
    pick = top.pick()
    proposed = filter(top.runs, proposals.best(top.journal.problem.n, _PROPOSED))
    times_us = top.screen(0, top.working([pick, *proposed]), Stage.TABLES)
    leaders = sorted(times_us, key=times_us.__getitem__)[:_CONTENDERS]
    times_us |= top.screen(0, top.siblings(leaders), Stage.TABLES)
    for name in sorted(times_us, key=times_us.__getitem__)[:_KERNELS_EXPANDED]:
        split_k = top.solution(name).split_k
        variants = [each for each in top.variants(name) if top.solution(each).split_k == split_k]
        times_us |= top.screen(0, variants, Stage.TABLES)
    contenders = sorted(times_us, key=times_us.__getitem__)[:_CONTENDERS]
    samples_us = top.compare(Stage.TABLES, "contenders", contenders, 3)
    return min(samples_us, key=lambda name: float(np.median(samples_us[name])), default=None)


def _classes(block: range, picks: Sequence[Candidate | None], candidate: Candidate) -> list[list[int]]:
    def tiles(solution: Candidate, n: int) -> int:
        return math.ceil(n / (solution.tile_n or math.inf))

    classes = defaultdict(list)
    for n, pick in zip(block, picks, strict=True):
        if pick and pick.name != candidate.name:
            classes[pick.name, tiles(pick, n), tiles(candidate, n)].append(n)
    return sorted(classes.values(), key=len, reverse=True)[:_MOST_CLASSES]


def _wins(name: str, counts: Sequence[int], trial_at: Callable[[int], Trial]) -> bool:
    pairs = []
    for end, n in (("first", counts[0]), ("last", counts[-1])):
        pair = _beside_pick(trial_at(n), name, end, _ROUNDS)
        if not pair or paired_speedup(*pair).estimate < 1 + MIN_GAIN / 2:
            return False
        pairs.append(pair)
    return paired_speedup(*np.concatenate(pairs, axis=1)).is_win(MIN_GAIN)


def _beside_pick(trial: Trial, name: str, step: str, rounds: int) -> tuple[list[float], list[float]] | None:
    pick = trial.pick()
    if pick is None or not trial.runs(name):
        return None
    samples_us = trial.compare(Stage.TABLES, f"{name}: {step}", [pick, name], rounds)
    return (samples_us[pick], samples_us[name]) if len(samples_us) == 2 else None


def _is_sound(name: str, classes: Sequence[Sequence[int]], trial_at: Callable[[int], Trial]) -> bool:
    """Each class is checked: a kernel can be right with a few tiles and wrong with more.

    Its first count is seldom round, so the last tile is partly outside the output.
    """
    is_right = all(trial_at(counts[0]).is_right(Stage.TABLES, name) for counts in reversed(classes))
    return is_right and name in meet_hurdles(trial_at(classes[0][0]), Stage.TABLES, [name])[0]


def _runs(counts: Sequence[int]) -> Iterator[tuple[int, int]]:
    for _, members in groupby(enumerate(counts), lambda pair: pair[1] - pair[0]):
        run = [n for _, n in members]
        yield run[0], run[-1]
