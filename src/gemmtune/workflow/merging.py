"""Joining finished runs into one recording, with the config that replays it."""

import logging
import shutil
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from itertools import groupby
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import yaml

from gemmtune.io.csvio import write_csv
from gemmtune.io.errors import GemmtuneError
from gemmtune.io.files import write_bytes, write_text
from gemmtune.io.wording import counted, shortened
from gemmtune.measure.confirmation import VETTED_GAIN, vetted_gain_of
from gemmtune.measure.journal import CONTENT_DIGEST
from gemmtune.measure.regimes import LoadConfirmation, SustainedLoad
from gemmtune.problems.columns import PROBLEM_COLUMNS
from gemmtune.problems.problem import Problem
from gemmtune.problems.resizing import with_tokens
from gemmtune.problems.workload import Workload
from gemmtune.report.closing import verification_of
from gemmtune.report.finished_run import FinishedRun, ProblemResult, read_run
from gemmtune.results.merged import MERGED, MERGED_FROM, SHIPPED_BEFORE
from gemmtune.results.outcome import Verdict
from gemmtune.results.records import Provenance, Stage, Status
from gemmtune.results.run import DEPLOY, RESULTS, TIMINGS, results_folder
from gemmtune.results.timings import SAMPLE_SCHEMA, read_provenance, read_timings, write_timings
from gemmtune.ship.harm import harms_in

logger = logging.getLogger(__name__)

_DECIDING_STAGES = [Stage.SEARCH.value, Stage.PLAYOFF.value, Stage.CONFIRM.value]
_WORST_FIRST = (Verdict.NOT_TIMED, Verdict.FAILED, Verdict.NO_PICK, Verdict.TIE, Verdict.WIN)


def merge_runs(out: Path, paths: Sequence[Path]) -> Path:
    """Write `out`/merged/, and return the config in it. Nothing is written unless all runs fit together."""
    folders = list({folder.resolve(): folder for folder in map(results_folder, paths)}.values())
    _refuse_overwriting(out, folders)
    runs = list(map(read_run, folders))
    provenance = _common_provenance(folders)
    workload, judges = Workload(), dict[Problem, FinishedRun]()
    for run in runs:
        found = verification_of(run.summary)
        if harms := [found.effect] if found and found.harms else harms_in(run.folder / DEPLOY.name):
            verdict = harms[0].partition(",")[0]
            raise GemmtuneError(f"{run.folder}: its verdict was `{verdict}`; leave this run out")
        for problem, result in run.results.items():
            workload.calls[problem] = workload.calls.get(problem, 0) + result.calls
            if result.layer:
                workload.name(problem, result.layer)
            if _merit(result) > _merit(judges.setdefault(problem, run).results[problem]):
                judges[problem] = run
    folder = out / MERGED
    write_timings(folder / TIMINGS.name, provenance, _joined_rows(runs, judges))
    rows = ([*problem, calls, workload.layers.get(problem)] for problem, calls in workload.calls.items())
    write_csv(folder / "problems.csv", [*PROBLEM_COLUMNS, "calls", "layer"], rows)
    _copy_shipped(folders, out / SHIPPED_BEFORE)
    kinds = {table["kind"] for run in runs for table in run.summary["tables"]["tables"]}
    config = {
        "replay": TIMINGS.name,
        "problems": ["problems.csv"],
        "min_gain": max(run.summary["min_gain"] for run in runs),
        "max_kernels": min(filter(None, (run.summary.get("max_kernels") for run in runs)), default=None),
        "tables": sorted(kinds) or "none",
    }
    write_text(folder / "config.yaml", yaml.safe_dump(config))
    shared = sum(count > 1 for count in Counter(problem for run in runs for problem in run.results).values())
    problems, sources = counted(len(judges), "problem"), counted(len(runs), "run")
    logger.info("merge: %s from %s, %d of them in several", problems, sources, shared)
    return folder / "config.yaml"


def _copy_shipped(folders: Sequence[Path], copies: Path) -> None:
    shutil.rmtree(copies, ignore_errors=True)
    for number, deploy in enumerate(folder / DEPLOY.name for folder in folders):
        for file in deploy.glob("*/*.csv"):
            write_bytes(copies / str(number) / file.relative_to(deploy), file.read_bytes())


def _refuse_overwriting(out: Path, folders: Sequence[Path]) -> None:
    for folder in folders:
        if (out / RESULTS).resolve().is_relative_to(folder.resolve()):
            raise GemmtuneError(f"{out}: merging would overwrite its input {folder}; give a new folder first")
    recording = out / MERGED / TIMINGS.name
    earlier = read_provenance(recording) if recording.is_file() else None
    is_taken = any(any((out / name).glob("*")) for name in (RESULTS, MERGED))
    if is_taken and not (earlier and MERGED_FROM in earlier.details):
        raise GemmtuneError(f"{out}: holds results that no merge wrote; give a new folder first")


