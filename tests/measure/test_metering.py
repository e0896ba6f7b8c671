"""Sustained load on a simulated device with a power meter."""

import math
from types import SimpleNamespace

import pytest

from gemmtune.measure import metering
from gemmtune.measure.regimes import LoadConfirmation, LoadSurvey, SustainedLoad
from gemmtune.problems import Problem

# At the top clock: the time of a launch, and the power as a share of the limit.
KERNELS = {"frugal": (100, 1.44), "hungry": (95, 1.96), "idle": (120, 0.6), "lean": (98, 1.44)}


class Metered:
    """Its power goes with the square of its clock, which swings and pays no heed to the kernel."""

    asynchronous, cold, best_us = True, True, 100
    problem = Problem.create(m=4096, n=2048, k=4096)

    def __init__(
        self, clock_at=lambda now_s: 0.72 + 0.05 * math.sin(5 * now_s), is_missed=lambda turn: False
    ):
        self.runtime = self.meter = self
        self.clock_at, self.is_missed = clock_at, is_missed
        self.now_s, self.turns = 0, 0

    def capture(self, launches):
        return None

    def launch(self, name, count):
        time_us, share = KERNELS[name]
        self.now_s += count * time_us / self.clock / 1e6
        # Far above the limit, the voltage rises faster than the meter says.
        self.share = share * self.clock**2 * (1.2 if share * self.clock**2 > 1.4 else 1)

    def time_us(self, jobs):
        times_us = []
        for job in jobs:
            self.clock, self.turns = self.clock_at(self.now_s), self.turns + 1
            job.prepare()
            began_s = self.now_s
            job.timed()
            times_us.append(1e6 * (self.now_s - began_s))
        return times_us

    def power_shares(self, began_at, ended_at):
        assert ended_at == self.now_s and 0.04 < ended_at - began_at < 0.12
        return [] if self.is_missed(self.turns) else [self.share]

    def speed_share(self, power_share, flops_per_byte):
        assert flops_per_byte == 1024
        return power_share**0.5

    def clock_share(self):
        return self.clock


@pytest.fixture
def samples_us(monkeypatch):
    def take(rig, names, regime=SustainedLoad):
        monkeypatch.setattr(metering, "time", SimpleNamespace(time=lambda: rig.now_s))
        monkeypatch.setattr(SustainedLoad, "ended_at", -math.inf)
        rig.clock = 1
        return regime().samples_us(rig, names, regime.rounds)

    return take


def test_short_turns_give_each_kernels_time_at_the_limit_wherever_the_clock_is(samples_us):
    rig = Metered()
    assert samples_us(rig, ["frugal", "hungry"]) == [pytest.approx([120] * 2), pytest.approx([133] * 2)]
    assert rig.now_s < 0.5


@pytest.mark.parametrize(
    ("names", "regime", "rounds"),
    [
        (["hungry", "frugal"], SustainedLoad, 1),
        (["frugal", "lean"], SustainedLoad, 2),  # 2 % ahead
        (["hungry", "frugal", "lean"], SustainedLoad, 2),  # the samples choose between two
        (["hungry", "frugal"], LoadConfirmation, 10),  # they give an interval
    ],
)
def test_only_a_lone_challenger_that_leads_clearly_is_spared_further_turns(samples_us, names, regime, rounds):
    rig = Metered()
    at_limit_us = {"hungry": 133, "frugal": 120, "lean": 117.6}
    assert samples_us(rig, names, regime) == [pytest.approx([at_limit_us[name]] * rounds) for name in names]
    assert rig.turns == 1 + rounds * len(names)


def test_turns_count_only_once_the_power_is_near_the_limit(samples_us):
    rig = Metered(lambda now_s: 1 if now_s < 0.2 else 0.75)
    assert samples_us(rig, ["frugal", "hungry"], LoadSurvey) == [pytest.approx([120]), pytest.approx([133])]


def test_spare_power_earns_nothing_at_the_top_clock(samples_us):
    assert samples_us(Metered(lambda _: 1), ["idle"]) == [pytest.approx([120] * 2)]


def test_a_turn_that_the_meter_missed_is_taken_again(samples_us):
    rig = Metered(is_missed=lambda turn: turn % 2)
    assert samples_us(rig, ["frugal"]) == [pytest.approx([120] * 2)]


@pytest.mark.parametrize("first_missed", [0, 2])
def test_without_readings_the_clock_decides_and_there_is_no_survey(samples_us, first_missed):
    def rig():
        return Metered(lambda _: 0.5, lambda turn: turn >= first_missed)

    assert samples_us(rig(), ["frugal"]) == [pytest.approx([200] * 4)]
    assert samples_us(rig(), ["frugal"], LoadSurvey) == []
