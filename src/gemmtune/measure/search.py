"""Finding one problem's finalists: a cheap look at every candidate, then more for those still in the race."""

import math
import random
from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np

from gemmtune.measure.regimes import SustainedLoad
from gemmtune.measure.trial import Trial
from gemmtune.results.records import Candidate, Stage
from gemmtune.results.statistics import robust_spread

_FINALISTS = 5
_DENSE_FINALISTS = 12  # sustained load reorders them
_SIBLING_RATIO = 2  # 19 of 20 tiles have all their kernels within 1.6 of each other
# Each new setting is a kernel that the library has to load, which takes longer than timing it.
_KERNELS_VARIED, _KERNELS_CROSSED = 24, 6
_TILES_CROSSED = 2
_FIRST_CUT_RATIO = 1.15  # two single looks at one kernel differ by 12 % once in a hundred
_MAX_LOOKS = 8
_CUT_DEVIATIONS = 3  # wide, because the leader of a large field is the luckiest of many
_LOOK_ALLOWANCE_US = 100_000  # a field that costs more than this to look at is halved as well
_CARRY_ROUNDS = 12


def find_finalists(trial: Trial, *, exhaustive: bool = False, hints: Iterable[str] = ()) -> list[str]:
    """The fastest solutions other than the pick, best first. `hints` did well on other problems."""
    pick = trial.pick()
    kernels = trial.kernels()
    learned = trial.running(hints)
    times_us = trial.screen(0, trial.working([pick, *kernels, *learned]))
    ranked = _fastest_first(trial, times_us)
    limit_us = _SIBLING_RATIO * times_us[ranked[0]] if ranked and not exhaustive else math.inf
    times_us |= trial.screen(
        0, trial.siblings([name for name in kernels if times_us.get(name, 0) <= limit_us])
    )
    if not exhaustive:
        varied = _variants_of_best(trial, times_us, _KERNELS_VARIED)
        times_us |= trial.screen(0, [new.name for old, new in varied if _is_one_step(old, new)])
    crossed = _variants_of_best(trial, times_us, math.inf if exhaustive else _KERNELS_CROSSED)
    times_us |= trial.screen(0, [new.name for _, new in crossed])
    if not exhaustive and times_us and SustainedLoad.suits(trial.journal.problem, min(times_us.values())):
        times_us |= trial.screen(0, _siblings_of_best_in_every_cluster(trial, times_us))
    return race(trial, times_us, pick)


def _variants_of_best(
    trial: Trial, times_us: dict[str, float], kernels: float
) -> Iterator[tuple[Candidate, Candidate]]:
    """For each of the fastest kernels, its best solution so far beside each of its variants."""
    expanded: set[str] = set()
    for name in _fastest_first(trial, times_us):
        if kernels and name not in expanded:
            variants = trial.variants(name)
            expanded.update(variants)
            yield from ((trial.solution(name), trial.solution(each)) for each in variants)
            kernels -= 1


def _siblings_of_best_in_every_cluster(trial: Trial, times_us: dict[str, float]) -> Iterator[str]:
    """On a dense product, a sibling that is slow without a cluster can be the fastest with one."""
    tiles: dict[object, Candidate] = {}
    for solution in map(trial.solution, _fastest_first(trial, times_us)):
        tiles.setdefault((solution.tile_m, solution.tile_n), solution)
    for best in islice(tiles.values(), _TILES_CROSSED):
        for sibling in trial.siblings([best.name]):
            yield from trial.variants_split_like(sibling, best.name)


def _is_one_step(old: Candidate, new: Candidate) -> bool:
    return old.split_k == new.split_k or (old.cluster_m, old.cluster_n) == (new.cluster_m, new.cluster_n)


def carried_finalists(trial: Trial, earlier_winner: str, min_gain: float) -> list[str] | None:
    """An earlier build's winner, if this build has it and it still wins. None calls for a search."""
    pick = trial.pick()
    names = trial.counterparts(earlier_winner)
    if pick is None or not names:
        return None
    speedups = trial.speedups(Stage.SEARCH, "carried", names, _CARRY_ROUNDS)
    winners = [name for name, speedup in speedups.items() if speedup.is_win(min_gain)]
    winners = [name for name in winners[:_FINALISTS] if trial.is_right(Stage.SEARCH, name)]
    adopted = names[0] == pick and trial.is_right(Stage.SEARCH, pick)
    return winners if winners or adopted else None


def _fastest_first(trial: Trial, scores: dict[str, float]) -> list[str]:
    """Led by a checked solution: one that skips its work is very fast, and must not set the pace."""
    ranked = sorted(scores, key=scores.__getitem__)
    next((name for name in ranked if trial.is_right(Stage.SEARCH, name)), None)
    return trial.working(ranked)


def race(trial: Trial, first_look_us: dict[str, float], pick: str | None) -> list[str]:
    """The finalists among the solutions that have had their first look."""
    ranked = _fastest_first(trial, first_look_us)
    if not ranked:
        return []
    best_us = first_look_us[ranked[0]]
    wanted = _DENSE_FINALISTS if SustainedLoad.suits(trial.journal.problem, best_us) else _FINALISTS
    near = sum(first_look_us[name] <= _FIRST_CUT_RATIO * best_us for name in ranked)
    racers = _still_racing(ranked, near, wanted, first_look_us)
    logs = {name: [math.log(first_look_us[name])] for name in racers}
    for look in range(1, _MAX_LOOKS):
        shuffled = random.Random(look).sample(racers, len(racers))
        # The pick always runs, so that each look can be read against it.
        times_us = trial.screen(look, trial.working([*shuffled, pick]))
        racers = trial.working(racers)
        if not racers:
            return race(trial, {name: first_look_us[name] for name in trial.working(first_look_us)}, pick)
        surprises = np.array([math.log(times_us[name]) - sum(logs[name]) / look for name in racers])
        # What all racers share is the clock's drift; what is left is noise.
        drift = float(np.median(surprises))
        noise = robust_spread(surprises) / math.sqrt(1 + 1 / look)
        for name in racers:
            logs[name].append(math.log(times_us[name]) - drift)
        means = {name: _mean_without_worst(logs[name]) for name in racers}
        ranked = sorted(racers, key=means.__getitem__)
        limit = means[ranked[0]] + _CUT_DEVIATIONS * noise * math.sqrt(2 / (look + 1))
        racers = _still_racing(ranked, sum(means[name] <= limit for name in ranked), wanted, first_look_us)
        if len(racers) <= wanted + 1:
            break
    finalists = _fastest_first(trial, {name: place for place, name in enumerate(ranked)})
    return [name for name in finalists if name != pick][:wanted]


def _still_racing(ranked: list[str], contenders: int, wanted: int, times_us: dict[str, float]) -> list[str]:
    affordable = int(_LOOK_ALLOWANCE_US / times_us[ranked[0]])
    return ranked[: max(wanted + 1, min(contenders, max(affordable, len(ranked) // 2)))]


def _mean_without_worst(logs: list[float]) -> float:
    """A disturbance only ever slows a sample, and one of them must not end a good kernel's race."""
    kept = sorted(logs)[:-1] if len(logs) > 2 else logs
    return sum(kept) / len(kept)
