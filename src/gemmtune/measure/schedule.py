"""What timing should cost, in which order problems are served, and when a budget ends each stage."""

import math
import os
import time

from gemmtune.measure.confirmation import PLAYOFF_AND_CONFIRM_SAMPLES
from gemmtune.measure.driver import Driver
from gemmtune.measure.regimes import SustainedLoad
from gemmtune.problems.problem import Problem
from gemmtune.results.config import Config
from gemmtune.results.records import Stage
from gemmtune.results.run import STARTED_VARIABLE

# Round figures, used only for estimates, batch sizes and timeouts.
_MEAN_SLOWDOWN = 3
_HOST_US_PER_CANDIDATE = 150
_SHORTEST_SAMPLE_US = 600
_CHECKS_S = 0.04
_LOAD_S = 1
_BLOCK_S, _BLOCK_LOAD_S, _BLOCK_LAUNCHES = 0.15, 0.7, 1000

# The steps that time nothing take about this long, and each stage leaves a share of that. Confirming may eat
# into it, since a search that is not confirmed ships nothing. By the tables' turn, some of them are done.
_UNTIMED_S, _UNTIMED_S_PER_PROBLEM = 15, 0.25
_RESERVED_SHARES = {Stage.SEARCH: 1, Stage.CONFIRM: 0.8, Stage.TABLES: 0.6}
_SCORING_SHARE = 0.1  # of the time for tables: each token count that it opens is read by the later steps
_SLOWEST_START_S = 15


def search_cost_s(problem: Problem, driver: Driver, config: Config) -> float:
    candidates = driver.candidate_count(exhaustive=config.search == "exhaustive")
    return candidates * (_HOST_US_PER_CANDIDATE + _MEAN_SLOWDOWN * driver.expected_us(problem)) / 1e6


def confirm_cost_s(problem: Problem, driver: Driver) -> float:
    sample_us = max(_SHORTEST_SAMPLE_US, driver.expected_us(problem))
    load_s = _LOAD_S if SustainedLoad.suits(problem, driver.expected_us(problem)) else 0
    return _CHECKS_S + load_s + PLAYOFF_AND_CONFIRM_SAMPLES * sample_us / 1e6


def block_cost_s(top: Problem, driver: Driver) -> float:
    """Of the block of token counts that ends at `top`."""
    # Short kernels often take longer than expected, so their time does not rule the load out.
    load_s = _BLOCK_LOAD_S if SustainedLoad.suits(top, math.inf) else 0
    return _BLOCK_S + load_s + _BLOCK_LAUNCHES * driver.expected_us(top) / 1e6


def serving_order(calls: dict[Problem, int], driver: Driver) -> list[Problem]:
    """Those that take most of the application's time first."""
    return sorted(calls, key=lambda problem: calls[problem] * driver.expected_us(problem), reverse=True)


def deadline(stage: Stage, budget_s: float | None, problems: int) -> float:
    """As `time.time()` counts."""
    if budget_s is None:
        return math.inf
    reserve_s = min(_UNTIMED_S + _UNTIMED_S_PER_PROBLEM * problems, 0.6 * budget_s)
    ends_at = _started() + budget_s - _RESERVED_SHARES[stage] * reserve_s
    return ends_at - (stage == Stage.TABLES) * _SCORING_SHARE * max(ends_at - time.time(), 0)


def step_start_s() -> float:
    """Called as the search starts: what the next step and its worker will take, judging by the run so far."""
    return min(time.time() - _started(), _SLOWEST_START_S)


def _started() -> float:
    return float(os.environ.get(STARTED_VARIABLE, time.time()))
