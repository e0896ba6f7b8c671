"""What the confirmed token ranges gained, at the counts in them that were timed."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from gemmtune.problems.problem import Problem
from gemmtune.problems.resizing import with_tokens
from gemmtune.results.records import Stage
from gemmtune.results.verified import TokenRange


class RangeGain(NamedTuple):
    span: TokenRange
    speedups: dict[int, float]  # by token count


def range_gains(
    ranges: Sequence[TokenRange], timings: Iterable[tuple[Problem, pd.DataFrame]]
) -> dict[Problem, list[RangeGain]]:
    """By weight shape: the problem with one token."""
    shapes = defaultdict(list)
    for each in ranges:
        shapes[with_tokens(each.problem, 1)].append(RangeGain(each, {}))
    for problem, rows in timings if ranges else ():
        for span, speedups in shapes.get(with_tokens(problem, 1), ()):
            if span.n_low <= problem.n <= span.n_high and (speedup := _speedup(rows, span.solution)):
                speedups[problem.n] = speedup
    return dict(shapes)


def _speedup(rows: pd.DataFrame, solution: str) -> float | None:
    times_us, stages = rows["time_us"].to_numpy(), rows["stage"].to_numpy()
    is_pick, is_own = rows["is_pick"].to_numpy(bool), rows["solution"].to_numpy() == solution
    for stage in (Stage.TABLES, Stage.CONFIRM):  # a recording's ranges have only the second
        timed = (stages == stage.value) & np.isfinite(times_us)
        pick_us, own_us = times_us[timed & is_pick], times_us[timed & is_own]
        if len(pick_us) and len(own_us):
            return float(np.median(pick_us) / np.median(own_us))
    return None
