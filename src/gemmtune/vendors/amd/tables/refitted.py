"""A refit's answers, and writing it with a check of what was written."""

import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

from gemmtune.io.errors import GemmtuneError
from gemmtune.library import Library, Selector, Solution, load_library
from gemmtune.library.selection import records_for as make
from gemmtune.library.selection.nodes.matching import Matching
from gemmtune.library.selection.query import Node
from gemmtune.problems.problem import Problem
from gemmtune.problems.resizing import resized
from gemmtune.results.outcome import Outcome
from gemmtune.results.run import Run
from gemmtune.ship.rows import winner_of
from gemmtune.tables.measurements import Measurements
from gemmtune.tables.target import GRID, MLP, PREDICTION, RANGE, SET_ASIDE, untuned_neighbours
from gemmtune.vendors.amd.emulation import Emulation
from gemmtune.vendors.amd.routes.overlay_format import OverlayFormat
from gemmtune.vendors.amd.tables.boxes import point, without
from gemmtune.vendors.amd.tables.compiled import add_to_small_library, compiled_rows
from gemmtune.vendors.amd.tables.installed import InstalledTable, answer_of
from gemmtune.vendors.amd.tables.ranking import Ranking
from gemmtune.vendors.amd.tables.refit import Refit
from gemmtune.vendors.amd.tables.repoint import RowKey
from gemmtune.vendors.amd.tables.upstream.own_files import OwnFiles
from gemmtune.vendors.amd.tables.upstream.placement import Placement, placement_of
from gemmtune.vendors.amd.tables.upstream.refit_files import write_logic_files
from gemmtune.vendors.amd.tables.upstream.sources import differing_keys, launch_parameters


@dataclass
class TableFamily:
    """The tuned problems that one installed table answers."""

    table: InstalledTable
    run: Run
    emulation: Emulation
    ranking: Ranking
    outcomes: list[Outcome] = field(default_factory=list)
    index_of: dict[str, int] = field(default_factory=dict)  # of the shard's timed solutions, by name
    token_ranges: list[RowKey] = field(default_factory=list)

    def indices(self, data: Measurements) -> list[int]:
        return [self.index_of[name] for name in data.names]

    @cached_property
    def why_irreplaceable(self) -> str | None:
        """Why the installed table has to stay as it is."""
        if self.table.node.kind == GRID:
            if not all("index" in row for row in self.table.node.record["table"]):
                return "its rows hold nodes, not solutions"
            if self.table.node.record.get("useKdTree"):
                return "its search by kd-tree cannot be fenced in"
        if not self.run.config.logic:
            return None
        winners = []
        for each in self.outcomes:
            with suppress(GemmtuneError):  # such a winner gets no row
                winners += [self.emulation.solution(winner_of(each))] if each.ships else []
        files = OwnFiles(self.emulation, self.run.config.general_files)
        return files.why_irreplaceable(self.table, self.outcomes[0].problem, winners)

    @cached_property
    def installed(self) -> Node:
        """The installed table, ranked as a changed one is."""
        node = self.table.node
        return self.table.read(node.record, self.ranking.ranker) if node.kind == PREDICTION else node


