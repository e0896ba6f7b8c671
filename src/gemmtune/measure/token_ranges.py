"""The token counts between the tuned ones of a weight shape, cut into blocks that are timed one by one."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

from gemmtune.measure.journal import Journal
from gemmtune.problems.problem import Problem
from gemmtune.problems.resizing import with_tokens

MOST_TOKENS = 32_768  # above this a pick loses little, and asking for it at every count takes long

_BLOCKS_PER_OCTAVE = 8
_LEAST_WIDTH = 8


class Gap(NamedTuple):
    below: Problem
    above: Problem

    @property
    def blocks(self) -> list[range]:
        """They end at multiples of a power of two, as tiles do."""
        blocks, first, last = [], self.below.n + 1, min(self.above.n - 1, MOST_TOKENS)
        while first <= last:
            width = width_at(first, _BLOCKS_PER_OCTAVE)
            blocks.append(range(first, min(-(-first // width) * width, last) + 1))
            first = blocks[-1].stop
        return blocks

    def problem(self, n: int) -> Problem:
        return with_tokens(self.above, n)


def width_at(n: int, per_octave: int) -> int:
    """Of the equal pieces that the octave holding n is cut into."""
    return max(_LEAST_WIDTH, (1 << (n - 1).bit_length() - 1) // per_octave)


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


def step_of(block: range) -> str:
    return f"block from {block[0]}"
