"""hipBLASLt as the two steps see it. A family is the problems that one installed table answers."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from gemmtune.io.errors import GemmtuneError
from gemmtune.io.files import write_text
from gemmtune.library import write_compiled
from gemmtune.library.rankers.prediction import Prediction
from gemmtune.library.selection import records_for as make
from gemmtune.library.selection.nodes.matching import Matching
from gemmtune.library.selection.nodes.mlp import MLPClassification
from gemmtune.library.selection.query import Node
from gemmtune.problems.problem import Problem
from gemmtune.results.run import Run
from gemmtune.results.verified import SHARDS, TokenRange
from gemmtune.tables.kernels import pool
from gemmtune.tables.measurements import Measurements
from gemmtune.tables.mlp import fit_mlp, mlp_classes
from gemmtune.tables.target import GRID, MLP, PREDICTION, RANGE, Exact, Table, family_label
from gemmtune.vendors.amd.emulation import emulation_of
from gemmtune.vendors.amd.hipblaslt.names import library_name
from gemmtune.vendors.amd.tables.boxes import fit_boxes
from gemmtune.vendors.amd.tables.compiled import changed_shard
from gemmtune.vendors.amd.tables.effect import describe_effect
from gemmtune.vendors.amd.tables.installed import find_table
from gemmtune.vendors.amd.tables.logic import CHANGE_NAMES, REFIT_NOTES, write_exact_logic
from gemmtune.vendors.amd.tables.new_kernels import write_kernel_requests
from gemmtune.vendors.amd.tables.promises import PROMISES, write_promises
from gemmtune.vendors.amd.tables.ranking import Ranking
from gemmtune.vendors.amd.tables.refit import Refit
from gemmtune.vendors.amd.tables.refitted import RefittedTable, TableFamily
from gemmtune.vendors.amd.tables.repoint import RowKey, repoint
from gemmtune.vendors.amd.tables.upstream.changes import SUMMARY

_RANGES_SINCE = 100_100  # hipBLASLt 1.1, in ROCm 7.1, loads Range and MLP tables, though it ships none
_NEWER_MARKERS = ("RangeMatching", "PredictionMatching", "GridBasedMatching")


class HipblasltTables:
    reaches_applications = True

    def __init__(self, run: Run) -> None:
        self.run = run
        self.emulation = emulation_of(run)
        self._ranking = Ranking(self.emulation)
        self._prunes = run.config.prune or bool(run.config.max_kernels)
        self._labels: dict[Node, str] = {}
        self._families: dict[str, TableFamily] = {}
        for outcome in run.outcomes:
            if family := self._families.get(self.family_of(outcome.problem)):
                family.outcomes.append(outcome)

    def family_of(self, problem: Problem) -> str:
        if not (table := find_table(self.emulation, problem)):
            return family_label(problem)
        if table.node not in self._labels:
            label = f"{family_label(problem)} ({table.node.kind} {len(self._labels) + 1})"
            self._labels[table.node] = label
            self._families[label] = TableFamily(table, self.run, self.emulation, self._ranking)
        return self._labels[table.node]

    def why_not(self, kind: str, family: str) -> str | None:
        if family not in self._families:
            return "no installed table that gemmtune knows answers these problems at sizes without a row"
        own = self._families[family]
        table = own.table
        if kind in (GRID, PREDICTION) and kind != table.node.kind:
            return f"a {table.node.kind} table answers these problems, so a {kind} table would not be asked"
        if kind == GRID and not own.why_irreplaceable:
            return None
        if kind == PREDICTION and self._prunes:
            if own.why_irreplaceable:
                return f"the installed table is not pruned: {own.why_irreplaceable}"
            reason = "the library's ranking was not recorded, and the `origami` extra is not installed"
            return None if self._ranking.is_known else reason
        # An older loader crashes on a kind that it does not know.
        if self._loads_ranges or any(marker.tag in _NEWER_MARKERS for marker, _ in table.parent.rows):
            return None
        lack = f"this release of the library has no {MLP if kind == MLP else RANGE} tables"
        return f"{_grid_stays(own)}; and {lack} to put in front" if kind == GRID else lack

    @cached_property
    def _loads_ranges(self) -> bool:
        if (version := self.run.provenance.library_version).isdecimal():
            return int(version) >= _RANGES_SINCE
        # A recording may give no version, but its tables may be those of an installation.
        binaries = (
            path for lib in self.emulation.master.parents[:4] for path in lib.glob("libhipblaslt.so*")
        )
        return any(b"RangeMatching" in path.read_bytes() for path in islice(binaries, 1))

    def usable(self, family: str, data: Measurements) -> Measurements:
        """A table can name only the solutions of its own shard."""
        if family not in self._families:
            return data.columns([])
        own = self._families[family]
        for timed in data.solutions:
            with suppress(GemmtuneError):  # a recording may hold solutions that this build lacks
                if (found := self.emulation.solution(timed)).shard == own.table.shard.name:
                    own.index_of[timed.name] = found.index
        return data.only(own.index_of.__contains__)

    def fit(self, kind: str, family: str, data: Measurements) -> Table | None:
        own = self._families[family]
        data = data if kind == PREDICTION else pool(data, self.run.config.max_kernels)
        if not data.solutions:
            return None
        if kind == GRID:
            fit = _boxes if own.why_irreplaceable else self._grid
        else:
            fit = _mlp if kind == MLP else self._pruned if self._prunes else _boxes
        return RefittedTable(refit, own) if (refit := fit(own, data)) else None

    def _grid(self, own: TableFamily, data: Measurements) -> Refit | None:
        def passes(index: int, problem: Problem) -> bool:
            return self.emulation.passes(own.table.shard.solutions[index], problem)

        assert isinstance(own.table.node, Matching)
        # Of rows with one key, the last as loaded answers. The rest go, as a new row may shuffle them.
        installed = {row.key: row.node.members[0].index for row in own.table.node.rows}
        if not (grid := repoint(installed, data, own.indices(data), passes)):
            return None
        table = make.matching(GRID, [(key, row.solution_index, 0.0) for key, row in grid.items()])["table"]
        return Refit(GRID, own.table, own.table.node.record | {"table": table}, own.table.marker, grid)

    def _pruned(self, own: TableFamily, data: Measurements) -> Refit | None:
        members = own.table.node.members
        names = {library_name(name) for name in data.broken}
        broken = {each.index for each in members if each.name in names or str(each.index) in names}
        kept = self._ranking.best_members(
            members, data, own.indices(data), broken, self.run.config.max_kernels
        )
        if not 0 < len(kept) < len(members):
            return None
        return Refit(PREDICTION, own.table, Prediction.write(table=kept), own.table.marker)

    def unfitted(self, family: str, data: Measurements) -> Table | None:
        return None  # the installed set stays

    def range_table(self, family: str, data: Measurements, intervals: Sequence[TokenRange]) -> Table:
        own = self._families[family]
        rows = [
            (each.key, own.index_of[each.solution]) for each in intervals if each.solution in own.index_of
        ]
        own.token_ranges = [key for key, _ in rows]
        return RefittedTable(_ranges(RANGE, own, rows), own)

    def write_exact(self, families: Mapping[str, Measurements], folder: Path) -> Exact:
        return Exact([], [*write_exact_logic(self.run, folder), *write_kernel_requests(self.run, folder)])

    def finish(
        self, folder: Path, active: Mapping[str, Sequence[Table]], families: Mapping[str, Measurements]
    ) -> None:
        """Each table was read back as it was written. What is left is for the deploy step."""
        by_shard: dict[Any, list[Refit]] = defaultdict(list)
        by_kind: dict[str, dict[str, RefittedTable]] = defaultdict(dict)
        for family, tables in active.items():
            for table in tables:
                assert isinstance(table, RefittedTable)
                by_shard[table.refit.table.node.members[0].path].append(table.refit)
                by_kind[table.refit.kind][family] = table
        for path, refits in by_shard.items():
            if path.absolute() != self.emulation.master:
                shard = changed_shard(path, refits, self.emulation)
                write_compiled(SHARDS / f"{refits[0].table.shard.name}.dat", shard)
        for kind, of_kind in by_kind.items():
            self._write_notes(
                CHANGE_NAMES[kind], of_kind, by_kind.get(RANGE, {}) if kind == GRID else {}, folder
            )

    def _write_notes(
        self,
        name: str,
        tables: Mapping[str, RefittedTable],
        in_front: Mapping[str, RefittedTable],
        folder: Path,
    ) -> None:
        """The effect and the promises of one kind's tables. A promise holds whichever changes are taken."""
        lines = [
            line
            for family, table in tables.items()
            for line in (f"## {family}", "", *_describe_form(table), *describe_effect(table), "")
        ]
        write_text(
            REFIT_NOTES / name / SUMMARY if self.run.config.logic else folder / f"{name}.md", "\n".join(lines)
        )
        picks = (
            (problem, pick)
            for family, table in tables.items()
            for problem, pick in table.promised().items()
            if not (family in in_front and in_front[family].answer(problem))
        )
        write_promises(REFIT_NOTES / name / PROMISES, next(iter(tables.values())).selector, picks)


