"""The steps in their order, with all that each reads and writes. `steps` has a function of each name."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from gemmtune.io.digests import Digests
from gemmtune.report.captions import CAPTIONS
from gemmtune.results import run as paths
from gemmtune.results.capture import CAPTURE, CAPTURE_IN_USE, CAPTURED_CALLS, input_stamp, read_capture
from gemmtune.results.forecasts import FORECASTS
from gemmtune.results.outcome import Verdict
from gemmtune.results.records import Provenance
from gemmtune.results.verification import HITS, VERIFICATION, read_verification
from gemmtune.ship.harm import harms_in
from gemmtune.vendors.registry import vendor_of

RECEIPTS = paths.RESULTS / ".steps"
BUNDLE = paths.WORK / "bundle"
PLOT_FILES = tuple(paths.PLOTS / f"{name}.png" for name in CAPTIONS)


@dataclass(frozen=True)
class Step:
    name: str
    given: tuple[str, ...]  # keys of `Pipeline.digests`: the config's, with the files that they name
    reads: tuple[Path, ...]
    writes: tuple[Path, ...] = ()  # a folder here is replaced whole
    on_device: bool = False
    left_undone: Callable[[], str | None] = lambda: None  # why it should run again on the same inputs
    runs_command: bool = False  # without `command:`, there is no such step

    @property
    def is_timing(self) -> bool:
        """It has one job for each worker, and only appends to the journal."""
        return not self.writes

    def marker(self, shard: int | str = 0) -> Path:
        """The rule's output."""
        return RECEIPTS / (f"{self.name}-{shard}.done" if self.is_timing else f"{self.name}.done")


def _untimed_problems() -> str | None:
    untimed = any(outcome.verdict == Verdict.NOT_TIMED for outcome in paths.read_outcomes())
    return "the last run's budget left problems untimed" if untimed else None


def _application_changed() -> str | None:
    """Only running an application shows what it calls now. A stopped run makes do with what can be seen."""
    if not CAPTURE_IN_USE.exists():
        return "the application may have changed since the last run finished"
    capture, digests = read_capture(), Digests()
    for name, stamp in capture.inputs.items():
        if input_stamp(Path(name), digests) != stamp:
            return f"there is a change in {name}"
    return f"{capture.library} is gone" if capture.library and not Path(capture.library).exists() else None


def release_capture() -> None:
    """A server's is kept while there is more to time, since a new one would take new requests."""
    if CAPTURE_IN_USE.exists() and not (read_capture().was_stopped and _untimed_problems()):
        CAPTURE_IN_USE.unlink()


def _loaded_library_changed() -> str | None:
    """A copy that the capture found is not among the step's `given`."""
    library = os.fsdecode(paths.CHOSEN_LIBRARY.read_bytes())
    timed = paths.read_record(paths.PROVENANCE, Provenance)
    stamp = library and not timed.replayed and vendor_of(timed.backend).installation_stamp(library)
    if stamp and stamp != paths.INSTALLATION.read_text():
        return f"there is a change in {library}"
    return None


def _failed_routes() -> str | None:
    failed = [route["name"] for route in paths.read_shipped()["routes"] if route["failed"]]
    return f"the {failed[0]} route failed last time" if failed else None


def _verdict_lost() -> str | None:
    is_lost = read_verification().harms and not harms_in(paths.DEPLOY)
    return f"{paths.DEPLOY} has lost the verdict against it" if is_lost else None


def _journal_after(step: str) -> Path:
    """A timing step's receipts say what the journal held when it ended."""
    return RECEIPTS / step


_PLAN = (paths.PROVENANCE, paths.PLAN)
_RECORDING = ("backend", "replay", "device", "library")
_MACHINE = ("installation", "extras")
_LIBRARY = (*_MACHINE, "library", "logic", "general_files", "tables", "prune", "max_kernels", "min_gain")
_TUNED = (paths.PROVENANCE, paths.INSTALLATION, paths.OUTCOMES)
_REQUESTS = (paths.REQUESTS, paths.OUTCOMES)
_TABLES = (paths.SCORES, paths.EXACT_LOGIC, paths.LOGIC, paths.VERIFIED)

STEPS = {
    step.name: step
    for step in (
        Step(
            "capture",
            ("backend", "command", "command_folder", "the environment", "capture_for_s"),
            reads=(),
            writes=(CAPTURE, CAPTURED_CALLS),
            on_device=True,
            left_undone=_application_changed,
            runs_command=True,
        ),
        Step(
            "plan",
            (*_RECORDING, *_MACHINE, "GPUs", "command", "problems", "filter", "workspace_bytes", "cache"),
            reads=(CAPTURE, CAPTURED_CALLS),
            writes=(*_PLAN, paths.INSTALLATION, paths.CHOSEN_LIBRARY),
            on_device=True,
            left_undone=_loaded_library_changed,
        ),
        Step("search", ("search", "budget_s", "previous"), _PLAN, (), True, _untimed_problems),
        Step("confirm", ("min_gain",), (_journal_after("search"),), (), True, _untimed_problems),
        Step(
            "compare",
            (*_RECORDING, "min_gain", "previous"),
            reads=(*_PLAN, _journal_after("confirm")),
            writes=(paths.TUNED_TIMINGS, paths.OUTCOMES, paths.SELECTION),
        ),
        Step(
            "fit_tables",
            _LIBRARY,
            (*_TUNED, paths.TUNED_TIMINGS),
            (paths.HOLDOUTS, paths.REQUESTS, FORECASTS),
        ),
        Step(
            "time_requests",
            ("tables", "budget_s"),
            reads=(*_REQUESTS, _journal_after("confirm")),
            on_device=True,
        ),
        Step(
            "collect",
            _RECORDING,
            reads=(*_PLAN, paths.TUNED_TIMINGS, *_REQUESTS, _journal_after("time_requests")),
            writes=(paths.TIMINGS,),
        ),
        Step(
            "score_tables",
            _LIBRARY,
            reads=(*_TUNED, paths.TIMINGS, paths.REQUESTS, paths.HOLDOUTS),
            writes=(*_TABLES, paths.REJECTED),
        ),
        Step(
            "deploy",
            (*_LIBRARY, "problems", "tunableop_validators", "directory"),
            reads=(*_TUNED, paths.TIMINGS, *_TABLES),
            writes=(paths.SHIPPED, paths.STAGING, paths.DEPLOY, paths.PREVIOUS_DEPLOY),
            on_device=True,
            left_undone=_failed_routes,
        ),
        Step(
            "verify",
            ("command", "command_folder", "the environment", "metric", "runs"),
            reads=(CAPTURE, paths.DEPLOY),
            writes=(VERIFICATION, HITS),
            on_device=True,
            left_undone=_verdict_lost,
            runs_command=True,
        ),
        Step(
            "report",
            (*_LIBRARY, "previous", "command"),
            reads=(*_TUNED, paths.PLAN, paths.TIMINGS, paths.SCORES, paths.SHIPPED, FORECASTS, VERIFICATION),
            writes=(paths.SUMMARY, paths.REPORT, *PLOT_FILES),
        ),
    )
}