def _common_provenance(folders: Sequence[Path]) -> Provenance:
    first, *others = filter(None, (read_provenance(folder / TIMINGS.name) for folder in folders))
    known = _identity(first)
    for folder, other in zip(folders[1:], others, strict=True):
        for key, value in _identity(other).items():
            if value != known.setdefault(key, value):
                new, old = (shortened(str(each), 200) for each in (value, known[key]))
                raise GemmtuneError(
                    f"{folder}: its {key} is {new}, but that of {folders[0]} is {old}. "
                    "Only runs of one build, GPU and settings can be merged"
                )
    details = first.details | {key: known[key] for key in known.keys() & {CONTENT_DIGEST}}
    details[VETTED_GAIN] = str(max(map(vetted_gain_of, [first, *others])))
    details[MERGED_FROM] = ", ".join(map(str, folders))
    return replace(first, details=details, chip_id=known.get("chip_id"))


def _identity(provenance: Provenance) -> dict[str, Any]:
    """What merged runs must share, without what an older run did not record."""
    facts = asdict(provenance) | {
        CONTENT_DIGEST: provenance.details.get(CONTENT_DIGEST),
        "details": None,
        "replayed": None,
    }
    return {key: fact for key, fact in facts.items() if fact is not None}


def _merit(result: ProblemResult) -> tuple[int, float]:
    pick, winner = map(result.timed.get, ("pick", "winner"))
    rank = _WORST_FIRST.index(result.verdict) if result.verdict in _WORST_FIRST else -1
    return rank, pick.time_us / winner.time_us if pick and winner else 0


def _joined_rows(
    runs: Sequence[FinishedRun], judges: dict[Problem, FinishedRun]
) -> Iterator[tuple[Problem, pa.Table]]:
    """Samples of two runs cannot be paired, so one run's samples judge each problem."""
    added: defaultdict[Problem, list[pd.DataFrame]] = defaultdict(list)
    taken: defaultdict[Problem, set[int]] = defaultdict(set)
    for problem in judges:
        taken[with_tokens(problem, 1)].add(problem.n)
    for run in runs:
        for problem, rows in read_timings(run.folder / TIMINGS.name):
            serves = rows["status"] == Status.SERVES
            if judges.get(problem) is not run:
                added[problem].append(_without_verdict(rows[~serves]))
            if serves.any():
                added[problem].append(_unclaimed(rows[serves], taken[with_tokens(problem, 1)]))
    for run in runs:
        for problem, rows in read_timings(run.folder / TIMINGS.name):
            if judges.get(problem) is run:
                yield problem, _stacked([rows[rows["status"] != Status.SERVES], *added.pop(problem, [])])
    yield from ((problem, _stacked(parts)) for problem, parts in added.items())


def _without_verdict(rows: pd.DataFrame) -> pd.DataFrame:
    """What tables and ranges rest on, and all that speaks against a solution."""
    is_deciding = rows["stage"].isin(_DECIDING_STAGES)
    stages = rows["stage"].replace(LoadConfirmation.stage, SustainedLoad.stage)
    kept = rows.assign(stage=stages.mask(is_deciding, Stage.TABLES.value))
    return kept[~(is_deciding & rows["status"].isin([Status.OK.value, Status.SKIPPED.value]))]


def _unclaimed(serves: pd.DataFrame, taken: set[int]) -> pd.DataFrame:
    """Ranges cut around the tuned counts and earlier ranges, since those that overlap are not shipped."""
    pieces = []
    for detail in serves["detail"]:
        first, last = map(int, detail.split("-"))
        stretches = (
            list(run) for is_taken, run in groupby(range(first, last + 1), taken.__contains__) if not is_taken
        )
        pieces.append([f"{counts[0]}-{counts[-1]}" for counts in stretches])
        taken.update(range(first, last + 1))
    return serves.assign(detail=pd.Series(pieces, serves.index)).explode("detail").dropna(subset="detail")


def _stacked(parts: Sequence[pd.DataFrame]) -> pa.Table:
    """Equal repeats mean samples taken side by side, so each part's are numbered on from the last's."""
    tables, first_repeat = [], 0
    for rows in parts:
        rows = rows.assign(repeat=rows["repeat"] + first_repeat)
        first_repeat = int(max([first_repeat - 1, *rows["repeat"].dropna()])) + 1
        tables.append(pa.Table.from_pandas(rows, SAMPLE_SCHEMA, preserve_index=False))
    return pa.concat_tables(tables)
