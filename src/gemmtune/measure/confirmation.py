"""Deciding among the finalists, then measuring the gain with samples that played no part in that."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gemmtune.measure.journal import Journal
from gemmtune.measure.regimes import Hurdle, LoadConfirmation, LoadSurvey, hurdles
from gemmtune.measure.trial import Trial
from gemmtune.results.records import Provenance, Stage
from gemmtune.results.statistics import Speedup, paired_speedup, robust_spread

VETTED_GAIN = "vetted_gain"  # a detail of the provenance

_PLAYOFF_ROUNDS = 8
_PLACEMENTS = 3  # each call moves the operands to other addresses
_FEWEST_ROUNDS, _MOST_ROUNDS = 5, 16  # at each placement
_TARGET_ERROR = 0.006
_SURVEYED, _CHALLENGERS = 6, 5
_CONTENDERS = 2  # they meet the hurdles together, so that those have a say in the choice
_CONTENDING_LEAD = 0.015  # a smaller gain is not worth the hurdles' time
_PATIENCE_US = 3e6  # for a slow problem's extra rounds
PLAYOFF_AND_CONFIRM_SAMPLES = 6 * _PLAYOFF_ROUNDS + 2 * _PLACEMENTS * (_FEWEST_ROUNDS + _MOST_ROUNDS) // 2


def confirm(trial: Trial, finalists: Sequence[str], min_gain: float) -> None:
    """Leaves `confirm` samples of the pick and of one challenger, both checked, if there are such."""
    trial.journal.add_facts(ranking=trial.ranking())
    pick = trial.pick()
    for name in trial.working([pick, *finalists]):
        if not trial.runs(name):
            trial.refuse(Stage.PLAYOFF, name)
    if pick:
        trial.is_right(Stage.PLAYOFF, pick)
    playoff_us = trial.compare(Stage.PLAYOFF, "playoff", trial.working([pick, *finalists]), _PLAYOFF_ROUNDS)
    if not playoff_us:
        return
    ranked, cleared = _challengers(trial, playoff_us, _vetted_gain(min_gain))
    rounds = _rounds(list(playoff_us.values()))
    # The verdict is on the first that was timed and not passed over, even if that was in an earlier run.
    timed = [name for name in playoff_us if trial.journal.samples_us(Stage.CONFIRM, _placement(name, 0))]
    for challenger in dict.fromkeys([*timed, *ranked]):
        if challenger in trial.journal.passed_over or not trial.is_right(Stage.PLAYOFF, challenger):
            continue
        if speedup := _time_at_placements(trial, challenger, rounds):
            is_close = speedup.estimate >= 1 and not speedup.is_win(min_gain)
            if speedup.is_win(_vetted_gain(min_gain)) and challenger not in cleared:
                _pass_over_losers(trial, [challenger])
            elif is_close and cleared.get(challenger, 0) > _vetted_gain(min_gain) / 2:
                _pass_over_losers(trial, [challenger], [LoadConfirmation()])
        if not trial.journal.failed(challenger) and challenger not in trial.journal.passed_over:
            return
    _time_at_placements(trial, None, rounds)


def _challengers(
    trial: Trial, playoff_us: dict[str, list[float]], least_gain: float
) -> tuple[list[str], dict[str, float]]:
    """The most promising first, and the gains of those that have already cleared the hurdles."""
    pick, logs = trial.pick(), np.log(list(playoff_us.values()))
    logs -= logs.mean(axis=0)  # each round's own clock speed
    scores = dict(zip(playoff_us, np.sort(logs)[:, 1:-1].mean(axis=1), strict=True))
    ranked = sorted(scores.keys() - {pick}, key=scores.__getitem__)
    if pick not in scores:
        return ranked, {}
    leads = {name: scores[pick] - scores[name] for name in ranked}
    # Kernels that tie in bursts can be 5 % apart under load.
    loaded = _survey_load(trial, [name for name in ranked if leads[name] > 0][:_SURVEYED])
    promising = sorted(
        (name for name in loaded if max(leads[name], loaded[name]) > least_gain),
        key=lambda name: (loaded[name] < 0, -leads[name] - loaded[name]),
    )
    contenders = promising[:_CONTENDERS]
    others = list(dict.fromkeys([*promising, *ranked]))[len(contenders) : _CHALLENGERS]
    cleared = _pass_over_losers(trial, contenders)
    return [*sorted(cleared, key=lambda name: -leads[name] - cleared[name]), *others], cleared


def is_confirmed(journal: Journal, min_gain: float) -> bool:
    """A winner has yet to meet a hurdle that is new, or all of them if its gain used to be too small."""
    facts = journal.facts
    is_vetted = facts.get("vetted_gain", _CONTENDING_LEAD) <= _vetted_gain(min_gain)
    return "confirmed" in facts and facts.get("hurdles") == _hurdle_names() and is_vetted


def mark_confirmed(journal: Journal, min_gain: float) -> None:
    journal.add_facts(confirmed=True, hurdles=_hurdle_names(), vetted_gain=_vetted_gain(min_gain))


def with_vetted_gain(provenance: Provenance, min_gain: float) -> Provenance:
    """For a run's timings, since a replay cannot put a smaller win through the hurdles."""
    stamp = {} if provenance.replayed else {VETTED_GAIN: str(_vetted_gain(min_gain))}
    return replace(provenance, details=provenance.details | stamp)


