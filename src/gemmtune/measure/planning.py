"""The first step: find the device and the problems, and say what will run before anything is timed."""

import logging

from gemmtune.config import Config, default_dtype
from gemmtune.errors import GemmtuneError
from gemmtune.measure.journal import Journal
from gemmtune.measure.schedule import confirm_cost_s, search_cost_s
from gemmtune.measure.stages import journal_folder
from gemmtune.measure.worker import WorkerFaultError, leased_worker
from gemmtune.problems import load_workload
from gemmtune.problems.filters import apply_filter
from gemmtune.problems.problem import Problem
from gemmtune.problems.workload import Workload
from gemmtune.run import Plan, Run, write_plan, write_provenance
from gemmtune.selection_csv import read_winners
from gemmtune.wording import counted, rough_duration

logger = logging.getLogger(__name__)
_OBJECTION_TIMEOUT_S = 120


def plan(run: Run, workers: int) -> None:
    config = run.config
    workload = _plan_replay(config) if config.backend == "replay" else _plan_timing(config)
    if config.filter:
        workload = apply_filter(workload, config.filter)
    if not workload.calls:
        raise GemmtuneError("; ".join(["no problem is left to tune", *workload.describe_skipped()]))
    write_plan(Plan(workload.calls, dict(workload.skipped)))
    for line in workload.describe_skipped():
        logger.warning(line)
    provenance = run.provenance
    what = f"{counted(len(workload.calls), 'problem')} ({counted(sum(workload.calls.values()), 'call')})"
    if provenance.replayed:
        logger.info("plan: %s, replayed from %s", what, config.replay)
        return
    logger.info("plan: %s on %s, with %s", what, provenance.device, provenance.backend)
    if warning := provenance.details.get("warning"):
        logger.warning("warning: %s", warning)
    new = [
        problem
        for problem in workload.calls
        if "confirmed" not in Journal(journal_folder(run), problem).facts
    ]
    cost_s = (
        sum(search_cost_s(problem, config) + confirm_cost_s(problem, config) for problem in new) / workers
    )
    budget = f", within a budget of {rough_duration(config.budget_s)}" if config.budget_s else ""
    logger.info(
        "plan: %d still to time, with %s search on %s: roughly %s%s",
        *(len(new), config.search, counted(workers, "worker"), rough_duration(cost_s), budget),
    )


def _plan_timing(config: Config) -> Workload:
    workload = _configured_workload(config, config.backend)
    for key in ("library", "logic"):
        if getattr(config, key) and config.backend != "hipblaslt":
            logger.warning(
                "warning: `%s:` is for hipBLASLt, and the %s backend ignores it", key, config.backend
            )
    if config.previous:
        read_winners(config.previous)  # a wrong path should fail before any timing
    with leased_worker(config) as worker:
        write_provenance(worker.provenance)

        def objection(problem: Problem) -> str | None:
            try:
                reason: str | None = worker.call(None, "objection", problem, timeout_s=_OBJECTION_TIMEOUT_S)
            except WorkerFaultError as fault:
                return f"the library {fault.status} when given the problem: {fault}"
            return reason

        return workload.without(objection)


def _plan_replay(config: Config) -> Workload:
    from gemmtune.backends.replay import open_recording  # pandas is slow to import

    recording = open_recording(config)
    write_provenance(recording.provenance)
    recorded = Workload(dict.fromkeys(recording.problems, 1))
    if not config.problems:
        return recorded
    # The recording's workspace stands, whatever this run offers: its samples were taken with that one.
    by_call = {problem._replace(workspace=None): problem for problem in recorded.calls}
    wanted = _configured_workload(config, recording.provenance.backend)
    workload = Workload(skipped=wanted.skipped)
    for problem, calls in wanted.calls.items():
        found = problem if problem in recorded.calls else by_call.get(problem._replace(workspace=None))
        workload.add(found or "not in the recording", calls)
    return workload


def _configured_workload(config: Config, backend: str) -> Workload:
    loaded = load_workload(config.problems, default_dtype=default_dtype(backend))
    workload = Workload(skipped=loaded.skipped)
    for problem, calls in loaded.calls.items():
        workload.add(config.with_workspace(problem, backend), calls)
    return workload
