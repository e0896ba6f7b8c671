"""Recorded timings in place of a device. Every sample served is one that somebody measured."""

import glob
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Protocol

import pyarrow as pa

from gemmtune.backends.replay.foreign import ForeignRecording
from gemmtune.backends.replay.plain import is_parquet
from gemmtune.config import Config
from gemmtune.errors import GemmtuneError
from gemmtune.problems.problem import Problem
from gemmtune.records import Provenance, Stage
from gemmtune.timings import SAMPLE_SCHEMA, read_provenance, read_timings


class Recording(Protocol):
    provenance: Provenance
    problems: list[Problem]

    def rows(self, wanted: Collection[Problem]) -> Iterator[tuple[Problem, pa.Table]]:
        """Each wanted problem's rows of `timings.parquet`."""


def recording_files(source: Path) -> list[Path]:
    """`source` is a file, a glob, a run's folder, or any other folder of recordings."""
    for own in (source, source / "timings.parquet", source / "results" / "timings.parquet"):
        if own.is_file():
            return [own]
    matches = source.rglob("*") if source.is_dir() else map(Path, glob.glob(str(source)))  # noqa: PTH207
    files = sorted(path for path in matches if path.is_file() and not path.name.startswith((".", "_")))
    if not files:
        raise GemmtuneError(f"replay: no file at {source}")
    return files


def open_recording(config: Config) -> Recording:
    assert config.replay
    files = recording_files(config.replay)
    for path in files:
        if is_parquet(path) and (provenance := read_provenance(path)):
            if len(files) > 1:
                raise GemmtuneError(
                    f"{path}: a run's timings cannot be joined with other files; replay it alone"
                )
            return EarlierRun(path, provenance)
    return ForeignRecording(files, config)


class EarlierRun:
    """gemmtune's own timings, whose samples keep their stages."""

    def __init__(self, path: Path, provenance: Provenance) -> None:
        self._path = path
        self.provenance = replace(provenance, replayed=True)
        self.problems = [
            problem for problem, rows in read_timings(path) if (rows["stage"] != Stage.TABLES).any()
        ]

    def rows(self, wanted: Collection[Problem]) -> Iterator[tuple[Problem, pa.Table]]:
        tuned = set(self.problems)
        for problem, rows in read_timings(self._path):
            # The sizes that only tables asked for come along: they may be asked for again.
            if problem in wanted or problem not in tuned:
                yield problem, pa.Table.from_pandas(rows, SAMPLE_SCHEMA, preserve_index=False)
