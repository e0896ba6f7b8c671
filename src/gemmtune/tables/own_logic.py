"""Tables for a library without logic of its own: cuBLASLt, the CPU kernels, or a bare recording's."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from gemmtune.errors import GemmtuneError
from gemmtune.library import (
    LogicFile,
    LogicRow,
    Selector,
    library_from_logic,
    load_library,
    logic_file_name,
    problem_type_for,
    write_logic,
)
from gemmtune.library.learned import CostModel, model_path, write_model
from gemmtune.library.query import traits_of
from gemmtune.outcome import Outcome
from gemmtune.problems.problem import Problem
from gemmtune.records import Solution
from gemmtune.run import Run
from gemmtune.tables.cost_model import fit_cost_model
from gemmtune.tables.equality import ExactRow, exact_rows
from gemmtune.tables.gate import TOP
from gemmtune.tables.grid import fit_grid
from gemmtune.tables.kernels import pool
from gemmtune.tables.measurements import Measurements
from gemmtune.tables.mlp import fit_mlp, mlp_classes
from gemmtune.tables.needs import Workspace, size_multiples, workspace_needs
from gemmtune.tables.ranges import Interval
from gemmtune.tables.target import (
    GRID,
    MLP,
    PREDICTION,
    RANGE,
    SET_ASIDE,
    Exact,
    Table,
    family_label,
    untuned_neighbours,
)

Entry = dict[str, Any]

_REACH = 1.25  # how far past the sizes that it was fitted on a model may answer


class LogicTable:
    def __init__(self, logic: LogicFile, model: CostModel | None = None) -> None:
        self.logic, self.model = logic, model

    @cached_property
    def _selector(self) -> Selector:
        return library_from_logic([self.logic], ranker=self.model.ranker if self.model else None).selector()

    def top(self, problem: Problem) -> list[str]:
        return [solution.name for solution in self._selector.top(problem, TOP)]

    def write(self, folder: Path, is_active: bool) -> list[Path]:
        kind = Path(self.logic.kind) if is_active else Path(SET_ASIDE, self.logic.kind)
        path = folder / self.logic.architecture / kind / logic_file_name(self.logic)
        write_logic(path, self.logic)
        if not self.model:
            return [path]
        write_model(model_path(path), self.model)
        return [path, model_path(path)]


class OwnLogic:
    def __init__(self, run: Run) -> None:
        self.run = run
        self._families: dict[object, str] = {}  # by a problem's traits
        self._problem_types: dict[str, dict[str, Any]] = {}
        self._rows: list[ExactRow] = []

    def family_of(self, problem: Problem) -> str:
        if (traits := traits_of(problem)) not in self._families:
            problem_type = problem_type_for(problem)
            known = (family for family, other in self._problem_types.items() if other == problem_type)
            self._families[traits] = family = next(known, family_label(problem))
            self._problem_types[family] = problem_type
        return self._families[traits]

    def why_not(self, kind: str, family: str) -> str | None:
        return None

    def usable(self, family: str, data: Measurements) -> Measurements:
        return data

    def fit(self, kind: str, family: str, data: Measurements) -> Table | None:
        data = pool(data, self.run.config.max_kernels)
        if not data.solutions:
            return None
        if kind == PREDICTION:
            provenance = self.run.provenance
            model = fit_cost_model(data, provenance.cus or 1, provenance.pick_source != "none")
            return LogicTable(self._logic(family, kind, self._entries(data, _REACH)), model)
        if kind == GRID:
            cells = fit_grid(data)
            used = sorted({column for _, column in cells})
            rows = [LogicRow(key, used.index(column), 0.0) for key, column in cells]
            return LogicTable(self._logic(family, kind, self._entries(data.columns(used), 1), rows))
        assert kind == MLP
        data = mlp_classes(data)
        library = {"table": [0, len(data.solutions)], **fit_mlp(data, range(len(data.solutions)))}
        return LogicTable(self._logic(family, kind, self._entries(data, _REACH), library=library))

    def unfitted(self, family: str, data: Measurements) -> Table | None:
        kernels = self._small_set(data)
        winners = {
            o.winner.name: o.winner
            for o in self._outcomes[family]
            if o.winner and o.winner.name not in data.broken
        }
        solutions = (
            [winners[name] for name in sorted(winners)]
            if kernels is None
            else data.only(kernels.__contains__).solutions
        )
        return (
            LogicTable(self._logic(family, PREDICTION, [_entry(each) for each in solutions]))
            if solutions
            else None
        )

    def range_table(self, family: str, data: Measurements, intervals: Sequence[Interval]) -> Table:
        data = data.only({interval.solution for interval in intervals}.__contains__)
        rows = [LogicRow(interval.key, data.column_of[interval.solution], 0.0) for interval in intervals]
        return LogicTable(self._logic(family, RANGE, self._entries(data, None), rows))

    def write_exact(self, families: Mapping[str, Measurements], folder: Path) -> Exact:
        files = []
        for family, data in families.items():
            if not (rows := exact_rows(self._outcomes[family], data, self._small_set(data))):
                continue
            self._rows += rows
            solutions = {(row.solution.name, row.solution.workspace_bytes or 0): row.solution for row in rows}
            position = {key: number for number, key in enumerate(sorted(solutions))}
            entries = [_entry(solutions[name, need], Workspace(need, 0)) for name, need in position]
            logic_rows = [
                LogicRow(
                    outcomes[0].problem[:4], position[solution.name, solution.workspace_bytes or 0], gflops
                )
                for outcomes, solution, gflops in rows
            ]
            files += LogicTable(self._logic(family, "Equality", entries, logic_rows)).write(folder, True)
        return Exact(files, self._notes_on_exact_rows())

    def read_back(
        self, folder: Path, active: Mapping[str, Sequence[Table]], families: Mapping[str, Measurements]
    ) -> None:
        expected = {outcome.problem: row.solution.name for row in self._rows for outcome in row.outcomes}
        if not expected and not any(active.values()):
            return
        selector = load_library(folder).selector()
        for family, tables in active.items():
            for problem in untuned_neighbours(families[family]) if tables else ():
                answers = (name for table in tables for name in table.top(problem))
                expected.setdefault(problem, next(answers, ""))
        for problem, name in expected.items():
            found = next((solution.name for solution in selector.top(problem, 1)), "")
            if found != name:
                raise GemmtuneError(
                    f"{folder}: read back, {problem.label} selects {found or 'nothing'}, not {name or 'nothing'}"
                )

    @cached_property
    def _outcomes(self) -> Mapping[str, list[Outcome]]:
        by_family = defaultdict(list)
        for outcome in self.run.outcomes:
            by_family[self.family_of(outcome.problem)].append(outcome)
        return by_family

    def _small_set(self, data: Measurements) -> set[str] | None:
        max_kernels = self.run.config.max_kernels
        return set(pool(data.tuned, max_kernels).names) if max_kernels else None

    def _notes_on_exact_rows(self) -> list[str]:
        served = {outcome.problem: row.solution.name for row in self._rows for outcome in row.outcomes}
        lost = sum(
            o.ships and served.get(o.problem) != (o.winner and o.winner.name) for o in self.run.outcomes
        )
        if not lost:
            return []
        return [
            f"For {lost} of the tuned problems the exact rows do not name the winner: it is outside `max_kernels`, "
            "it failed on another problem, or problems that the logic cannot tell apart share a solution valid for all."
        ]

    def _logic(
        self,
        family: str,
        kind: str,
        entries: list[Entry],
        rows: Sequence[LogicRow] = (),
        library: dict[str, Any] | None = None,
    ) -> LogicFile:
        provenance = self.run.provenance
        return LogicFile.create(
            architecture=provenance.arch,
            cu_count=provenance.cus or None,
            problem_type=self._problem_types[family],
            kind=kind,
            solutions=entries,
            rows=rows,
            library=library,
        )

    def _entries(self, data: Measurements, reach: float | None) -> list[Entry]:
        """With predicates that keep each solution to the sort of problem that it was timed on."""
        entries = list(map(_entry, data.solutions, workspace_needs(data)))
        if self.run.provenance.backend == "cublaslt":
            for entry, multiples in zip(entries, size_multiples(data), strict=True):
                entry["AssertSizeMultiple"] = dict(zip((0, 1, 3), multiples, strict=True))
        if reach:
            for entry in entries:
                entry["AssertSizeGreaterThan"] = dict(
                    enumerate(max(int(size / _REACH), 1) - 1 for size in data.sizes.min(axis=0))
                )
                entry["AssertSizeLessThan"] = dict(
                    enumerate(int(size * reach) + 1 for size in data.sizes.max(axis=0))
                )
        return entries


def _entry(solution: Solution, workspace: Workspace | None = None) -> Entry:
    entry = {
        "SolutionNameMin": solution.name,
        "MacroTile0": solution.tile_m,
        "MacroTile1": solution.tile_n,
        "DepthU": solution.tile_k,
        "GlobalSplitU": solution.split_k,
        "ClusterDim": [solution.cluster_m, solution.cluster_n]
        if solution.cluster_m and solution.cluster_n
        else None,
        "WorkspaceBytes": workspace and workspace.fixed_bytes,
        "WorkspaceBytesPerElement": workspace and workspace.bytes_per_element,
    }
    return {key: value for key, value in entry.items() if value}
