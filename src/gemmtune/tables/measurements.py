"""The timings of one family of problems, as matrices of problems by solutions."""

import math
from collections import defaultdict
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gemmtune.problems.problem import Problem
from gemmtune.results.outcome import Outcome
from gemmtune.results.records import FAULTS, Candidate, Stage, Status
from gemmtune.results.statistics import medians_by
from gemmtune.results.timings import read_timings

Matrix = NDArray[np.float32]
Indices = NDArray[np.intp]

MAX_SOLUTIONS = 4096  # columns of a family's matrices; those that came nearest to winning are kept

_FRESHEST_LAST = (Stage.SEARCH, Stage.PLAYOFF, Stage.CONFIRM, Stage.TABLES)
_BY_PROBLEM = ("calls", "baseline", "baseline_us", "best_gain", "was_requested")
_BY_PAIR = ("gain", "fresh_gain", "is_careful", "workspace_bytes")
_BROKEN = FAULTS - {Status.REFUSED}


class Timed(NamedTuple):
    """One problem's samples. Gains are ln(the baseline's time / the solution's)."""

    problem: Problem
    solutions: Indices  # in the catalogue
    gain: Matrix  # from every sample
    fresh_gain: Matrix  # from the latest stage that timed the solution, against the baseline in that stage
    is_careful: NDArray[np.bool_]  # whether that stage came after the search
    workspace_bytes: Matrix
    baseline: int
    baseline_us: float
    best_gain: float  # the fresh gain of the solution that the search found fastest, or 0
    was_requested: bool  # whether the tables stage got to it


class Labels:
    """A column of few distinct words. Each pandas call costs more than a token count's arithmetic."""

    def __init__(self, column: "pd.Series[str]") -> None:
        self._codes, found = pd.factorize(column)
        self.found: list[str] = found.tolist()

    def among(self, wanted: Container[str]) -> NDArray[np.bool_]:
        return np.array([*(word in wanted for word in self.found), False])[self._codes]


class Catalogue:
    """Every solution that has a row, and what its rows say of it."""

    def __init__(self) -> None:
        self.solutions: list[Candidate] = []
        self.number_of: dict[str, int] = {}
        self.broken: set[str] = set()  # wrong, crashed or hung, on any problem
        self.checked: set[str] = set()

    def add(self, rows: pd.DataFrame, statuses: Labels) -> Indices:
        """The number of each row's solution."""
        codes, found = pd.factorize(rows["solution"])
        names = found.tolist()
        if new := [code for code, name in enumerate(names) if name not in self.number_of]:
            known = rows[list(Candidate._fields[1:])].groupby(codes).first().iloc[new]
            for code, cells in zip(new, known.to_numpy(float), strict=True):
                self.number_of[names[code]] = len(self.solutions)
                self.solutions.append(
                    Candidate(names[code], *(None if math.isnan(cell) else int(cell) for cell in cells))
                )
        self.broken.update(names[code] for code in codes[statuses.among(_BROKEN)])
        self.checked.update(names[code] for code in codes[statuses.among([Status.CHECKED])])
        return np.array([self.number_of[name] for name in names], np.intp)[codes]


@dataclass(frozen=True)
class Measurements:
    """Rows are problems and columns are solutions. NaN marks a pair without a sample."""

    problems: list[Problem]
    calls: NDArray[np.float64]  # 0 for a problem that only the tables stage timed
    solutions: list[Candidate]
    gain: Matrix
    fresh_gain: Matrix
    is_careful: NDArray[np.bool_]
    baseline: Indices  # the column of the pick, or of its stand-in; -1 if that was left out
    baseline_us: NDArray[np.float64]
    best_gain: NDArray[np.float64]
    was_requested: NDArray[np.bool_]
    workspace_bytes: Matrix
    broken: frozenset[str]
    checked: frozenset[str]

    def rows(self, rows: Indices) -> "Measurements":
        taken = {name: getattr(self, name)[rows] for name in (*_BY_PROBLEM, *_BY_PAIR)}
        return replace(self, problems=[self.problems[row] for row in rows], **taken)

    def columns(self, columns: Sequence[int] | Indices) -> "Measurements":
        columns = np.asarray(columns, np.intp)
        place = np.full(len(self.solutions) + 1, -1)
        place[columns] = np.arange(len(columns))
        taken = {name: getattr(self, name)[:, columns] for name in _BY_PAIR}
        solutions = [self.solutions[column] for column in columns]
        return replace(self, solutions=solutions, baseline=place[self.baseline], **taken)

    def only(self, is_wanted: Callable[[str], bool]) -> "Measurements":
        """With the solutions whose names are wanted."""
        return self.columns([column for column, name in enumerate(self.names) if is_wanted(name)])

    @cached_property
    def tuned(self) -> "Measurements":
        return self if self.calls.all() else self.rows(np.flatnonzero(self.calls))

    @cached_property
    def names(self) -> list[str]:
        return [solution.name for solution in self.solutions]

    @cached_property
    def column_of(self) -> dict[str, int]:
        return {name: column for column, name in enumerate(self.names)}

    @cached_property
    def row_of(self) -> dict[Problem, int]:
        return {problem: row for row, problem in enumerate(self.problems)}

    @cached_property
    def sizes(self) -> NDArray[np.int64]:
        """M, N, batch and K of each problem."""
        return np.array([problem.size for problem in self.problems], np.int64).reshape(-1, 4)

    @property
    def size_count(self) -> int:
        return len({problem.size for problem in self.problems})


