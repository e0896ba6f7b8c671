"""A device as a source of samples. The timing steps leave them in the journal."""

import logging
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

import pyarrow as pa

from gemmtune.io.wording import counted, rough_duration
from gemmtune.measure.confirmation import is_confirmed
from gemmtune.measure.driver import Driver
from gemmtune.measure.journal import CONTENT_DIGEST, Journal, JournalRow, journal_of
from gemmtune.measure.planning import describe_calls
from gemmtune.measure.schedule import block_cost_s, confirm_cost_s, search_cost_s
from gemmtune.measure.source import configured_workload
from gemmtune.measure.stages import planned_gaps, untimed_blocks
from gemmtune.measure.token_ranges import step_of, timed_counts
from gemmtune.measure.worker import WorkerFaultError, leased_worker, with_second_chance
from gemmtune.problems.problem import Problem, unsupported
from gemmtune.problems.workload import Workload
from gemmtune.results.config import Config
from gemmtune.results.records import OUT_OF_TIME, Candidate, Provenance, Stage, Status
from gemmtune.results.run import Run
from gemmtune.results.selection_csv import read_winners
from gemmtune.results.timings import SAMPLE_SCHEMA

logger = logging.getLogger(__name__)
_OBJECTION_TIMEOUT_S = 120
_BLOCK_STATUSES = (Status.SERVES, Status.PROBE)


class DeviceSource:
    def __init__(self, driver: Driver, with_tables: bool) -> None:
        """Tables are fitted without what was timed to score them, so that fitting again asks for no more."""
        self._driver, self._with_tables = driver, with_tables

    def survey(self, config: Config) -> tuple[Provenance, Workload]:
        driver = self._driver
        workload = configured_workload(config, driver).without(lambda p: unsupported(p, driver.attributes))
        for key in ("library", "logic"):
            if getattr(config, key) and key not in driver.config_keys:
                logger.warning("warning: the %s backend ignores `%s:`", driver.backend, key)
        if config.previous:
            read_winners(config.previous)  # a wrong path should fail before any timing
        with leased_worker(driver, config) as worker:

            def objection(problem: Problem) -> str | None:
                try:
                    return with_second_chance(lambda: worker.served(_OBJECTION_TIMEOUT_S).objection(problem))
                except WorkerFaultError as fault:
                    return f"the library {fault.status} when given the problem: {fault}"

            provenance = worker.provenance
            if content := driver.content_digest(provenance):
                provenance.details[CONTENT_DIGEST] = content
            # Asking for all of the device is the same call as not asking.
            workload = workload.changed(
                lambda p: p._replace(sm_count=0) if p.sm_count >= provenance.cus else p
            )
            return provenance, workload.without(objection)

    def describe_plan(self, run: Run, workers: int) -> Sequence[str]:
        config, provenance, driver = run.config, run.provenance, self._driver
        new = [each for each in run.plan.calls if not is_confirmed(journal_of(run, each), config.min_gain)]
        cost_s = sum(search_cost_s(each, driver, config) + confirm_cost_s(each, driver) for each in new)
        budget = f", within a budget of {rough_duration(config.budget_s)}" if config.budget_s else ""
        warnings = [
            provenance.details.get("warning"),
            *driver.plan_warnings(config, provenance, list(run.plan.calls)),
        ]
        blocks = [top for gap in planned_gaps(run, driver) for _, top in untimed_blocks(run, gap)]
        blocks_s = sum(block_cost_s(top, driver) for top in blocks)
        limit = "as far as the budget goes" if config.budget_s else "which `tables=none` leaves out"
        ranges = (
            f"plan: then the token counts in between, in {counted(len(blocks), 'block')}: "
            f"roughly {rough_duration(blocks_s / workers)} more, {limit}"
        )
        return [
            f"plan: {describe_calls(run)} on {provenance.device}, with {provenance.backend}",
            *(f"warning: {warning}" for warning in warnings if warning),
            f"plan: {len(new)} still to time, with {config.search} search on {counted(workers, 'worker')}: "
            f"roughly {rough_duration(cost_s / workers)}{budget}",
            *[ranges] * bool(blocks),
        ]

    def rows(self, run: Run, problems: Collection[Problem]) -> Iterator[tuple[Problem, pa.Table]]:
        yield from (
            _planned_rows(run, each, None if self._with_tables else Stage.TABLES) for each in problems
        )
        for gap in planned_gaps(run, self._driver) if self._with_tables else ():
            for block in gap.blocks:
                for n in timed_counts(block, journal_of(run, gap.problem(block[-1]))) or ():
                    yield from _block_rows(journal_of(run, gap.problem(n)), block)


def _planned_rows(run: Run, problem: Problem, left_out: Stage | None) -> tuple[Problem, pa.Table]:
    journal = journal_of(run, problem)
    rows = journal_table(journal, lambda row: row.stage != left_out and row.status not in _BLOCK_STATUSES)
    is_finished = is_confirmed(journal, run.config.min_gain)
    if not (is_finished and len(rows)):
        reason = journal.facts.get("skipped", "no valid kernel" if is_finished else OUT_OF_TIME)
        skipped = {"stage": Stage.SEARCH, "status": Status.SKIPPED, "is_pick": False, "detail": reason}
        rows = pa.concat_tables([rows, pa.Table.from_pylist([skipped], rows.schema)])
    return problem, rows


def _block_rows(journal: Journal, block: range) -> Iterator[tuple[Problem, pa.Table]]:
    """The count may have been a tuned one, or in another block, when the run had other problems."""

    def is_wanted(row: JournalRow) -> bool:
        if row.status in _BLOCK_STATUSES:
            return row.step == step_of(block)
        return row.stage not in (Stage.SEARCH, Stage.PLAYOFF, Stage.CONFIRM) or row.status != Status.OK

    if len(rows := journal_table(journal, is_wanted)):
        yield journal.problem, rows


def journal_table(journal: Journal, is_wanted: Callable[[JournalRow], bool] | None = None) -> pa.Table:
    """The journal's samples and statuses, as rows of `timings.parquet`."""
    rows = list(filter(is_wanted, journal.rows()))
    columns: dict[str, list[Any]] = {
        field: [row[place] for row in rows] for place, field in enumerate(JournalRow._fields)
    }
    pick, names = journal.facts.get("pick"), columns["solution"]
    ranks = {pick: 1} | {name: rank for rank, name in enumerate(journal.facts.get("ranking", []), 1)}
    columns["is_pick"] = [name == pick for name in names]
    columns["rank"] = [ranks.get(name) for name in names]
    solutions = [journal.solutions[name] for name in names]
    for place, field in enumerate(Candidate._fields[1:], 1):
        columns[field] = [solution[place] for solution in solutions]
    return pa.table({field.name: pa.array(columns[field.name], field.type) for field in SAMPLE_SCHEMA})
