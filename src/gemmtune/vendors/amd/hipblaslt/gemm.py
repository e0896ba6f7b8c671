"""One problem posed to hipBLASLt: its pick, its candidates and their launches."""

import ctypes
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import cached_property
from typing import Any, Protocol

from rocm.bindings import hipblaslt

from gemmtune.measure.protocol import Extras, Launch, RefusedError
from gemmtune.problems.problem import Problem
from gemmtune.results.records import Candidate
from gemmtune.vendors.amd.hipblaslt.algo import Algo, Result
from gemmtune.vendors.amd.hipblaslt.descriptors import HipDescriptors
from gemmtune.vendors.amd.hipblaslt.extension import Extension
from gemmtune.vendors.amd.hipblaslt.names import (
    closest_names,
    named_solution,
    spells_launch_settings,
    twin_name,
)
from gemmtune.vendors.amd.hipblaslt.runtime import HipRuntime
from gemmtune.vendors.amd.hipblaslt.tables import RANKING_DEPTH

_LISTING_COUNT = 65536


class OpenLibrary(Protocol):
    handle: Any
    hip: HipRuntime
    extension: Extension

    def pose(self, problem: Problem, extras: Extras) -> "HipblasLtGemm": ...
    def name(self, algo: Algo) -> str: ...
    def ranked_count(self, problem: Problem) -> int: ...


class HipblasLtGemm:
    def __init__(
        self, library: OpenLibrary, problem: Problem, descriptors: HipDescriptors, extras: Extras
    ) -> None:
        self._library = library
        self._problem = problem
        self._descriptors = descriptors
        self._extras = extras
        self._limit_bytes = problem.workspace or 0

    def pick(self) -> Candidate | None:
        return self._solution(self._library.name(self._pick.algo), self._pick) if self._pick else None

    def ranking(self) -> list[Candidate]:
        """The library's own order, as far as the emulation says that its tables go.

        Past that point it fills up in no order, and does not mark where. Older builds cache their first
        answer whatever its length, so this is asked in a process that has not asked for the pick, and with
        another workspace limit: that is another cache key, and leaves a later pick unspoilt.
        """
        results = self.heuristic(RANKING_DEPTH, self._limit_bytes + 1)
        depth = self._library.ranked_count(self._problem)
        names = {result.algo.index: name for name, result in self._candidates.items()}
        ranked = (names.get(r.algo.index) or self._library.name(r.algo) for r in results[:depth])
        return [solution for name in dict.fromkeys(ranked) if (solution := self.resolve(name))]

    def kernels(self) -> list[Candidate]:
        """Every solution: launch settings are part of the library's records, and cannot be varied."""
        return [self._solution(name, result) for name, result in self._candidates.items()]

    def siblings(self, names: Sequence[str]) -> list[Candidate]:
        return []

    def variants(self, name: str) -> list[Candidate]:
        return []

    def resolve(self, name: str) -> Candidate | None:
        result = self._candidates.get(name)
        return self._solution(name, result) if result else None

    def counterparts(self, name: str) -> list[Candidate]:
        return [
            self._solution(near, self._candidates[near]) for near in closest_names(name, self._candidates)
        ]

    def launcher(self, name: str) -> Launch:
        # A listing loads every table, which would hide a pick that cannot run without them.
        if self._pick and name == self._library.name(self._pick.algo):
            return self._launcher(self._pick)
        if name not in self._candidates:
            raise RefusedError(f"hipBLASLt does not offer {name} for this problem")
        return self._launcher(self._candidates[name])

    def close(self) -> None:
        self._descriptors.close()

    def heuristic(self, count: int, limit_bytes: int) -> list[Result]:
        return self._library.extension.heuristic(self._descriptors, count, limit_bytes)

    def supports(self, solution: Candidate) -> bool:
        """The check that PyTorch makes before it launches a TunableOp row."""
        return bool(self._supported(lambda index: index == solution.solution_index))

    def reads_unset_count(self) -> bool:
        """On a hit in an override file, a faulty build scans as many results as the caller's count held."""
        return len(self._library.extension.heuristic(self._descriptors, 1, self._limit_bytes, preset=1)) > 1

    def _supported(self, wanted: Callable[[int], bool]) -> list[Result]:
        return self._library.extension.supported(self._descriptors, self._limit_bytes, wanted)

    def _launcher(self, result: Result) -> Launch:
        posed, handle, stream = self._descriptors, self._library.handle, self._library.hip.stream
        a_layout, b_layout, c_layout, d_layout = posed.layouts
        alpha, beta = ctypes.addressof(posed.alpha), ctypes.addressof(posed.beta)

        def launch(a: int, b: int, c: int, d: int) -> None:
            operands = (alpha, a, a_layout, b, b_layout, beta, c, c_layout, d, d_layout)
            algo = ctypes.addressof(result)  # its first field
            (status,) = hipblaslt.hipblasLtMatmul(
                handle, posed.operation, *operands, algo, self._extras.workspace, self._limit_bytes, stream
            )
            if status != 0:
                raise RefusedError(status.name)

        return launch

    @cached_property
    def _pick(self) -> Result | None:
        """A request for one, since the first entry of a longer answer can be another solution."""
        return next(iter(self.heuristic(1, self._limit_bytes)), None)

    @cached_property
    def _candidates(self) -> dict[str, Result]:
        """One index for each name: the pick's, else the lowest, which every process agrees on."""
        first = [self._pick] if self._pick else []
        by_index = self._listing() | {result.algo.index: result for result in first}
        candidates: dict[str, Result] = {}
        for index in dict.fromkeys([*(result.algo.index for result in first), *sorted(by_index)]):
            name = self._library.name(by_index[index].algo)
            if name in candidates and not spells_launch_settings(name):
                name = twin_name(name, index)
            candidates.setdefault(name, by_index[index])
        return candidates

    def _listing(self) -> dict[int, Result]:
        if (
            self._problem.f32_xdl_math_op == "tf32"
            and self._library.extension.has_listing
            and not self._supported(lambda _: True)
        ):
            # The library then picks among its fp32 kernels, but does not list them.
            plain = self._problem._replace(f32_xdl_math_op="fp32")
            with closing(self._library.pose(plain, self._extras)) as gemm:
                return gemm._listing()
        count = _LISTING_COUNT
        while len(listed := self.heuristic(count, self._limit_bytes)) == count:
            count *= 2
        # No predicate tests a Stream-K solution's workspace, and before 7.1 too little is a crash.
        found = {each.algo.index: each for each in listed if each.workspace_bytes <= self._limit_bytes}
        # Newer builds leave part of their tables out of a long answer.
        return found | {each.algo.index: each for each in self._supported(lambda index: index not in found)}

    def _solution(self, name: str, result: Result) -> Candidate:
        return named_solution(name, result.algo.index, result.workspace_bytes)
