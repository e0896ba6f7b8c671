"""Deciding among the finalists, then measuring the gain with samples that played no part in that."""

import math
from collections.abc import Sequence

import numpy as np

from gemmtune.measure.journal import Journal
from gemmtune.measure.regimes import LoadSurvey, hurdles
from gemmtune.measure.trial import Trial
from gemmtune.results.records import Stage
from gemmtune.results.statistics import Speedup, paired_speedup, robust_spread

_PLAYOFF_ROUNDS = 8
_PLACEMENTS = 3  # each call moves the operands to other addresses
_FEWEST_ROUNDS, _MOST_ROUNDS = 5, 16  # at each placement
_TARGET_ERROR = 0.006
_SURVEYED, _CHALLENGERS = 8, 5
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
    logs = np.log(list(playoff_us.values()))
    logs -= logs.mean(axis=0)  # each round's own clock speed
    scores = dict(zip(playoff_us, np.sort(logs)[:, 1:-1].mean(axis=1), strict=True))
    ranked = sorted(scores.keys() - {pick}, key=scores.__getitem__)
    leads = {name: scores[pick] - scores[name] for name in ranked} if pick in scores else {}
    leaders = [name for name in leads if leads[name] > _vetted_gain(min_gain)][:_SURVEYED]
    leaders = _best_under_load_too(trial, {name: leads[name] for name in leaders})
    ranked = [*leaders, *ranked[len(leaders) :]][:_CHALLENGERS]
    contenders = leaders[:_CONTENDERS]
    cleared = _pass_over_losers(trial, contenders)
    ranked[: len(contenders)] = sorted(cleared, key=lambda name: -leads[name] - cleared[name])
    rounds = _rounds(list(playoff_us.values()))
    for challenger in ranked:
        if challenger in trial.journal.passed_over or not trial.is_right(Stage.PLAYOFF, challenger):
            continue
        speedup = _time_at_placements(trial, challenger, rounds)
        if speedup and speedup.is_win(_vetted_gain(min_gain)) and challenger not in cleared:
            _pass_over_losers(trial, [challenger])
        if not trial.journal.failed(challenger) and challenger not in trial.journal.passed_over:
            return
    _time_at_placements(trial, None, rounds)


def is_confirmed(journal: Journal, min_gain: float) -> bool:
    """A winner has yet to meet a hurdle that is new, or all of them if its gain used to be too small."""
    facts = journal.facts
    is_vetted = facts.get("vetted_gain", _CONTENDING_LEAD) <= _vetted_gain(min_gain)
    return "confirmed" in facts and facts.get("hurdles") == _hurdle_names() and is_vetted


def mark_confirmed(journal: Journal, min_gain: float) -> None:
    journal.add_facts(confirmed=True, hurdles=_hurdle_names(), vetted_gain=_vetted_gain(min_gain))


def meet_hurdles(trial: Trial, stage: Stage, names: Sequence[str]) -> tuple[dict[str, float], dict[str, str]]:
    """The weighted log gains of the solutions that lose to the pick in no regime, and why the others do."""
    gains, losses = dict.fromkeys(names, 0.0), {}
    for hurdle in hurdles():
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
    return [hurdle.stage for hurdle in hurdles()]


def _best_under_load_too(trial: Trial, leads: dict[str, float]) -> list[str]:
    """Kernels that tie in bursts can be 5 % apart there."""
    survey, gains = LoadSurvey(), dict.fromkeys(leads, 0.0)
    if len(leads) > _CONTENDERS:
        for name, speedup in trial.speedups(Stage.PLAYOFF, "survey", leads, survey.rounds, survey).items():
            gains[name] = survey.weight * math.log(speedup.estimate)
    return sorted(leads, key=lambda name: (gains[name] < 0, -leads[name] - gains[name]))


def _pass_over_losers(trial: Trial, names: Sequence[str]) -> dict[str, float]:
    right = [name for name in names if trial.is_right(Stage.PLAYOFF, name)]
    cleared, losses = meet_hurdles(trial, Stage.PLAYOFF, right)
    for name in losses.keys() - trial.journal.passed_over:
        trial.pass_over(Stage.PLAYOFF, name, losses[name])
    return cleared


def _time_at_placements(trial: Trial, challenger: str | None, rounds: int) -> Speedup | None:
    pick = trial.pick()
    placed = [
        trial.compare(
            Stage.CONFIRM, f"{challenger} at placement {number}", trial.working([pick, challenger]), rounds
        )
        for number in range(_PLACEMENTS)
    ]
    if pick is None or challenger is None or any(len(samples_us) < 2 for samples_us in placed):
        return None
    return paired_speedup(*(np.concatenate([each[name] for each in placed]) for name in (pick, challenger)))


def _rounds(playoff_us: list[list[float]]) -> int:
    """Fixed beforehand from the playoff's noise. Stopping when the result looks good would bias it."""
    ratios = np.diff(np.log(playoff_us), axis=0)
    noise = 1.15 * robust_spread(ratios - np.median(ratios, axis=1, keepdims=True)) if len(ratios) else 0
    wanted = min((noise / _TARGET_ERROR) ** 2, _PATIENCE_US / (2 * float(np.median(playoff_us))))
    return min(max(math.ceil(wanted / _PLACEMENTS), _FEWEST_ROUNDS), _MOST_ROUNDS)
