from types import SimpleNamespace

import pytest

from gemmtune.measure import schedule
from gemmtune.measure.driver import Driver
from gemmtune.measure.schedule import deadline, serving_order
from gemmtune.problems import Problem
from gemmtune.results.records import Stage
from gemmtune.results.run import STARTED_VARIABLE


def test_problems_are_served_by_calls_times_duration():
    rare, frequent, large = (Problem.create(m=size, n=size, k=size) for size in (64, 128, 4096))
    assert serving_order({rare: 1, large: 1, frequent: 10**6}, Driver()) == [frequent, large, rare]


@pytest.mark.parametrize("budget_s", [10, 90, 3600])
def test_the_stages_end_in_order_within_the_budget(monkeypatch, budget_s):
    monkeypatch.setenv(STARTED_VARIABLE, "1000")
    search, confirm, tables = (
        deadline(stage, budget_s, 100) for stage in (Stage.SEARCH, Stage.CONFIRM, Stage.TABLES)
    )
    assert 1000 < search < confirm < tables < 1000 + budget_s


def test_an_hour_of_token_ranges_leaves_minutes_to_score_them(monkeypatch):
    monkeypatch.setattr(schedule, "time", SimpleNamespace(time=lambda: 1100))
    monkeypatch.setenv(STARTED_VARIABLE, "1000")
    assert 300 < 1000 + 3700 - deadline(Stage.TABLES, 3700, 10) < 400
