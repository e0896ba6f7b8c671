"""Samples of many problems in any order, held as plain numbers so that tens of millions fit."""

from collections.abc import Iterable, Iterator
from itertools import islice, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gemmtune.problems.problem import Problem
from gemmtune.records import Solution

NO_REPEAT = -1
SAMPLE = np.dtype(
    [("problem", "i4"), ("solution", "i4"), ("time_us", "f8"), ("repeat", "i4"), ("is_pick", "?")]
)
_CHUNK_SAMPLES = 100_000


class Sample(NamedTuple):
    problem: Problem
    solution: Solution
    time_us: float | None  # None if it failed
    repeat: int = NO_REPEAT
    is_pick: bool = False


class Samples:
    def __init__(self) -> None:
        self.problems: dict[Problem, int] = {}
        self.solutions: list[Solution] = []
        self._solution_numbers: dict[str, int] = {}
        self._chunks: list[NDArray[Any]] = []

    def number_problem(self, problem: Problem) -> int:
        return self.problems.setdefault(problem, len(self.problems))

    def number_solution(self, solution: Solution) -> int:
        number = self._solution_numbers.setdefault(solution.name, len(self.solutions))
        if number == len(self.solutions):
            self.solutions.append(solution)
        return number

    def add_chunk(self, chunk: NDArray[Any]) -> None:
        self._chunks.append(chunk)

    def add(self, samples: Iterable[Sample]) -> None:
        numbered = (
            (self.number_problem(problem), self.number_solution(solution), time_us or np.nan, repeat, is_pick)
            for problem, solution, time_us, repeat, is_pick in samples
        )
        while chunk := list(islice(numbered, _CHUNK_SAMPLES)):
            self.add_chunk(np.array(chunk, SAMPLE))

    @property
    def has_picks(self) -> bool:
        return any(chunk["is_pick"].any() for chunk in self._chunks)

    def by_problem(self) -> Iterator[tuple[Problem, NDArray[Any]]]:
        everything = np.concatenate(self._chunks)
        self._chunks = [everything]
        order = np.argsort(everything["problem"], kind="stable")
        ends = np.cumsum(np.bincount(everything["problem"], minlength=len(self.problems)))
        for problem, (start, stop) in zip(self.problems, pairwise([0, *ends]), strict=True):
            yield problem, everything[order[start:stop]]