class RefittedTable:
    def __init__(self, refit: Refit, family: TableFamily) -> None:
        self.family = family
        self.is_opt_in = refit.kind == MLP
        self.selector = self._selector_for(family.emulation.library)
        self._name_of = {index: name for name, index in family.index_of.items()}
        self._use(refit)

    @property
    def placement(self) -> Placement | None:
        """Only writing needs the tree."""
        return placement_of(self.family.run)

    def _use(self, refit: Refit) -> None:
        self.refit = refit
        self._node = refit.table.read(compiled_rows(refit), self.family.ranking.ranker)

    def _selector_for(self, library: Library) -> Selector:
        usual = self.family.emulation.selector
        options = usual.options._replace(selection_method=1) if self.is_opt_in else usual.options
        return Selector(library.master(usual.device.arch).root, usual.device, options)

    def _before(self, problem: Problem) -> Solution | None:
        return answer_of(self.family.installed, self.refit.table, self.selector, problem)

    def answer(self, problem: Problem) -> Solution | None:
        """None where the library answers as it did."""
        after = answer_of(self._node, self.refit.table, self.selector, problem)
        return None if self.refit.replaces and after is self._before(problem) else after

    def changes_pick(self, problem: Problem) -> bool:
        return (after := self.answer(problem)) is not None and after is not self._before(problem)

    def top(self, problem: Problem) -> list[str]:
        return [self._name_of.get(after.index, after.name)] if (after := self.answer(problem)) else []

    def write(self, folder: Path, is_active: bool) -> list[Path]:
        if not self.is_opt_in:
            self._use(self._with_holes() if self.refit.form == RANGE else self._with_pins())
        folder = folder if is_active else folder / SET_ASIDE / self.refit.kind
        with TemporaryDirectory() as name:
            staging = Path(name)
            files = self._write_into(staging)
            self._read_back(staging)
            if not self.placement:
                return self._write_into(folder)
            shutil.copytree(staging, folder, dirs_exist_ok=True)
        return [folder / path.relative_to(staging) for path in files]

    def _with_pins(self) -> Refit:
        """A measured size without a winner keeps its pick. One with a winner has its own row."""
        won = {each.problem.size for each in self.family.outcomes if each.ships}
        kept = (each.problem for each in self.family.outcomes if each.problem.size not in won)
        pins: dict[RowKey, int] = {
            each.size: before.index for each in kept if self.answer(each) and (before := self._before(each))
        }
        return replace(self.refit, pins=pins)

    def _with_holes(self) -> Refit:
        if not (rows := self.refit.ranges and without(self.refit.ranges, self._holes())):
            raise GemmtuneError("its sizes have other rows, or solutions of another shard")
        return replace(self.refit, node=make.matching(RANGE, [(key, index, 0.0) for key, index in rows]))

    def _holes(self) -> Iterator[RowKey]:
        """What Range rows must not answer for, wherever a build puts them among the rest."""
        emulation, shard, is_moved = self.family.emulation, self.refit.table.shard, self._has_own_shard()
        for each in self.family.run.outcomes if is_moved else self.family.outcomes:
            if not each.ships or emulation.solution(winner_of(each)).shard != shard.name:
                yield point(each.problem.size)
        if self.refit.kind != RANGE:
            yield from self.family.token_ranges
        shards = emulation.shards_of_type(self.family.outcomes[0].problem) if is_moved else [shard]
        for _, node in (found for each in shards for found in each.root.walk()):
            if isinstance(node, Matching) and node.kind == RANGE and len(node.properties) == 8:
                yield from node.keys
            elif isinstance(node, Matching) and node.kind == "Equality" and is_moved:
                yield from map(point, node.keys)

    def _has_own_shard(self) -> bool:
        """Whether a build puts the rows in a shard of this GPU's own, ahead of every general one."""
        if not self.placement:
            return False
        source = self.placement.entry_of(self.refit.table.shard.solutions[self.refit.indices[0]]).logic
        return self.placement.blank(source, RANGE).shard_name != source.shard_name

    def _write_into(self, folder: Path) -> list[Path]:
        if self.placement:
            return write_logic_files(self.refit, self.placement, folder)
        guard = OverlayFormat(self.family.emulation, []).guard
        guards = (make.all_of(guard(outcome.problem)) for outcome in self.family.outcomes)
        distinct = {repr(each): each for each in guards}.values()
        return add_to_small_library(self.refit, distinct, self.family.emulation, folder)

    def promised(self) -> dict[Problem, Solution]:
        """Untuned problems that it answers anew: next to tuned ones, and at the corners of its ranges."""
        if self.refit.form == PREDICTION:
            return {}  # another Origami may rank otherwise
        tuned = [outcome.problem for outcome in self.family.outcomes]
        corners = {key[end::2] for key, _ in self.refit.ranges for end in (0, 1)}
        corners -= {each.size for each in tuned}
        asked = [*untuned_neighbours(tuned), *(resized(tuned[0], size) for size in sorted(corners))]
        return {problem: after for problem in asked if (after := self.answer(problem))}

    def _read_back(self, folder: Path) -> None:
        """The written files give the fitted table's changed answers, and the pinned sizes' picks."""
        arch = self.selector.device.arch
        library = self.placement.tree.library(arch, folder) if self.placement else load_library(folder)
        selector = self._selector_for(library)
        pinned = {
            problem: pick
            for problem in (outcome.problem for outcome in self.family.outcomes)
            if problem.size in self.refit.pins
            and (pick := answer_of(self._node, self.refit.table, self.selector, problem))
        }
        for problem, solution in (self.promised() | pinned).items():
            found = selector.pick(problem)
            if not found or differing_keys(launch_parameters(solution), launch_parameters(found)):
                raise GemmtuneError(f"read back, {problem.label} does not select {solution.name}")
