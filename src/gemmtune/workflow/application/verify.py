"""Is the application faster? Untouched and tuned processes take turns, and are compared in pairs."""

import logging
import math
import random
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import chdir
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

import numpy as np
from scipy.special import stdtrit

from gemmtune.io.digests import HARM_FILE
from gemmtune.io.errors import GemmtuneError
from gemmtune.io.wording import rough_duration, shortened
from gemmtune.measure.progress import Progress
from gemmtune.results.capture import read_capture
from gemmtune.results.config import Config
from gemmtune.results.metric import Figure, Metric
from gemmtune.results.run import DEPLOY, read_shipped
from gemmtune.results.statistics import CONFIDENCE, paired_speedup
from gemmtune.results.verification import (
    HITS,
    WALL_TIME,
    Comparison,
    Effect,
    Verification,
    write_verification,
)
from gemmtune.ship.env_script import VERIFYING_VARIABLE
from gemmtune.ship.harm import harms_in, record_verdict
from gemmtune.workflow.application.hits import served, write_answers
from gemmtune.workflow.application.process import Command, run_command
from gemmtune.workflow.application.result import call_log_of, turned_on

logger = logging.getLogger(__name__)

_POWER = 0.8
_HANG_FACTOR, _HANG_MARGIN_S = 10, 60


def verify_run(config: Config, environ: Mapping[str, str]) -> bool:
    """The workflow's step. Returns whether it is settled."""
    HITS.unlink(missing_ok=True)
    if reason := _why_not_verified(config):
        write_verification(Verification(Effect.NOT_VERIFIED, config.command, note=reason))
        return True
    verifier = Verifier(Command(config.command, config.command_folder), DEPLOY.absolute(), environ)
    found = Verification(Effect.NOT_VERIFIED, config.command, note="env.sh left the result off")
    if verifier.added:
        found = verifier.verify(config.runs, config.metric, HITS)
    write_verification(found)
    return found.effect != Effect.NOT_VERIFIED


def _why_not_verified(config: Config) -> str | None:
    if not read_shipped()["turned_on"]:
        return "there is nothing to turn on"
    if read_capture().was_stopped:
        return "the command does not end by itself. Give `gemmtune verify` one that starts, loads and ends it"
    if not config.runs and harms_in(DEPLOY):
        return f"`runs` is 0, and the result stays off while {DEPLOY / HARM_FILE} is there"
    return None if config.runs else "`runs` is 0"


class _RunFailedError(Exception):
    def __init__(self, is_tuned: bool, cause: str) -> None:
        super().__init__(cause)
        self.is_tuned = is_tuned


