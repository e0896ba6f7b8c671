"""The verdict on each problem, from its stored rows alone."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from gemmtune.measure.confirmation import vetted_gain_of
from gemmtune.measure.journal import journal_of
from gemmtune.measure.regimes import LoadConfirmation
from gemmtune.problems.problem import Problem
from gemmtune.results.outcome import Outcome, Verdict
from gemmtune.results.records import FAULTS, OUT_OF_TIME, Candidate, Stage, Status, operand_kind
from gemmtune.results.run import TUNED_TIMINGS, Run, write_outcomes
from gemmtune.results.selection_csv import write_selection
from gemmtune.results.statistics import MIN_PAIRS, Speedup, paired_speedup
from gemmtune.results.timings import read_timings, solution_in

_DECIDING_STAGES = [Stage.SEARCH.value, Stage.PLAYOFF.value, Stage.CONFIRM.value]


def compare(run: Run) -> None:
    without_picks = run.provenance.pick_source == "none"
    stand_ins = _best_single_kernels(read_timings(TUNED_TIMINGS)) if without_picks else {}

    def judged(problem: Problem, rows: pd.DataFrame) -> Outcome:
        min_gain = run.config.min_gain
        if run.provenance.replayed and (rows["stage"] == Stage.PLAYOFF).any():
            min_gain = max(min_gain, vetted_gain_of(run.provenance))
        return judge(problem, run.plan.calls[problem], rows, min_gain, stand_ins.get(operand_kind(problem)))

    timings = read_timings(TUNED_TIMINGS)
    found = {problem: judged(problem, rows) for problem, rows in timings if problem in run.plan.calls}
    outcomes = [found[problem] for problem in run.plan.calls]
    if run.config.previous:
        outcomes = [replace(each, carried_over=_was_carried_over(run, each)) for each in outcomes]
    write_outcomes(outcomes)
    write_selection(outcomes, run.plan.layers)


def _was_carried_over(run: Run, outcome: Outcome) -> bool:
    return outcome.verdict == Verdict.WIN and "carried" in journal_of(run, outcome.problem).facts


def judge(
    problem: Problem, calls: int, rows: pd.DataFrame, min_gain: float, stand_in: str | None = None
) -> Outcome:
    """`stand_in` is what to compare with where a recording has no pick."""
    skipped = rows["detail"][(rows["status"] == Status.SKIPPED) & rows["solution"].isna()]
    samples = _usable_samples(rows)
    if len(skipped) or samples.empty:
        note = next(iter(skipped), "no valid kernel")
        return Outcome(
            problem, calls, Verdict.NOT_TIMED if note == OUT_OF_TIME else Verdict.FAILED, note=note
        )
    passed_over = rows[(rows["status"] == Status.CHECKED) & rows["detail"].notna()]
    samples = samples[~samples["solution"].isin(passed_over["solution"])]
    pick = stand_in or next(iter(rows["solution"][rows["is_pick"]]), None)
    challenger = _challenger(samples, pick)
    pick_us, challenger_us, speedup = _side_by_side(samples, pick, challenger)
    outcome = Outcome(problem, calls, Verdict.TIE, challenger_us=challenger_us)
    if challenger is not None:
        outcome = replace(outcome, challenger=solution_in(rows, challenger))
    if pick is None or pick_us is None:
        outcome = _without_working_pick(outcome, rows, pick, stand_in)
    else:
        outcome = replace(outcome, pick=solution_in(rows, pick), pick_us=pick_us)
        loaded = _under_load(rows, pick, challenger)
        outcome = _against_pick(outcome, speedup, loaded, min_gain, stand_in is not None)
    if outcome.verdict == Verdict.TIE and len(passed_over):
        outcome = replace(outcome, note=f"a finalist was passed over: {passed_over['detail'].iloc[0]}")
    assert outcome.winner
    own = rows[rows["solution"] == outcome.winner.name]
    rank, checked = own["rank"].min(), (own["status"] == Status.CHECKED).any()
    return replace(outcome, winner_rank=None if pd.isna(rank) else int(rank), unchecked=not checked)


def _against_pick(
    outcome: Outcome, speedup: Speedup | None, loaded: Speedup | None, min_gain: float, is_stand_in: bool
) -> Outcome:
    tie = replace(outcome, winner=outcome.pick, winner_us=outcome.pick_us, speedup=1.0)
    if speedup is not None:
        tie = replace(tie, speedup_low=speedup.low, speedup_high=speedup.high)
    gain = replace(tie, winner=outcome.challenger, winner_us=outcome.challenger_us)
    if is_stand_in:
        best = replace(gain, speedup=speedup.estimate) if speedup and speedup.estimate > 1 else tie
        return replace(
            best, verdict=Verdict.NO_PICK, note="no recorded pick: compared with the best single kernel"
        )
    if speedup is None:
        return replace(tie, note="no other solution works")
    if speedup.is_win(min_gain):
        return replace(gain, verdict=Verdict.WIN, speedup=speedup.estimate)
    if loaded and loaded.is_win(min_gain) and speedup.estimate >= 1:
        note = f"{loaded.estimate:.3f}x the pick {LoadConfirmation.phrase}"
        return replace(gain, verdict=Verdict.WIN, speedup=speedup.estimate, note=note)
    if speedup.low is None:
        return replace(tie, note=f"too few repeats to confirm a win: it takes {2 * MIN_PAIRS}")
    # The winner is the pick itself, so the interval has to hold 1.
    assert speedup.high is not None
    return replace(tie, speedup_low=min(speedup.low, 1.0), speedup_high=max(speedup.high, 1.0))


def _without_working_pick(
    outcome: Outcome, rows: pd.DataFrame, pick: str | None, stand_in: str | None
) -> Outcome:
    outcome = replace(
        outcome, verdict=Verdict.NO_PICK, winner=outcome.challenger, winner_us=outcome.challenger_us
    )
    if pick is None:
        return replace(outcome, note="the library offers no solution, or the recording names none")
    faults = rows["status"][(rows["solution"] == pick) & rows["status"].isin(FAULTS)]
    if len(faults) and not stand_in:
        return replace(outcome, note=f"the pick is {faults.iloc[0]}: {pick}")
    # Naming the pick keeps the winner from shipping: nothing shows that it is the faster.
    return replace(outcome, pick=Candidate(pick), note="the recording has no time for the pick")


def _usable_samples(rows: pd.DataFrame) -> pd.DataFrame:
    usable = (rows["status"] == Status.OK) & rows["stage"].isin(_DECIDING_STAGES)
    faulty = rows["status"].isin(FAULTS)
    if faulty.any():
        usable &= ~rows["solution"].isin(rows["solution"][faulty])
    return rows.loc[usable, ["solution", "stage", "repeat", "time_us"]]


def _challenger(samples: pd.DataFrame, pick: str | None) -> str | None:
    """A timing run chose its challenger in the playoff. In a plain table it is the fastest in the search."""
    others = samples[samples["solution"] != pick]
    confirming = others["stage"] == Stage.CONFIRM
    if (samples["stage"] == Stage.PLAYOFF).any():
        return next(iter(others["solution"][confirming]), None)
    times_us = others[~confirming].groupby("solution", sort=False)["time_us"].median()
    return None if times_us.empty else str(times_us.idxmin())


def _side_by_side(
    samples: pd.DataFrame, pick: str | None, challenger: str | None
) -> tuple[float | None, float | None, Speedup | None]:
    """Both times and their ratio, which has an interval only if it comes from the confirm stage."""
    both = samples[samples["solution"].isin([pick, challenger])]
    confirming = both[both["stage"] == Stage.CONFIRM]
    confirmed = confirming["solution"].nunique() == both["solution"].nunique()
    by_repeat = _by_repeat(confirming if confirmed else both)
    pick_us, challenger_us = (
        float(np.median(list(by_repeat[name].values()))) if by_repeat[name] else None
        for name in (pick, challenger)
    )
    if pick_us is None or challenger_us is None:
        return pick_us, challenger_us, None
    if not (confirmed and (speedup := _paired(by_repeat[pick], by_repeat[challenger]))):
        return pick_us, challenger_us, Speedup(pick_us / challenger_us, None, None)
    # Paired ratios are steadier than a ratio of medians, and the columns should agree with each other.
    return pick_us, pick_us / speedup.estimate, speedup


def _under_load(rows: pd.DataFrame, pick: str, challenger: str | None) -> Speedup | None:
    by_repeat = _by_repeat(rows[rows["stage"] == LoadConfirmation.stage])
    return _paired(by_repeat[pick], by_repeat[challenger])


def _by_repeat(samples: pd.DataFrame) -> defaultdict[str | None, dict[int, float]]:
    by_repeat: defaultdict[str | None, dict[int, float]] = defaultdict(dict)
    for name, repeat, time_us in zip(samples["solution"], samples["repeat"], samples["time_us"], strict=True):
        by_repeat[name].setdefault(repeat, time_us)
    return by_repeat


def _paired(pick_us: dict[int, float], own_us: dict[int, float]) -> Speedup | None:
    """Over the repeats that both have."""
    pairs = [(pick_us[repeat], own_us[repeat]) for repeat in pick_us.keys() & own_us.keys()]
    return paired_speedup(*np.transpose(pairs)) if pairs else None


def _best_single_kernels(timings: Iterable[tuple[Problem, pd.DataFrame]]) -> dict[object, str]:
    """For each kind of problem, among the solutions that run on the most sizes, the one that loses least."""
    scores: dict[object, dict[str, tuple[int, float]]] = defaultdict(dict)
    for problem, rows in timings:
        times_us = _usable_samples(rows).groupby("solution", sort=False)["time_us"].median()
        kind = scores[operand_kind(problem)]
        for name, share in (times_us.min() / times_us).items():
            sizes, logs = kind.get(str(name), (0, 0.0))
            kind[str(name)] = (sizes + 1, logs + math.log(share))
    return {kind: max(names, key=names.__getitem__) for kind, names in scores.items() if names}
