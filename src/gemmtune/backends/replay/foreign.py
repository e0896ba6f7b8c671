"""Timings that another tool took: joined, and dealt into stages."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from gemmtune.backends.cublaslt.names import parse_name
from gemmtune.backends.hipblaslt.names import named_solution
from gemmtune.backends.replay import bench_log, tensile_csv
from gemmtune.backends.replay.plain import read_plain
from gemmtune.backends.replay.samples import NO_REPEAT, Sample, Samples
from gemmtune.config import Config
from gemmtune.csvio import open_bytes
from gemmtune.errors import GemmtuneError
from gemmtune.library import load_library
from gemmtune.problems.problem import Problem
from gemmtune.records import Provenance, Solution, Stage, Status
from gemmtune.timings import SAMPLE_SCHEMA

_HEAD_BYTES = 2**16
_UNKNOWN = Provenance(
    "unknown", "unknown", "unknown", 0, "unknown", "unknown", cache="unknown", replayed=True
)


class ForeignRecording:
    def __init__(self, files: Sequence[Path], config: Config) -> None:
        self._config = config
        self._samples = Samples()
        described: dict[str, Any] = {}
        for path in files:
            for key, value in _read(path, self._samples).items():
                if described.setdefault(key, value) != value and key != "details":
                    raise GemmtuneError(
                        f"{path}: its {key} is {value}, but an earlier file's is {described[key]}. "
                        "Timings of different builds or devices cannot be mixed; replay them one at a time"
                    )
        if not self._samples.problems:
            raise GemmtuneError(f"{files[0]}: holds no timings")
        self._solutions = self._samples.solutions
        if all(parse_name(solution.name) for solution in self._solutions):
            described["backend"] = "cublaslt"
        pick_source = "library" if self._samples.has_picks else "emulated" if config.library else "none"
        self.provenance = replace(_UNKNOWN, **config.device | described, pick_source=pick_source)
        if config.library:
            self._consult_library(config.library)
        self.problems = [self._offered(problem) for problem in self._samples.problems]

    def rows(self, wanted: Collection[Problem]) -> Iterator[tuple[Problem, pa.Table]]:
        fields = ("solution", *Solution._fields[1:])
        records = pa.table(
            {
                name: pa.array(
                    [solution[place] for solution in self._solutions], SAMPLE_SCHEMA.field(name).type
                )
                for place, name in enumerate(fields)
            }
        )
        numbers = {solution.name: number for number, solution in enumerate(self._solutions)}
        for recorded, samples in self._samples.by_problem():
            problem = self._offered(recorded)
            if problem not in wanted:
                continue
            pick = self._pick(problem, samples)
            rows = _staged_rows(samples, numbers.get(pick or "", -1), records)
            if pick is not None and numbers.get(pick) not in samples["solution"]:
                untimed = {"solution": pick, "stage": Stage.SEARCH, "status": Status.SKIPPED, "is_pick": True}
                rows = pa.concat_tables([rows, pa.Table.from_pylist([untimed], rows.schema)])
            yield problem, rows

    def _offered(self, problem: Problem) -> Problem:
        return self._config.with_workspace(problem, self.provenance.backend)

    def _pick(self, problem: Problem, samples: NDArray[Any]) -> str | None:
        if self.provenance.pick_source == "emulated":
            emulated = self._selector.pick(problem)
            return emulated.name if emulated else None
        marked = [
            self._solutions[number].name for number in np.unique(samples["solution"][samples["is_pick"]])
        ]
        if len(marked) > 1:
            raise GemmtuneError(
                f"{self._config.replay}: {problem.label} has two picks: {marked[0]}, {marked[1]}"
            )
        return marked[0] if marked else None

    def _consult_library(self, folder: Path) -> None:
        """The library names the solutions that the recording gives by index, and can emulate its pick."""
        library, known = load_library(folder), self.provenance
        self._selector = library.selector(None if known.arch == "unknown" else known.arch, known.cus or None)
        device = self._selector.device
        details = known.details | {"library_folder": str(folder)}
        self.provenance = replace(
            known, backend="hipblaslt", arch=device.arch, cus=device.cus, details=details
        )
        indices = {solution.name: solution.index for solution in library.solutions(device.arch)}
        self._solutions = [
            named_solution(library.solution(int(solution.name), device.arch).name, int(solution.name))
            if solution.name.isdecimal()
            else solution._replace(solution_index=indices.get(solution.name, solution.solution_index))
            for solution in self._solutions
        ]


def _read(path: Path, samples: Samples) -> dict[str, Any]:
    """Add the file's samples, and return the fields of Provenance that it states."""
    with open_bytes(path) as stream:
        head = stream.read(_HEAD_BYTES).decode(errors="replace")
    for reader in (bench_log, tensile_csv):
        if not head.startswith("PAR1") and reader.recognises(head):
            samples.add(Sample(*sample) for sample in reader.read(path))
            described: dict[str, Any] = reader.describe(path)
            return described
    read_plain(path, samples)
    return {}


def _staged_rows(samples: NDArray[Any], pick: int, records: pa.Table) -> pa.Table:
    """The first half of each solution's repeats chooses, and the rest confirms."""
    samples = samples[np.lexsort((samples["repeat"], samples["solution"]))]
    solutions, repeats = samples["solution"], samples["repeat"]
    is_first = np.diff(solutions, prepend=-1) != 0
    owner = np.cumsum(is_first) - 1
    counted = np.cumsum(is_first | (np.diff(repeats, prepend=0) != 0) | (repeats == NO_REPEAT))
    place = counted - counted[is_first][owner]
    totals = np.maximum.reduceat(place, np.flatnonzero(is_first))[owner] + 1
    failed, is_pick = np.isnan(samples["time_us"]), solutions == pick
    columns = {
        "stage": pa.array([Stage.SEARCH, Stage.CONFIRM]).take((2 * place >= totals).astype(np.int8)),
        "status": pa.array([Status.OK, Status.REFUSED]).take(failed.astype(np.int8)),
        "repeat": pa.array(np.where(repeats == NO_REPEAT, place, repeats), pa.int32()),
        "time_us": pa.array(samples["time_us"], mask=failed),
        "is_pick": pa.array(is_pick),
        "rank": pa.array(np.ones(len(samples), np.int32), mask=~is_pick),
        "detail": pa.array([None, "the recording has no valid time"]).take(failed.astype(np.int8)),
    }
    described = records.take(solutions)
    return pa.table(columns | dict(zip(described.column_names, described.columns, strict=True)))
