"""Two sides of several processes each: timing them in turns, and saying how sure their difference is."""

import os
import random
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from processes import Process
from scipy.stats import ttest_ind

CONFIDENCE = 0.95


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


def take_turns(processes: Sequence[Process], request: Sequence[Any], seconds: float) -> np.ndarray:
    """Answers by round and process. Each round has its own order, and there are as many as fit."""
    cores = os.sched_getaffinity(0)
    for process in processes:
        process.run_on({max(cores)})  # cores differ, and a process tends to stay on one
    try:
        return np.array(_rounds(processes, request, seconds))
    finally:
        for process in processes:
            process.run_on(cores)


def _rounds(processes: Sequence[Process], request: Sequence[Any], seconds: float) -> list[list[Any]]:
    rounds, start = [], time.monotonic()
    while not rounds or (time.monotonic() - start) * (1 + 1 / len(rounds)) < seconds:
        order = random.Random(len(rounds)).sample(range(len(processes)), len(processes))
        answers = {index: processes[index].ask(*request) for index in order}
        rounds.append([answers[index] for index in range(len(processes))])
    return rounds


def difference(first: ArrayLike, second: ArrayLike) -> Estimate:
    """Of two sides' means, from one figure for each process: processes differ more than their turns do."""
    interval = ttest_ind(first, second, equal_var=False).confidence_interval(CONFIDENCE)
    return Estimate(float(np.mean(first) - np.mean(second)), float(interval.low), float(interval.high))


def speedup(times: np.ndarray) -> Estimate:
    """The first half of the processes' time over the second half's."""
    logs = np.log(times)
    logs -= logs.mean(axis=1, keepdims=True)  # each round's own clock speed
    return Estimate(*np.exp(difference(*np.split(np.median(logs, axis=0), 2))).tolist())