def _describe_form(table: RefittedTable) -> list[str]:
    refit = table.refit
    if refit.form == PREDICTION:
        return [f"The table keeps {len(refit.node['table'])} of its {len(refit.table.node.members)} members."]
    return [f"Range rows go in front, and {_grid_stays(table.family)}."] * (refit.kind == GRID != refit.form)


def _grid_stays(own: TableFamily) -> str:
    return f"the installed grid is not changed: {own.why_irreplaceable}"


def _ranges(kind: str, own: TableFamily, rows: Sequence[tuple[RowKey, int]]) -> Refit:
    node = make.matching(RANGE, [(key, index, 0.0) for key, index in rows])
    return Refit(kind, own.table, node, make.predicate("RangeMatching"))


def _boxes(own: TableFamily, data: Measurements) -> Refit | None:
    """For a table that is left as it is. A Prediction table's members, for one, serve every size."""
    indices = own.indices(data)
    rows = [(box.key, indices[box.column]) for box in fit_boxes(data)]
    return _ranges(own.table.node.kind, own, rows) if rows else None


def _mlp(own: TableFamily, data: Measurements) -> Refit | None:
    """The node tests no workspace, and knows a solution by its logic index, which files may share."""
    solutions = [own.table.shard.solutions[index] for index in own.indices(data)]
    by_label = {
        solution.logic_index: column
        for column, solution in enumerate(solutions)
        if solution.logic_index >= 0 and solution.size_mapping.get("globalSplitU", 1) in (0, 1)
    }
    data = mlp_classes(data.columns(sorted(by_label.values())))
    if not (indices := own.indices(data)):
        return None
    outputs = [own.table.shard.solutions[index].logic_index for index in indices]
    node = MLPClassification.write(table=indices, **fit_mlp(data, outputs))
    bounds = [
        make.predicate("SizeLessThan", index=axis, value=int(size) + 1)
        for axis, size in enumerate(np.max(data.sizes, axis=0))
    ]
    return Refit(MLP, own.table, node, make.all_of([make.predicate("ExperimentalMLP"), *bounds]))
