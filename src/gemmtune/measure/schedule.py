"""What timing should cost, in which order problems are served, and when a budget ends each stage."""

import math
import os
import time

from gemmtune.config import Config
from gemmtune.lifetime import STARTED_VARIABLE
from gemmtune.measure.confirmation import PLAYOFF_AND_CONFIRM_SAMPLES
from gemmtune.problems.filters import estimated_time_us
from gemmtune.problems.problem import Problem, moved_bytes
from gemmtune.records import Stage

# Round figures, used only for estimates, batch sizes and timeouts.
_CPU_FLOPS_PER_US = 40e3
_CPU_BYTES_PER_US = 5e3
_CANDIDATES = {"cpu": 32, "hipblaslt": 2400, "cublaslt": 2600}
_EXHAUSTIVE_CUBLASLT_CANDIDATES = 50_000
_MEAN_SLOWDOWN = 3
_HOST_US_PER_CANDIDATE = 150
_SHORTEST_SAMPLE_US = 1000
_CHECKS_S = 0.1

# The shares of a budget by which each stage ends, after a reserve for the steps that time nothing.
_STAGE_ENDS = {Stage.SEARCH: 0.8, Stage.CONFIRM: 0.92, Stage.TABLES: 1.0}
_RESERVE_S = 20


def expected_us(problem: Problem, backend: str) -> float:
    """A good kernel's time, roughly."""
    if backend != "cpu":
        return estimated_time_us(problem)
    return 5 + problem.flops / _CPU_FLOPS_PER_US + moved_bytes(problem) / _CPU_BYTES_PER_US


def search_cost_s(problem: Problem, config: Config) -> float:
    exhaustive = config.backend == "cublaslt" and config.search == "exhaustive"
    candidates = _EXHAUSTIVE_CUBLASLT_CANDIDATES if exhaustive else _CANDIDATES[config.backend]
    return candidates * (_HOST_US_PER_CANDIDATE + _MEAN_SLOWDOWN * expected_us(problem, config.backend)) / 1e6


def confirm_cost_s(problem: Problem, config: Config) -> float:
    sample_us = max(_SHORTEST_SAMPLE_US, expected_us(problem, config.backend))
    return _CHECKS_S + PLAYOFF_AND_CONFIRM_SAMPLES * sample_us / 1e6


def serving_order(calls: dict[Problem, int], backend: str) -> list[Problem]:
    """Those that take most of the application's time first."""
    return sorted(calls, key=lambda problem: calls[problem] * expected_us(problem, backend), reverse=True)


def deadline(stage: Stage, budget_s: float | None) -> float:
    """As `time.time()` counts."""
    if budget_s is None:
        return math.inf
    usable_s = budget_s - min(_RESERVE_S, 0.6 * budget_s)
    return float(os.environ.get(STARTED_VARIABLE, time.time())) + _STAGE_ENDS[stage] * usable_s
