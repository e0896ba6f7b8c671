"""Gathering the journals, or a recording, into Parquet."""

import shutil
from collections.abc import Iterable, Iterator, Sequence

import pyarrow as pa

from gemmtune.backends.replay import open_recording
from gemmtune.files import replacing
from gemmtune.measure.journal import ROW_FIELDS, Journal
from gemmtune.measure.stages import journal_folder
from gemmtune.problems.problem import Problem
from gemmtune.records import Solution, Stage, Status
from gemmtune.run import TIMINGS, TUNED_TIMINGS, Run
from gemmtune.timings import SAMPLE_SCHEMA, write_timings

_TUNING_STAGES = (Stage.SEARCH, Stage.PLAYOFF, Stage.CONFIRM)


def collect_tuned(run: Run) -> None:
    """What the comparison and the fitting start from."""
    if run.provenance.replayed:
        problems = open_recording(run.config).rows(run.plan.calls)
    else:
        problems = _journalled(run, run.plan.calls, _TUNING_STAGES)
    write_timings(TUNED_TIMINGS, run.provenance, problems)


def collect_all(run: Run) -> None:
    """The same, with what the fitted tables asked for."""
    if run.provenance.replayed:
        with replacing(TIMINGS) as temporary:
            shutil.copyfile(TUNED_TIMINGS, temporary)
        return
    problems = dict.fromkeys([*run.plan.calls, *(request.problem for request in run.requests)])
    write_timings(TIMINGS, run.provenance, _journalled(run, problems, tuple(Stage)))


def _journalled(
    run: Run, problems: Iterable[Problem], stages: Sequence[Stage]
) -> Iterator[tuple[Problem, pa.Table]]:
    folder = journal_folder(run)
    for problem in problems:
        journal = Journal(folder, problem)
        planned = problem in run.plan.calls
        rows = journal_table(journal, stages if planned else [Stage.TABLES])
        if planned and not ("confirmed" in journal.facts and len(rows)):
            usual = "no valid kernel" if "confirmed" in journal.facts else "the time budget ran out"
            reason = journal.facts.get("skipped", usual)
            skipped = {"stage": Stage.SEARCH, "status": Status.SKIPPED, "is_pick": False, "detail": reason}
            rows = pa.concat_tables([rows, pa.Table.from_pylist([skipped], rows.schema)])
        if len(rows):
            yield problem, rows


def journal_table(journal: Journal, stages: Sequence[Stage]) -> pa.Table:
    """The stages' samples and statuses, as rows of `timings.parquet`."""
    rows = [row for row in journal.rows() if row[1] in stages]
    columns = {field: [row[place] for row in rows] for place, field in enumerate(ROW_FIELDS)}
    pick, names = journal.facts.get("pick"), columns["solution"]
    ranks = {pick: 1} | {name: rank for rank, name in enumerate(journal.facts.get("ranking", []), 1)}
    columns["is_pick"] = [name == pick for name in names]
    columns["rank"] = [ranks.get(name) for name in names]
    solutions = [journal.solutions[name] for name in names]
    for place, field in enumerate(Solution._fields[1:], 1):
        columns[field] = [solution[place] for solution in solutions]
    return pa.table({field.name: pa.array(columns[field.name], field.type) for field in SAMPLE_SCHEMA})
