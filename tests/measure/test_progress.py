import logging
import math
from types import SimpleNamespace

import pytest

from gemmtune.measure import progress


@pytest.fixture
def last_line(monkeypatch, caplog):
    """Of a stage of 50 tasks, each estimated at 1 s, after those that took `durations_s`."""

    def last_line(durations_s, ends_at=math.inf):
        now = 0
        monkeypatch.setattr(progress, "time", SimpleNamespace(time=lambda: now))
        stage = progress.Progress("search", "problems", [1] * 50, ends_at)
        with caplog.at_level(logging.INFO, logger=progress.logger.name):
            for duration_s in durations_s:
                now += duration_s
                stage.advance()
        return caplog.messages[-1]

    return last_line


def test_estimates_that_hold_are_given_as_they_are(last_line):
    assert last_line([1] * 10) == "search: 10 of 50 problems, about 40 s left"


def test_a_slow_start_is_not_expected_of_every_task(last_line):
    assert last_line([6]) == "search: 1 of 50 problems, about 90 s left"


def test_estimates_that_keep_failing_are_scaled(last_line):
    assert last_line([5] * 40) == "search: 40 of 50 problems, about 46 s left"


def test_the_budget_bounds_the_time_left(last_line):
    assert last_line([1] * 10, ends_at=25) == "search: 10 of 50 problems, about 15 s left"


def test_a_finished_stage_says_how_long_it_took(last_line):
    assert last_line([1.5] * 50) == "search: 50 of 50 problems, took 75 s"
