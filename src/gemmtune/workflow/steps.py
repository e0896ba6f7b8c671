"""One function for each rule. Each imports what it needs, since every step is a process of its own."""

import logging
import os
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from gemmtune.io.files import write_bytes, write_text
from gemmtune.results.config import Config
from gemmtune.results.run import CHOSEN_LIBRARY, INSTALLATION, JOURNAL, TIMINGS, TUNED_TIMINGS, Run
from gemmtune.vendors.registry import VENDORS, vendor_of
from gemmtune.vendors.vendor import Vendor
from gemmtune.workflow.chain import PLOT_FILES
from gemmtune.workflow.lifetime import users_environment

if TYPE_CHECKING:
    from gemmtune.measure.source import Source


def capture(run: Run) -> None:
    from gemmtune.workflow.application.capture import capture

    vendor = vendor_of(run.config.backend)
    log = vendor.call_log()
    assert log
    capture(run.config, log, vendor.title, users_environment())


def plan(run: Run, workers: int) -> None:
    from gemmtune.measure import planning

    planning.plan(run, _source(run), workers)
    library_folder = str(run.config.library) if run.config.library else None
    write_bytes(CHOSEN_LIBRARY, os.fsencode(library_folder or ""))
    write_text(INSTALLATION, vendor_of(run.config.backend).installation_stamp(library_folder))


def preview_plan(config: Config, workers: int) -> None:
    """Log the plan, and leave the run's folder as it is."""
    vendor, journal = vendor_of(config.backend), JOURNAL.absolute()
    if vendor.extra and not vendor.visible_gpus(os.environ):
        from gemmtune.problems import load_workload

        workload = load_workload(config.problems, default_dtype=vendor.default_dtype, filter=config.filter)
        logging.getLogger(__name__).info("plan: up to %d problems; the rest takes a GPU", len(workload.calls))
        return
    with TemporaryDirectory() as scratch, chdir(scratch):
        JOURNAL.parent.mkdir()
        JOURNAL.symlink_to(journal)
        plan(Run(config), workers)


def search(run: Run, shard: int, workers: int) -> None:
    from gemmtune.measure.stages import Share, search_shard

    search_shard(run, _vendor(run), Share(shard, workers))


def confirm(run: Run, shard: int, workers: int) -> None:
    from gemmtune.measure.stages import Share, confirm_shard

    confirm_shard(run, _vendor(run), Share(shard, workers))


def compare(run: Run) -> None:
    from gemmtune.measure import verdict

    _write_timings(TUNED_TIMINGS, run, _source(run))
    verdict.compare(run)


def fit_tables(run: Run) -> None:
    from gemmtune.tables import fit

    fit.fit_tables(run, _vendor(run).target(run), _vendor(run).table_kinds(run.config))


def time_requests(run: Run, shard: int, workers: int) -> bool:
    """False if the budget cut it short."""
    from gemmtune.measure.stages import Share, time_requests_shard

    return time_requests_shard(run, _vendor(run), Share(shard, workers))


def collect(run: Run) -> None:
    _write_timings(TIMINGS, run, _source(run, with_tables=True))


def score_tables(run: Run) -> None:
    from gemmtune.tables import score

    score.score_tables(run, _vendor(run).target(run), _vendor(run).table_kinds(run.config))


def deploy(run: Run) -> None:
    from gemmtune.ship import shipping

    shipping.deploy(run, _vendor(run).routes(run))


def verify(run: Run) -> bool:
    """False if the command failed untouched, which is worth another try."""
    from gemmtune.workflow.application.verify import verify_run

    return verify_run(run.config, users_environment())


def report(run: Run) -> None:
    from gemmtune.report.step import write_report
    from gemmtune.results.forecasts import stored_predictors

    for plot in PLOT_FILES:  # not every run has every plot
        plot.unlink(missing_ok=True)
    predictors = [each for vendor in VENDORS for each in vendor.predictors(run)]
    write_report(run, _vendor(run), [*predictors, *stored_predictors(run.provenance.cus)])


def _write_timings(path: Path, run: Run, source: "Source") -> None:
    from gemmtune.measure.confirmation import with_vetted_gain
    from gemmtune.results.timings import write_timings

    write_timings(
        path, with_vetted_gain(run.provenance, run.config.min_gain), source.rows(run, run.plan.calls)
    )


def _vendor(run: Run) -> Vendor:
    """In a replay, the one whose library was recorded."""
    return vendor_of(run.provenance.backend)


def _source(run: Run, with_tables: bool = False) -> "Source":
    from gemmtune.measure.device_source import DeviceSource
    from gemmtune.measure.recordings import Recording

    if run.config.replay:
        return Recording(run.config, VENDORS)
    return DeviceSource(vendor_of(run.config.backend), with_tables)
