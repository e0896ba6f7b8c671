"""Exact rows for our own logic: each measured size keeps its winner, or its pick in a tie."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from gemmtune.outcome import Outcome
from gemmtune.records import Solution
from gemmtune.tables.measurements import Measurements
from gemmtune.tables.needs import assumed_workspace


class ExactRow(NamedTuple):
    outcomes: Sequence[Outcome]  # the problems that its key reaches
    solution: Solution  # with the workspace that it needs for them
    gflops: float


def exact_rows(
    outcomes: Iterable[Outcome], data: Measurements, kernels: Collection[str] | None
) -> list[ExactRow]:
    """One row a size, for the problems of one family. `kernels` limits the solutions that rows may name."""
    by_size = defaultdict(list)
    for outcome in outcomes:
        by_size[outcome.problem[:4]].append(outcome)
    rows = []
    for _, sharing in sorted(by_size.items()):
        if solution := _solution_for(sharing, data, kernels):
            first = sharing[0]
            gflops = first.problem.flops / first.winner_us / 1e3 if first.winner_us else 0.0
            rows.append(ExactRow(sharing, _with_workspace(solution, sharing, data), round(gflops, 1)))
    return rows


def _solution_for(
    sharing: Sequence[Outcome], data: Measurements, kernels: Collection[str] | None
) -> Solution | None:
    """The winner, where that is agreed. Else the fastest that ran on all the problems, or none."""
    winners = {outcome.winner.name: outcome.winner for outcome in sharing if outcome.winner}
    wanted = [name for name in winners if name not in data.broken and (kernels is None or name in kernels)]
    if len(winners) == len(wanted) == 1 and all(outcome.winner for outcome in sharing):
        return winners[wanted[0]]
    rows = [data.row_of[outcome.problem] for outcome in sharing if outcome.problem in data.row_of]
    if len(rows) < len(sharing) or not data.solutions:
        return None
    is_allowed = [kernels is None or name in kernels for name in data.names]
    time_us = (data.calls * data.baseline_us)[rows] @ np.exp(-data.gain[rows])
    time_us = np.where(np.isfinite(time_us) & is_allowed, time_us, np.inf)
    best = int(time_us.argmin())
    # Problems that share a row need one valid answer. A lone one is better left to the library than slowed.
    limit_us = np.inf if len(sharing) > 1 else np.nextafter(data.calls[rows] @ data.baseline_us[rows], np.inf)
    return data.solutions[best] if time_us[best] < limit_us else None


def _with_workspace(solution: Solution, sharing: Sequence[Outcome], data: Measurements) -> Solution:
    need = assumed_workspace(solution).for_problem(sharing[0].problem)
    if (own := sharing[0].winner) and own.name == solution.name and own.workspace_bytes is not None:
        need = own.workspace_bytes
    elif sharing[0].problem in data.row_of and solution.name in data.column_of:
        recorded = data.workspace_bytes[data.row_of[sharing[0].problem], data.column_of[solution.name]]
        need = need if np.isnan(recorded) else int(recorded)
    # It ran on each of them, so it needs no more than the least that they offer.
    return solution._replace(
        workspace_bytes=min(need, *(outcome.problem.workspace or 0 for outcome in sharing))
    )