def vetted_gain_of(provenance: Provenance) -> float:
    return float(provenance.details.get(VETTED_GAIN, _CONTENDING_LEAD))


def meet_hurdles(
    trial: Trial, stage: Stage, names: Sequence[str], regimes: Sequence[Hurdle] = ()
) -> tuple[dict[str, float], dict[str, str]]:
    """The weighted log gains of the solutions that lose to the pick in no regime, and why the others do.

    By default the regimes are all the hurdles.
    """
    gains, losses = dict.fromkeys(names, 0.0), {}
    for hurdle in regimes or hurdles():
        if not gains:
            break
        for name, speedup in trial.speedups(stage, " ".join(gains), gains, hurdle.rounds, hurdle).items():
            gains[name] += hurdle.weight * math.log(speedup.estimate)
            if hurdle.is_loss(speedup):
                losses[name] = (
                    f"faster in bursts on cold operands, but {speedup.estimate:.2f}x the pick {hurdle.phrase}"
                )
        gains = {name: gains[name] for name in trial.working(gains) if name not in losses}
    return gains, losses


def _vetted_gain(min_gain: float) -> float:
    return min(min_gain, _CONTENDING_LEAD)


def _hurdle_names() -> list[str]:
    return [f"{hurdle.stage}{hurdle.scope}" for hurdle in hurdles()]


def _survey_load(trial: Trial, names: Sequence[str]) -> dict[str, float]:
    """Log gains, which are 0 without a meter."""
    survey = LoadSurvey()
    speedups = trial.speedups(Stage.PLAYOFF, "survey", names, survey.rounds, survey) if names else {}
    return {name: math.log(speedups[name].estimate) if name in speedups else 0 for name in names}


def _pass_over_losers(trial: Trial, names: Sequence[str], regimes: Sequence[Hurdle] = ()) -> dict[str, float]:
    right = [name for name in names if trial.is_right(Stage.PLAYOFF, name)]
    cleared, losses = meet_hurdles(trial, Stage.PLAYOFF, right, regimes)
    for name in losses.keys() - trial.journal.passed_over:
        trial.pass_over(Stage.PLAYOFF, name, losses[name])
    return cleared


def _time_at_placements(trial: Trial, challenger: str | None, rounds: int) -> Speedup | None:
    pick = trial.pick()
    placed = [
        trial.compare(
            Stage.CONFIRM, _placement(challenger, number), trial.working([pick, challenger]), rounds
        )
        for number in range(_PLACEMENTS)
    ]
    if pick is None or challenger is None or any(len(samples_us) < 2 for samples_us in placed):
        return None
    return paired_speedup(*(np.concatenate([each[name] for each in placed]) for name in (pick, challenger)))


def _placement(challenger: str | None, number: int) -> str:
    return f"{challenger} at placement {number}"


def _rounds(playoff_us: list[list[float]]) -> int:
    """Fixed beforehand from the playoff's noise. Stopping when the result looks good would bias it."""
    ratios = np.diff(np.log(playoff_us), axis=0)
    noise = 1.15 * robust_spread(ratios - np.median(ratios, axis=1, keepdims=True)) if len(ratios) else 0
    wanted = min((noise / _TARGET_ERROR) ** 2, _PATIENCE_US / (2 * float(np.median(playoff_us))))
    return min(max(math.ceil(wanted / _PLACEMENTS), _FEWEST_ROUNDS), _MOST_ROUNDS)
