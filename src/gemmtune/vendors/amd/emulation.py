"""The compiled hipBLASLt library that was timed, as the emulator sees it."""

from collections.abc import Callable
from functools import cache, cached_property
from pathlib import Path
from typing import TypeVar, cast

from gemmtune.io.errors import GemmtuneError
from gemmtune.library import CompiledFile, Mode, Selector, Solution, load_library, read_compiled
from gemmtune.library.selection.nodes.base import Shard
from gemmtune.library.selection.nodes.branches import STREAM_K_METHOD
from gemmtune.library.selection.posed import POSED_ATTRIBUTES, why_not_posed
from gemmtune.problems.problem import Problem
from gemmtune.results.config import Config
from gemmtune.results.records import Candidate, Provenance
from gemmtune.results.run import Run
from gemmtune.ship.rows import Format
from gemmtune.vendors.amd.hipblaslt.names import library_name
from gemmtune.vendors.amd.hipblaslt.tables import selector_for

T = TypeVar("T")
NEEDS_LIBRARY = "The compiled library that was timed is not here: set `library` to its folder."


def library_folder(config: Config, provenance: Provenance) -> Path | None:
    """None if the compiled tables are not on this machine, as with most recordings."""
    recorded = provenance.details.get("library_folder")
    return next(
        (path for path in (recorded and Path(recorded), config.library) if path and path.exists()), None
    )


class PosedFormat(Format):
    """Its rows can be for any problem that hipBLASLt's tables can be asked about."""

    attributes = POSED_ATTRIBUTES

    def refusal(self, problem: Problem) -> str | None:
        return why_not_posed(problem)


class Emulation:
    def __init__(self, folder: Path, provenance: Provenance) -> None:
        self.provenance = provenance
        self.library = load_library(folder)
        if self.library.is_logic:
            raise GemmtuneError(f"{folder}: holds logic files, where `library` needs a compiled library")
        self.master = self.library.master_path(provenance.arch).absolute()
        self.selector = selector_for(self.library, provenance)
        self._find = cache(self.library.solution)

    def solution(self, timed: Candidate) -> Solution:
        name = library_name(timed.name)
        index = int(name) if name.isdecimal() else timed.solution_index
        found = self._find(name if index is None else index, self.provenance.arch)
        if not name.isdecimal() and name not in (found.name, found.record.get("kernelName")):
            raise GemmtuneError(
                f"{self.master}: not the library that was timed: solution {index} has another name there"
            )
        return found

    def accepts(self, timed: Candidate, problem: Problem) -> bool:
        return self.passes(self.solution(timed), problem)

    def passes(self, solution: Solution, problem: Problem) -> bool:
        """Whether the heuristic may answer with it."""
        return self.selector.passes(solution, self.selector.posed(problem))

    def workspace_bytes(self, timed: Candidate, problem: Problem) -> int:
        return self.solution(timed).launch.workspace_bytes(self.selector.query(problem))

    def shard_of(self, solution: Solution) -> Shard:
        master = self.library.master(self.provenance.arch)
        return master.loaded.get(solution.shard, master.top)

    def shards_of_type(self, problem: Problem) -> set[Shard]:
        """Those with the problem's types and transposes, whatever their epilogue or selection method."""
        usual = self.selector
        selector = Selector(
            usual.root, usual.device, usual.options._replace(selection_method=STREAM_K_METHOD)
        )
        query = selector.query(usual.posed(problem), is_support_check=True)
        return set(map(self.shard_of, selector.root.all(query, Mode.GEMM_TYPE_ONLY)))

    @cached_property
    def selector_without_exact_rows(self) -> Selector:
        usual = self.selector
        return Selector(usual.root, usual.device, usual.options._replace(prediction_only=True))

    @cached_property
    def shard_order(self) -> list[str]:
        placeholders = self.library.master(self.provenance.arch).placeholders()
        return list(dict.fromkeys(node.name for _, node in placeholders))

    @property
    def is_rocm_6(self) -> bool:
        shards = self.library.master(self.provenance.arch).shards(self.provenance.arch)
        return next((each.launch.is_legacy for shard in shards for each in shard.solutions.values()), False)

    @cached_property
    def master_file(self) -> CompiledFile:
        return read_compiled(self.master)


def once_a_run(read: Callable[[Run], T]) -> Callable[[Run], T]:
    """A step's routes and tables share the result. It is kept with the run, as its cached properties are."""

    def kept(run: Run) -> T:
        if read.__name__ not in vars(run):
            vars(run)[read.__name__] = read(run)
        return cast(T, vars(run)[read.__name__])

    return kept


@once_a_run
def emulation_of(run: Run) -> Emulation:
    if not (folder := library_folder(run.config, run.provenance)):
        raise GemmtuneError(NEEDS_LIBRARY)
    return Emulation(folder, run.provenance)


def readable_emulation(run: Run) -> Emulation | None:
    try:
        return emulation_of(run)
    except GemmtuneError:
        return None


def complete_emulation(run: Run) -> Emulation | None:
    """None unless the emulation knows every winner. Routes that only name indices can do without it."""
    try:
        emulation = emulation_of(run)
        for outcome in run.outcomes:
            if outcome.ships and outcome.winner:
                emulation.accepts(outcome.winner, outcome.problem)
                emulation.workspace_bytes(outcome.winner, outcome.problem)
    except GemmtuneError:
        return None
    return emulation
