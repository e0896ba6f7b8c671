"""One job of a rule, in a process of its own."""

import atexit
import gc
import logging
import os
import shutil
import signal
import sys
from functools import partial

from gemmtune.io.errors import GemmtuneError, one_line
from gemmtune.io.files import write_text
from gemmtune.results.capture import CAPTURE
from gemmtune.results.run import PLOTS, REPORT, STARTED_VARIABLE, SUMMARY, Run
from gemmtune.workflow import steps
from gemmtune.workflow.chain import BUNDLE, PLOT_FILES, STEPS, Step, release_capture
from gemmtune.workflow.ownership import doubtful_files, set_aside
from gemmtune.workflow.pipeline import FAILURE, Pipeline, take_over
from gemmtune.workflow.receipts import Receipts


def main(name: str, shard: int = 0) -> int:
    logging.basicConfig(format="%(message)s")
    logging.getLogger("gemmtune").setLevel(logging.INFO)
    # Collecting garbage during the imports and at exit would take a quarter of a short job's time.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    try:
        pipeline = take_over()
        if CAPTURE.exists():  # a budget starts when the capture ends
            started = max(float(os.environ[STARTED_VARIABLE]), CAPTURE.stat().st_mtime)
            os.environ[STARTED_VARIABLE] = str(started)
        run_if_due(pipeline, STEPS[name], shard)
        if name == "report":
            _copy_for_bundling()
            release_capture()
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except (GemmtuneError, OSError) as error:
        try:
            write_text(FAILURE, f"{one_line(error)}\n")
        except OSError:
            print(one_line(error), file=sys.stderr)
        return 1
    return 0


def run_if_due(pipeline: Pipeline, step: Step, shard: int = 0) -> bool:
    """Snakemake starts every step after one that is due, but that one may have written the same again."""
    receipts = Receipts(pipeline.digests)
    if step.name not in pipeline.forced and not receipts.why_due(step):
        return False
    set_aside(doubtful_files(step, receipts), "is not as a run left it", receipts)
    arguments = [shard, pipeline.workers] if step.is_timing else [pipeline.workers] * (step.name == "plan")
    work = partial(getattr(steps, step.name), Run(pipeline.config()), *arguments)
    receipts.record(step, shard, pipeline.shards(step), work)
    return True


def _copy_for_bundling() -> None:
    (BUNDLE / PLOTS.name).mkdir(parents=True, exist_ok=True)
    for file in (REPORT, SUMMARY, *PLOT_FILES):
        if file.exists():
            shutil.copyfile(file, BUNDLE / file.relative_to(REPORT.parent))