def read_measurements(
    path: Path, outcomes: Sequence[Outcome], family_of: Callable[[Problem], str]
) -> dict[str, Measurements]:
    """By family. Solutions that were wrong, crashed or hung anywhere are left out everywhere."""
    outcome_of = {outcome.problem: outcome for outcome in outcomes}
    catalogues: defaultdict[str, Catalogue] = defaultdict(Catalogue)
    timed: defaultdict[str, list[Timed]] = defaultdict(list)
    for problem, rows in read_timings(path):
        family, outcome = family_of(problem), outcome_of.get(problem)
        is_kept = np.asarray(rows["status"].array != Status.SKIPPED) & ~rows["solution"].array.isna()
        if not is_kept.any():
            continue
        rows, catalogue = rows if is_kept.all() else rows[is_kept], catalogues[family]
        statuses = Labels(rows["status"])
        numbers = catalogue.add(rows, statuses)
        baseline = next(iter(numbers[rows["is_pick"].to_numpy(bool)]), -1)
        if outcome and outcome.pick:
            baseline = catalogue.number_of.get(outcome.pick.name, -1)
        if summary := _summarise(problem, rows, statuses, numbers, int(baseline)):
            timed[family].append(summary)
    broken = frozenset().union(*(catalogue.broken for catalogue in catalogues.values()))
    return {
        family: _assemble(timed.pop(family, []), catalogue, broken, outcome_of)
        for family, catalogue in catalogues.items()
    }


def _summarise(
    problem: Problem, rows: pd.DataFrame, statuses: Labels, numbers: Indices, baseline: int
) -> Timed | None:
    """None if the baseline has no sample."""
    times_us, stages = rows["time_us"].to_numpy(), Labels(rows["stage"])
    is_ok = statuses.among([Status.OK]) & (times_us > 0) & ~np.isin(numbers, numbers[statuses.among(FAULTS)])
    solutions, columns = np.unique(numbers[is_ok], return_inverse=True)
    if baseline not in solutions:
        return None
    base = int(np.searchsorted(solutions, baseline))
    log_us = np.log(times_us[is_ok])
    total, weight = np.zeros((2, len(solutions)))
    fresh, careful = np.full(len(solutions), np.nan), np.zeros(len(solutions), bool)
    fastest, baseline_us = None, math.nan
    for stage in (each for each in _FRESHEST_LAST if each in stages.found):
        here = stages.among([stage])[is_ok]
        medians, counts = medians_by(columns[here], log_us[here], len(solutions))
        if not counts[base]:
            continue
        # Stages have different timers, so each is measured against its own samples of the baseline.
        gains, has_samples = medians[base] - medians, counts > 0
        total += np.where(has_samples, gains * counts, 0)
        weight += counts
        fresh[has_samples], careful[has_samples] = gains[has_samples], stage != Stage.SEARCH
        baseline_us = math.exp(medians[base])
        if fastest is None or stage == Stage.PLAYOFF:
            fastest = int(np.nanargmax(gains))
    for regime in set(stages.found) - set(Stage):  # a loss in any of them stands
        here = stages.among([regime])[is_ok]
        medians, _ = medians_by(columns[here], log_us[here], len(solutions))
        gains = medians[base] - medians
        fresh = np.where(gains < 0, np.minimum(fresh, gains), fresh)
    workspace = np.full(len(solutions), np.nan, np.float32)
    np.fmax.at(workspace, columns, rows["workspace_bytes"].to_numpy(np.float32)[is_ok])
    gain = np.divide(total, weight, out=np.full_like(total, np.nan), where=weight > 0)
    best_gain = max(float(fresh[fastest]), 0)
    return Timed(
        problem,
        solutions,
        gain.astype(np.float32),
        fresh.astype(np.float32),
        careful,
        workspace,
        baseline,
        baseline_us,
        best_gain,
        Stage.TABLES in stages.found,
    )


def _assemble(
    timed: list[Timed], catalogue: Catalogue, broken: frozenset[str], outcome_of: dict[Problem, Outcome]
) -> Measurements:
    nearest = np.full(len(catalogue.solutions), np.inf)
    for each in timed:
        np.fmin.at(nearest, each.solutions, np.nanmax(each.gain) - each.gain)
    sound = [n for n in nearest.argsort(kind="stable") if catalogue.solutions[n].name not in broken]
    kept = sorted(sound[:MAX_SOLUTIONS], key=lambda number: catalogue.solutions[number].name)
    column = np.full(len(nearest), -1)
    column[kept] = np.arange(len(kept))

    def matrix(field: str, empty: np.generic) -> NDArray[Any]:
        cells = np.full((len(timed), len(kept) + 1), empty)  # the last column takes what is left out
        for row, each in enumerate(timed):
            cells[row, column[each.solutions]] = getattr(each, field)
        return cells[:, :-1]

    outcomes = [outcome_of.get(each.problem) for each in timed]
    return Measurements(
        problems=[each.problem for each in timed],
        calls=np.array([max(outcome.calls, 1) if outcome else 0 for outcome in outcomes], float),
        solutions=[catalogue.solutions[number] for number in kept],
        gain=matrix("gain", np.float32("nan")),
        fresh_gain=matrix("fresh_gain", np.float32("nan")),
        is_careful=matrix("is_careful", np.False_),
        baseline=column[[each.baseline for each in timed]],
        baseline_us=np.array([each.baseline_us for each in timed]),
        best_gain=np.array([each.best_gain for each in timed]),
        was_requested=np.array([each.was_requested for each in timed], bool),
        workspace_bytes=matrix("workspace_bytes", np.float32("nan")),
        broken=broken,
        checked=frozenset(catalogue.checked),
    )
