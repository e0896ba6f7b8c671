"""What the report needs from the samples themselves, gathered in one pass over the timings."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gemmtune.outcome import Outcome, Verdict
from gemmtune.problems.problem import Problem
from gemmtune.records import Stage, Status

FAILURES = (Status.WRONG, Status.CRASHED, Status.HUNG, Status.SKIPPED, Status.REFUSED)  # gravest first
TOP_K = np.array([1, 2, 3, 4, 5, 6, 7, 8, 12, 16, 24, 32, 48, 64, 100, 128, 256, 512, 1024, 2048, 4096])


@dataclass
class Fault:
    """One solution failing in one way, or one reason for skipping problems."""

    status: Status
    solution: str
    example: Problem
    detail: str
    problems: int = 0
    as_pick: int = 0


@dataclass
class Evidence:
    rows_by_status: Counter[str] = field(default_factory=Counter)
    disturbances: Counter[str] = field(default_factory=Counter)  # samples, by what went on around them
    faults: dict[tuple[str, str], Fault] = field(default_factory=dict)
    deepest_rank: int = 0
    top_k_speedups: dict[Problem, NDArray[np.float64]] = field(default_factory=dict)  # wins only, at TOP_K


def gather_evidence(timings: Iterable[tuple[Problem, pd.DataFrame]], outcomes: Sequence[Outcome]) -> Evidence:
    evidence = Evidence()
    wins = {outcome.problem: outcome for outcome in outcomes if outcome.verdict == Verdict.WIN}
    for problem, rows in timings:
        statuses, details = rows["status"].array, rows["detail"].array
        timed = np.asarray(statuses == Status.OK.value)
        others = Counter(statuses[~timed])
        evidence.rows_by_status.update(others, ok=int(timed.sum()))
        evidence.disturbances.update(filter(None, details[timed & ~details.isna()]))
        if not others.keys().isdisjoint(FAILURES):
            _add_faults(evidence.faults, problem, rows, np.asarray(statuses.isin(FAILURES)))
        ranks = np.nan_to_num(rows["rank"].to_numpy(float))
        evidence.deepest_rank = max(evidence.deepest_rank, int(ranks.max()))
        if problem in wins:
            evidence.top_k_speedups[problem] = _top_k_speedups(wins[problem], rows, ranks, timed)
    return evidence


def _add_faults(
    faults: dict[tuple[str, str], Fault], problem: Problem, rows: pd.DataFrame, failed: NDArray[np.bool_]
) -> None:
    seen = set()
    columns = (rows[name].array[failed] for name in ("status", "solution", "detail", "is_pick"))
    for status, solution, detail, is_pick in zip(*columns, strict=True):
        solution, detail = (text if isinstance(text, str) else "" for text in (solution, detail))
        key = (status, solution or detail)
        if key not in seen:
            seen.add(key)
            fault = faults.setdefault(key, Fault(Status(status), solution, problem, detail))
            fault.problems += 1
            fault.as_pick += bool(is_pick)


def _top_k_speedups(
    win: Outcome, rows: pd.DataFrame, ranks: NDArray[np.float64], timed: NDArray[np.bool_]
) -> NDArray[np.float64]:
    """The speed-up of the best of the library's first k solutions.

    The best of many noisy samples is partly luck, so none may exceed the winner's confirmed speed-up.
    """
    assert win.speedup is not None
    speedups = np.ones(max(int(ranks.max()), win.winner_rank or 1) + 1)  # by rank
    times_us, is_pick = rows["time_us"].to_numpy(), rows["is_pick"].to_numpy(bool)
    for stage in (Stage.SEARCH, Stage.PLAYOFF):  # the more careful stage overrides the other
        in_stage = timed & np.asarray(rows["stage"].array == stage.value)
        if (in_stage & is_pick).any():
            ranked = in_stage & (ranks > 1)
            places, medians_us = _medians_by(ranks[ranked].astype(int), times_us[ranked])
            speedups[places] = np.median(times_us[in_stage & is_pick]) / medians_us
    if not timed.all():
        speedups[ranks[np.asarray(rows["status"].array.isin(FAILURES))].astype(int)] = 1
    if win.winner_rank:
        speedups[win.winner_rank] = win.speedup
    best = np.minimum(np.maximum.accumulate(speedups), win.speedup)
    return np.asarray(best[np.minimum(TOP_K, len(best) - 1)])


def _medians_by(
    keys: NDArray[np.int64], values: NDArray[np.float64]
) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """A tenth of the cost of a pandas group-by, which would run twice for every problem."""
    ordered = values[np.lexsort((values, keys))]
    distinct, counts = np.unique(keys, return_counts=True)
    starts = np.cumsum(counts) - counts
    return distinct, (ordered[starts + (counts - 1) // 2] + ordered[starts + counts // 2]) / 2
