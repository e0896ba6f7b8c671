"""The score step: put each table through the gate, write it where it belongs, and read the logic back."""

import shutil
from collections.abc import Collection, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from gemmtune.io.errors import GemmtuneError
from gemmtune.io.files import write_json, write_text
from gemmtune.io.wording import baseline_name
from gemmtune.results.run import LOGIC, REJECTED, RESULTS, SCORES, TIMINGS, VERIFIED, Run
from gemmtune.results.verified import TokenRange, write_ranges
from gemmtune.tables.gate import AS_ADVICE, IN_APPLICATIONS, Score, not_enough_data, score_holdouts
from gemmtune.tables.holdouts import Holdout, read_holdouts
from gemmtune.tables.kernels import kernel_curve, pool
from gemmtune.tables.measurements import Measurements, read_measurements
from gemmtune.tables.ranges import Confirmed, read_confirmed, score_confirmed, score_recorded, with_own_keys
from gemmtune.tables.target import GENERAL_KINDS, PREDICTION, RANGE, Table, Target


class Judged(NamedTuple):
    kind: str
    table: Table | None
    score: Score
    ranges: Sequence[TokenRange] = ()


def score_tables(run: Run, target: Target, kinds: Collection[str]) -> None:
    for folder in (LOGIC, REJECTED, VERIFIED):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
    holdouts = read_holdouts()
    timed = read_measurements(TIMINGS, run.outcomes, target.family_of)
    # A replay of a run's own timings is held to the rules of the run.
    from_device = not run.provenance.replayed or any(data.checked for data in timed.values())
    families = {
        family: _shippable(target.usable(family, data), from_device) for family, data in timed.items()
    }
    confirmed = read_confirmed(TIMINGS, target.family_of)
    exact = target.write_exact(families, LOGIC)
    baseline = baseline_name(run.provenance.pick_source)
    entries = []
    active: dict[str, list[Table]] = {}
    ranges: list[TokenRange] = []
    for family, data in families.items():
        by_kind = holdouts.get(family, {})
        if from_device:
            by_kind = {kind: _timed_holdouts(run, timed[family], each) for kind, each in by_kind.items()}
        with threadpool_limits(1):
            judged = [
                _judge_general(run, target, kind, family, timed[family], data, by_kind.get(kind))
                for kind in GENERAL_KINDS
                if kind in kinds
            ]
        if RANGE in kinds:
            own = confirmed.get(family, Confirmed([], [])) if from_device else None
            judged.append(_judge_ranges(run, target, family, timed[family], data, own))
        active[family] = []
        has_general = False
        for each in sorted(judged, key=lambda each: (not each.score.passed, -(each.score.speedup_low or 0))):
            # A Range covers only its shapes. Behind it, the surest general table answers.
            is_opt_in = bool(each.table and each.table.is_opt_in)
            entry = _write(each, is_active=is_opt_in or each.kind == RANGE or not has_general)
            entries.append({"family": family, "baseline": baseline} | entry)
            if each.table and entry["active"]:
                # In the order in which a library asks them, whichever scored better.
                active[family].insert(0 if each.kind == RANGE else len(active[family]), each.table)
                has_general |= each.kind != RANGE and not is_opt_in
            ranges += each.ranges
    target.finish(LOGIC, active, families)
    write_ranges(ranges)
    curves = {family: kernel_curve(data.tuned, run.config.max_kernels) for family, data in timed.items()}
    scores = {
        "tables": entries,
        "kernel_curves": [
            {"family": family, "kernels": list(range(1, len(shares) + 1)), "share_of_best": shares}
            for family, shares in curves.items()
            if shares
        ],
        "exact_files": _in_results(exact.files),
        "notes": exact.notes,
    }
    write_json(SCORES, scores)


def _shippable(data: Measurements, from_device: bool) -> Measurements:
    """Another tool's timings cannot be checked. On a device, no solution ships before its output has been."""
    return data.only(data.checked.__contains__) if from_device else data


def _judge_general(
    run: Run,
    target: Target,
    kind: str,
    family: str,
    timed: Measurements,
    data: Measurements,
    holdouts: Sequence[Holdout] | None,
) -> Judged:
    """Scored as fitted without the scored sizes, and then fitted again on all."""
    if reason := target.why_not(kind, family):
        return Judged(kind, None, Score(False, reason, 0))
    if holdouts is None:
        table = target.unfitted(family, data) if kind == PREDICTION else None
        return Judged(kind, table, not_enough_data(data.tuned.size_count))
    tail = IN_APPLICATIONS if target.reaches_applications else AS_ADVICE
    score = score_holdouts(timed, holdouts, baseline_name(run.provenance.pick_source), tail)
    if not (table := target.fit(kind, family, data.tuned)) and score.passed:
        reason = "with all the sizes, and only checked solutions, there is nothing to put in it"
        score = replace(score, passed=False, reason=reason)
    return Judged(kind, table, score)


def _judge_ranges(
    run: Run,
    target: Target,
    family: str,
    timed: Measurements,
    data: Measurements,
    confirmed: Confirmed | None,
) -> Judged:
    """The ranges may reach an application by another route, where the library's table cannot hold them."""
    baseline, allowed = baseline_name(run.provenance.pick_source), _shippable(timed, confirmed is not None)
    if run.config.max_kernels:
        allowed = allowed.only(set(pool(data.tuned, run.config.max_kernels).names).__contains__)
    if confirmed is not None:
        ranges = score_confirmed(confirmed, timed, set(allowed.names), baseline)
    else:
        ranges = score_recorded(
            data.only(allowed.column_of.__contains__), timed, run.provenance.cus, baseline
        )
    score, table = ranges.score, None
    if reason := target.why_not(RANGE, family):
        score = replace(score, reason=f"{score.reason}; no table is written: {reason}")
    elif intervals := with_own_keys(ranges.intervals, data):
        table = target.range_table(family, data, intervals)
    return Judged(RANGE, table, score, ranges.proven if score.passed else ())


def _timed_holdouts(run: Run, data: Measurements, holdouts: Sequence[Holdout]) -> list[Holdout]:
    """Without those that the time budget cut off: an untimed choice must not count as the pick."""
    requested = {request.problem for request in run.requests}
    served = {data.problems[row] for row in np.flatnonzero(data.was_requested)}
    return [holdout for holdout in holdouts if holdout.problem in served or holdout.problem not in requested]


def _write(judged: Judged, is_active: bool) -> dict[str, Any]:
    kind, table, score, _ = judged
    files = []
    try:
        if table:
            files = table.write(LOGIC, is_active) if score.passed else table.write(REJECTED, True)
    except GemmtuneError as error:
        score = replace(score, passed=False, reason=f"{score.reason}; it could not be written: {error}")
    if files and not score.passed:
        write_text(files[0].with_name(f"{files[0].name.partition('.')[0]}.reason.txt"), f"{score.reason}\n")
    names = _in_results(files)
    is_active = is_active and score.passed and bool(files)
    return {
        "kind": kind,
        **asdict(score),
        "active": is_active,
        "file": next(iter(names), None),
        "files": names,
    }


def _in_results(paths: Sequence[Path]) -> list[str]:
    return [path.relative_to(RESULTS).as_posix() for path in paths]
