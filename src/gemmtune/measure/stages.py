"""The workflow's three timing steps. Each job serves one shard of the work with a fresh worker."""

import logging
import math
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from itertools import chain
from typing import NamedTuple

from gemmtune.measure.blocks import Block
from gemmtune.measure.confirmation import confirm, is_confirmed, mark_confirmed, meet_hurdles
from gemmtune.measure.driver import Driver
from gemmtune.measure.journal import Journal, claim_journals, journal_of
from gemmtune.measure.progress import Progress
from gemmtune.measure.proposals import Proposals
from gemmtune.measure.protocol import UnsupportedProblemError
from gemmtune.measure.schedule import (
    block_cost_s,
    confirm_cost_s,
    deadline,
    search_cost_s,
    serving_order,
    step_start_s,
)
from gemmtune.measure.search import carried_finalists, find_finalists
from gemmtune.measure.token_ranges import Gap, find_gaps, timed_counts
from gemmtune.measure.trial import OutOfTimeError, PostponedError, Trial
from gemmtune.measure.worker import leased_worker
from gemmtune.problems.problem import Problem
from gemmtune.results.outcome import Verdict
from gemmtune.results.records import Request, Stage, operand_kind
from gemmtune.results.run import Run
from gemmtune.results.selection_csv import read_winners

logger = logging.getLogger(__name__)
_REMEMBERED_SOLUTIONS = 200
_REQUEST_ROUNDS = 6
_BATCH_TASKS = 10  # they share one heating of the device; a budget that ends among them loses them all

TrialOf = Callable[[Problem], Trial]


class Share(NamedTuple):
    number: int
    of: int


class Task(NamedTuple):
    problem: Problem
    cost_s: float
    work: Callable[[Trial, TrialOf], None]  # given the problem's trial, and a way to get others'


def search_shard(run: Run, driver: Driver, shard: Share) -> None:
    config = run.config
    claim_journals(run)
    earlier_winners = read_winners(config.previous) if config.previous else {}
    hints: defaultdict[object, dict[str, None]] = defaultdict(dict)
    # Confirming what was searched has to fit into the budget too.
    confirm_debt_s = step_start_s()

    def learn(journal: Journal) -> None:
        nonlocal confirm_debt_s
        remembered = hints[operand_kind(journal.problem)]
        for name in journal.facts["finalists"]:
            remembered.pop(name, None)
            remembered[name] = None
        confirm_debt_s += (
            0 if is_confirmed(journal, config.min_gain) else confirm_cost_s(journal.problem, driver)
        )

    def search(trial: Trial, _: TrialOf) -> None:
        problem, finalists = trial.journal.problem, None
        trial.require_time(confirm_debt_s)
        if earlier := earlier_winners.get(problem._replace(workspace=None)):
            finalists = carried_finalists(trial, earlier, config.min_gain)
        if finalists is None:
            latest = list(hints[operand_kind(problem)])[-_REMEMBERED_SOLUTIONS:]
            trial.journal.add_facts(
                finalists=find_finalists(trial, exhaustive=config.search == "exhaustive", hints=latest)
            )
        else:
            trial.journal.add_facts(finalists=finalists, carried=True)
        learn(trial.journal)

    tasks = []
    for problem in _planned(run, driver, shard):
        if "finalists" in (journal := journal_of(run, problem)).facts:
            learn(journal)
        else:
            tasks.append(Task(problem, search_cost_s(problem, driver, config), search))
    _serve(run, driver, shard, Stage.SEARCH, {"problems": tasks})


def confirm_shard(run: Run, driver: Driver, shard: Share) -> None:
    min_gain = run.config.min_gain

    def confirm_finalists(trial: Trial, _: TrialOf) -> None:
        confirm(trial, trial.journal.facts["finalists"], min_gain)
        mark_confirmed(trial.journal, min_gain)

    tasks = [
        Task(problem, confirm_cost_s(problem, driver), confirm_finalists)
        for problem in _planned(run, driver, shard)
        if "finalists" in (journal := journal_of(run, problem)).facts and not is_confirmed(journal, min_gain)
    ]
    _serve(run, driver, shard, Stage.CONFIRM, {"problems": tasks})


def time_requests_shard(run: Run, driver: Driver, shard: Share) -> bool:
    """Token ranges reach more applications than other tables do, so they go first. False if cut short."""
    if any(outcome.verdict == Verdict.NOT_TIMED for outcome in run.outcomes):
        logger.info("tables: nothing is timed for them while some of your own problems are not")
        return False
    requests = [
        Task(request.problem, confirm_cost_s(request.problem, driver), partial(_time_requested, request))
        for request in run.requests[shard.number :: shard.of]
    ]
    tasks = {"blocks of token counts": _block_tasks(run, driver, shard), "problems": requests}
    return _serve(run, driver, shard, Stage.TABLES, tasks)