class Verifier:
    def __init__(self, command: Command, deploy: Path, environ: Mapping[str, str]) -> None:
        self._command, self._deploy, self._log = command, deploy, call_log_of(deploy)
        self._untouched = self._log.untouched(environ) if self._log else dict(environ)
        with chdir(command.folder):
            self.added = turned_on(deploy, self._untouched | {VERIFYING_VARIABLE: "1"}, command.words[0])
        self._first_s = math.inf

    def verify(self, runs: int, metric: Metric | None, hits: Path | None = None) -> Verification:
        found = self._measure(runs, metric, hits)
        if self.added and found.effect != Effect.NOT_VERIFIED:
            try:
                record_verdict(self._deploy, self._command.words, found.effect if found.harms else None)
            except OSError as error:
                logger.warning("verify: %s cannot keep this verdict: %s", self._deploy, error.strerror)
            if harms_in(self._deploy):
                logger.warning("verify: the result stays off while %s is there", self._deploy / HARM_FILE)
        return found

    def _measure(self, runs: int, metric: Metric | None, hits: Path | None) -> Verification:
        """Two more runs come first, to fill the caches of each side. The tuned one counts its calls."""
        words, share, log = list(self._command.words), None, self._log if self.added else None
        run = partial(self._run, metric)
        try:
            run(False)
            rest = rough_duration((2 * runs + 1) * self._first_s)
            logger.info("verify: %d runs a side of %s, in about %s", runs, self._command, rest)
            with TemporaryDirectory(prefix="gemmtune-") as scratch:
                run(True, partial(log.recording, Path(scratch)) if log else dict)
                if log:
                    share = served(answers := log.read(Path(scratch), self._deploy), self._deploy)
                    if hits:
                        write_answers(hits, answers)
            comparison = compare(*take_turns(run, runs, random.Random()), metric)
        except _RunFailedError as error:
            effect = Effect.FAILS if error.is_tuned and self.added else Effect.NOT_VERIFIED
            return Verification(effect, words, served=share, note=f"{self._command} {error}")
        return Verification(effect_of(comparison), words, comparison, share)

    def _run(
        self, metric: Metric | None, is_tuned: bool, change: Callable[[dict[str, str]], dict[str, str]] = dict
    ) -> Figure:
        environ = change(self._untouched | (self.added if is_tuned else {}))
        limit_s = _HANG_FACTOR * self._first_s + _HANG_MARGIN_S
        with TemporaryFile("w+", errors="replace") as output:
            ending = run_command(self._command, environ, lambda pid, elapsed_s: elapsed_s > limit_s, output)
            output.seek(0)
            if ending.was_stopped:
                raise _RunFailedError(is_tuned, f"had not ended after {rough_duration(limit_s)}")
            if ending.status:
                raise _RunFailedError(is_tuned, f"{ending}, after printing {_cause_in(output)!r}")
            if math.isinf(self._first_s):
                self._first_s = ending.wall_s
            try:
                return metric.read(output) if metric else Figure(ending.wall_s)
            except GemmtuneError as error:
                raise _RunFailedError(is_tuned, str(error)) from None


def _cause_in(output: Iterable[str]) -> str:
    """The last error that Python names, or else the last line. A launcher reports after its worker does."""
    last = error = ""
    for line in map(str.strip, output):
        last = line if line and not line.startswith("gemmtune:") else last
        error = line if re.search(r"(?<!ChildFailed)(Error|Exception): ", line) else error
    return shortened(error or last, 200)


def take_turns(
    run: Callable[[bool], Figure], runs: int, rng: random.Random
) -> tuple[list[Figure], list[Figure]]:
    """Untouched and tuned. Each side goes first in half of the pairs, so neither gains by its place."""
    tuned_first = [True, False] * (runs // 2) + [rng.random() < 0.5] * (runs % 2)
    rng.shuffle(tuned_first)
    figures: tuple[list[Figure], list[Figure]] = [], []
    progress = Progress("verify", "pairs of runs", [1] * runs, math.inf)
    for first in tuned_first:
        for is_tuned in (first, not first):
            figures[is_tuned].append(run(is_tuned))
        progress.advance()
    return figures


def compare(untouched: Sequence[Figure], tuned: Sequence[Figure], metric: Metric | None) -> Comparison:
    higher_is_better = bool(metric and metric.higher_is_better)
    before, after = [each.value for each in untouched], [each.value for each in tuned]
    speedup, _, high = paired_speedup(*((after, before) if higher_is_better else (before, after)))
    assert high is not None
    # Runs that print the same few digits have no spread, yet say nothing of a smaller change.
    rounding = math.log1p(float(np.median([each.resolution / each.value for each in (*untouched, *tuned)])))
    reach, freedom = math.log(high / speedup), len(before) - 1
    for_power = 1 + float(stdtrit(freedom, _POWER) / stdtrit(freedom, (1 + CONFIDENCE) / 2))
    return Comparison(
        metric.pattern.pattern if metric else WALL_TIME,
        higher_is_better,
        before,
        after,
        speedup,
        low=speedup / math.exp(reach + rounding),
        high=speedup * math.exp(reach + rounding),
        detectable=math.expm1(reach * for_power + rounding),
    )


def effect_of(comparison: Comparison) -> Effect:
    return Effect.FASTER if comparison.low > 1 else Effect.SLOWER if comparison.high < 1 else Effect.UNCLEAR