def time_request(trial: Trial, request: Request) -> None:
    """Time beside the pick, and check, whatever the request names and the journal lacks."""
    timed = trial.journal.facts.get("requested", [])
    missing = trial.working(name for name in request.solutions if name not in timed)
    pick = trial.pick()
    unchecked = [name for name in request.check if name not in trial.journal.statuses]
    for name in trial.working([*missing, *unchecked]):
        if not trial.runs(name):
            trial.refuse(Stage.TABLES, name)
    if missing:
        trial.compare(Stage.TABLES, f"request {len(timed)}", trial.working([pick, *missing]), _REQUEST_ROUNDS)
        trial.journal.add_facts(requested=[*timed, *missing])
    for name in request.check:
        trial.is_right(Stage.TABLES, name)
    meet_hurdles(trial, Stage.TABLES, [name for name in trial.working(request.vet) if name != pick])


def planned_gaps(run: Run, driver: Driver) -> list[Gap]:
    """The busiest first: a longer kernel has more to gain, but takes as much longer to time."""
    if "Range" not in driver.table_kinds(run.config):
        return []
    calls = run.plan.calls
    return sorted(find_gaps(calls), key=lambda gap: -calls[gap.below] - calls[gap.above])


def untimed_blocks(run: Run, gap: Gap) -> list[tuple[range, Problem]]:
    """Each with the problem of its last count, whose journal says whether it is finished."""
    blocks = ((counts, gap.problem(counts[-1])) for counts in gap.blocks)
    return [(counts, top) for counts, top in blocks if timed_counts(counts, journal_of(run, top)) is None]


def _time_requested(request: Request, trial: Trial, _: TrialOf) -> None:
    time_request(trial, request)


def _block_tasks(run: Run, driver: Driver, shard: Share) -> list[Task]:
    @lru_cache(maxsize=1)
    def proposals_for(gap: Gap) -> Proposals:
        return Proposals(journal_of(run, gap.below), journal_of(run, gap.above), run.provenance.cus)

    return [
        Task(top, block_cost_s(top, driver), Block(gap, counts, proposals_for).cover)
        for gap in planned_gaps(run, driver)[shard.number :: shard.of]
        for counts, top in untimed_blocks(run, gap)
    ]


def _planned(run: Run, driver: Driver, shard: Share) -> Sequence[Problem]:
    return serving_order(run.plan.calls, driver)[shard.number :: shard.of]


def _serve(run: Run, driver: Driver, shard: Share, stage: Stage, tasks: dict[str, list[Task]]) -> bool:
    """`tasks` are by what the progress lines call them. False if the budget ran out."""
    title = f"{stage}, worker {shard.number + 1} of {shard.of}" if shard.of > 1 else stage
    ends_at = deadline(stage, run.config.budget_s, len(run.plan.calls))
    postponed: set[object] = set()
    with leased_worker(driver, run.config, run.provenance) as worker:

        def trial_of(problem: Problem, ends_at: float = ends_at) -> Trial:
            return Trial(worker, journal_of(run, problem), driver.expected_us(problem), ends_at, postponed)

        for units, some in tasks.items():
            progress = Progress(title, units, [task.cost_s for task in some], ends_at)
            with suppress(OutOfTimeError):
                _work_through(deque(some), trial_of, progress)
            # However short the budget, a run gets one problem further.
            while stage != Stage.TABLES and progress.skipped == progress.done < len(some):
                _work_through(deque([some[progress.done]]), partial(trial_of, ends_at=math.inf), progress)
            if progress.done < len(some):
                logger.warning(
                    "%s: the budget ran out after %d of %d %s", title, progress.done, len(some), units
                )
                return False
    return True


def _work_through(tasks: deque[Task], trial_of: TrialOf, progress: Progress) -> None:
    """A task that was postponed starts again once its samples are in, and finds the rest in the journal."""
    waiting: list[tuple[Task, PostponedError]] = []
    while tasks:
        task = tasks.popleft()
        try:
            task.work(trial_of(task.problem), trial_of)
        except PostponedError as postponed:
            waiting.append((task, postponed))
        except UnsupportedProblemError as reason:
            trial_of(task.problem).journal.add_facts(skipped=str(reason))
            logger.warning("skipped %s: %s", task.problem.label, reason)
            progress.advance(skipped=True)
        else:
            progress.advance()
        if waiting and (len(waiting) == _BATCH_TASKS or not tasks):
            for measure in chain.from_iterable(each.measurements for _, each in waiting):
                with suppress(UnsupportedProblemError):  # the task meets it again, and reports it
                    measure()
            tasks.extendleft(task for task, _ in reversed(waiting))
            waiting = []
