"""The workflow's steps on a scripted device whose times depend on the token count."""

import json
import math
import shutil
from contextlib import nullcontext
from itertools import groupby

import pandas as pd
import pytest
from measure.scripted import InProcess, Script

from gemmtune.library import load_library
from gemmtune.measure import device_source, stages
from gemmtune.measure.regimes import SustainedLoad
from gemmtune.measure.token_ranges import Gap, find_gaps
from gemmtune.problems import Problem
from gemmtune.results import run as paths
from gemmtune.results.config import Config
from gemmtune.results.records import Candidate
from gemmtune.results.run import Run
from gemmtune.results.verified import verified_ranges
from gemmtune.vendors.cpu.vendor import Cpu
from gemmtune.workflow import steps

M, K, CUS = 256, 512, 8
TILED = {f"n{tile_n}": Candidate(f"n{tile_n}", tile_m=128, tile_n=tile_n) for tile_n in range(8, 136, 8)}


def problem(n, **fields):
    return Problem.create(m=M, n=n, k=K, dtype="fp32", workspace=32 << 20, **fields).canonical()


def waves_us(n, name):
    tile_n = TILED[name].tile_n
    return math.ceil(2 * math.ceil(n / tile_n) / CUS) * (20 + tile_n)


class Device(Script):
    """By default the library knows only powers of two."""

    def __init__(self, time_us=waves_us, picks=None, **fields):
        super().__init__({}, noise=0.003, **fields)
        self.provenance = type(self.provenance)("cpu", "scripted", "none", CUS, "1", "1")
        self.time_us, self.opened = time_us, set()
        self.pick_at = picks or (lambda n: min(("n16", "n64", "n128"), key=lambda name: waves_us(n, name)))

    def objection(self, each):
        return None

    def picks(self, problems):
        return [TILED[self.pick_at(each.n)] for each in problems]

    def open(self, each):
        self.opened.add(each.n)
        self.picked = self.pick_at(each.n)
        self.times_us = {name: self.time_us(each.n, name) for name in TILED}
        return self

    def pick(self):
        return TILED[self.picked]

    def kernels(self):
        return list(TILED.values())

    def resolve(self, name):
        return TILED.get(name)

    def speedup(self, n, name):
        return self.time_us(n, self.pick_at(n)) / self.time_us(n, name or self.pick_at(n))


@pytest.fixture
def tune(tmp_path, monkeypatch):
    """Runs the steps up to the scores, and returns the solution that ships for each token count."""
    monkeypatch.chdir(tmp_path)

    def run(device, counts, fields=None, **settings):
        worker = InProcess(device)
        worker.provenance = device.provenance
        for module in (stages, device_source):
            monkeypatch.setattr(module, "leased_worker", lambda *_: nullcontext(worker))
        grid = {"m": M, "n": counts, "k": K} | (fields or {})
        config = Config(backend="cpu", problems=[grid], **{"tables": frozenset({"Range"})} | settings)
        steps.plan(Run(config), 1)
        for step in (steps.search, steps.confirm):
            step(Run(config), 0, 1)
        steps.compare(Run(config))
        steps.fit_tables(Run(config))
        steps.time_requests(Run(config), 0, 1)
        steps.collect(Run(config))
        steps.score_tables(Run(config))
        return served()

    return run


def served():
    return {n: each.solution for each in verified_ranges() for n in range(each.n_low, each.n_high + 1)}


def range_score():
    (entry,) = [each for each in json.loads(paths.SCORES.read_bytes())["tables"] if each["kind"] == "Range"]
    return entry


def test_two_tuned_counts_cover_those_between(tune):
    shipped = tune(Device(), [16, 32])
    assert shipped[24] == "n8"
    assert set(shipped) == set(range(17, 32))
    assert load_library(paths.LOGIC).selector().best(problem(24)).name == "n8"


def test_new_counts_get_most_of_the_gain_of_tuning_them_and_none_is_slower(tune):
    device, counts = Device(), range(33, 512)
    shipped = tune(device, [32, 512])
    gains = [math.log(device.speedup(n, shipped.get(n))) for n in counts]
    exact = [max(math.log(device.speedup(n, name)) for name in TILED) for n in counts]
    assert min(gains) >= 0
    assert sum(gains) > 0.9 * sum(exact) > 0
    assert len(device.opened) < len(counts) / 3


def test_counts_with_a_better_pick_are_holes_however_narrow(tune):
    def time_us(n, name):
        return {"n8": 80, "n16": 100, "n24": 50 if n == 45 else 120}.get(name, 200)

    shipped = tune(Device(time_us, picks=lambda n: "n24" if n == 45 else "n16"), [32, 64])
    assert set(shipped) == set(range(33, 64)) - {45}


def test_each_pick_of_a_block_meets_its_own_candidate(tune):
    def time_us(n, name):
        return 80 if name == ("n8" if n % 16 else "n16") else 100 if name in ("n64", "n128") else 120

    shipped = tune(Device(time_us, lambda n: "n64" if n % 16 else "n128"), [256, 321])
    assert shipped == {n: "n8" if n % 16 else "n16" for n in range(257, 321)}


def test_a_pick_that_is_slow_only_at_the_start_of_a_class_is_beaten_there(tune):
    def time_us(n, name):
        return 100 - (n - 1024) / 3 if name == "n128" else 85 if name == "n64" else 200

    shipped = tune(Device(time_us, lambda _: "n128"), [1024, 1089])
    assert shipped == dict.fromkeys(range(1025, 1057), "n64")


def test_a_candidate_that_is_slow_only_at_the_start_of_a_class_serves_its_end(tune):
    def time_us(n, name):
        return 100 if name == "n128" else 110 - 2 * (n - 448) if name == "n120" else 200

    assert tune(Device(time_us, lambda _: "n128"), [448, 465]) == dict.fromkeys(range(457, 465), "n120")


@pytest.mark.parametrize("regime", ["fresh_input", "load"])
@pytest.mark.parametrize(("usual", "at_round_counts"), [("n64", "n128"), ("n128", "n64")])
def test_a_loss_in_a_regime_to_one_pick_is_a_hole_for_that_pick_alone(
    tune, monkeypatch, regime, usual, at_round_counts
):
    monkeypatch.setattr(SustainedLoad, "LEAST_FLOPS_PER_BYTE", 0)

    def pick_at(n):
        return usual if n % 16 else at_round_counts

    device = Device(lambda _, name: 80 if name == "n96" else 100, pick_at, regimes_us={regime: {"n128": 70}})
    assert set(tune(device, [256, 289])) == {n for n in range(257, 289) if pick_at(n) == "n64"}


@pytest.mark.parametrize("regime", ["fresh_input", "load"])
@pytest.mark.parametrize(("regime_us", "is_served"), [(114, False), (105, True)])
def test_a_gain_that_shrinks_along_a_class_meets_the_regimes_at_its_end_too(
    tune, monkeypatch, regime, regime_us, is_served
):
    monkeypatch.setattr(SustainedLoad, "LEAST_FLOPS_PER_BYTE", 0)

    def time_us(n, name):
        return 110 + (464 - n) / 2 if name == "n128" else 100 if name == "n120" else 200

    device = Device(time_us, lambda _: "n128", regimes_us={regime: {"n120": regime_us}})
    assert tune(device, [448, 465]) == (dict.fromkeys(range(449, 465), "n120") if is_served else {})


def test_a_steady_gain_meets_the_regimes_once_in_a_class(tune):
    device = Device(lambda _, name: 80 if name == "n120" else 100, lambda _: "n128", regimes_us={"load": {}})
    assert set(tune(device, [448, 465])) == set(range(449, 465))
    timings = pd.read_parquet(paths.TIMINGS)
    assert set(timings[timings.stage == "load"].n) == {448, 449, 465}


def test_a_kernel_that_gains_only_at_the_tuned_counts_gets_no_range(tune):
    device = Device(lambda n, name: 100 if name == "n16" else 80 if n in (16, 64) else 130, lambda _: "n16")
    assert tune(device, [16, 64]) == {}
    assert range_score()["reason"].startswith("no gain")


@pytest.mark.parametrize("fields", [{"faults": {"n8": "wrong"}}, {"regimes_us": {"load": {"n8": 1000}}}])
def test_a_kernel_that_is_wrong_or_loses_in_a_regime_gets_no_range(tune, fields):
    assert "n8" not in tune(Device(**fields), [16, 32]).values()


def test_a_kernel_that_is_wrong_only_with_more_tiles_gets_no_range(tune):
    def time_us(n, name):
        return 80 if name == "n8" else 100

    device = Device(time_us, lambda _: "n128")
    device.check = lambda name: "wrong" if name == "n8" and 136 < device.n < 160 else None
    device.open = lambda each, opening=device.open: setattr(device, "n", each.n) or opening(each)
    assert not tune(device, [128, 160]).keys() & set(range(137, 160))


def test_where_the_ends_mislead_the_probes_stop_the_table(tune):
    def time_us(n, name):
        return 100 if name == "n128" else 80 if n % 8 in (0, 1) else 130

    assert tune(Device(time_us, lambda _: "n128"), [8, 65]) == {}
    assert "no chance" in range_score()["reason"]


def test_one_block_whose_probe_loses_is_out_of_the_table_and_of_its_score(tune):
    def time_us(n, name):
        return 100 if name == "n128" else 130 if 17 < n < 24 else 80

    assert set(tune(Device(time_us, lambda _: "n128"), [16, 41])) == set(range(25, 41))
    assert range_score()["speedup_worst"] > 1.2 and "left out 1 block" in range_score()["reason"]


def test_the_plan_counts_only_the_blocks_that_are_still_to_time(tune, caplog, monkeypatch):
    monkeypatch.setattr(device_source, "block_cost_s", lambda *_: 10)
    caplog.set_level("INFO")
    for counts in ([16, 32], [16, 32], [16, 32, 40]):
        tune(Device(), counts)
    assert [line.partition(" in between, in ")[2] for line in caplog.messages if "in between" in line] == [
        "2 blocks: roughly 20 s more, which `tables=none` leaves out",
        "1 block: roughly 10 s more, which `tables=none` leaves out",
    ]


def test_a_second_run_times_nothing_and_a_new_count_is_left_out_of_the_ranges(tune):
    first = tune(Device(), [16, 64])
    again = Device()
    assert tune(again, [16, 64]) == first
    assert not again.opened
    assert 28 in first
    assert tune(Device(), [16, 28, 64]).keys() == first.keys() - {28}


@pytest.mark.parametrize("kind", ["Range", "Prediction"])
def test_a_replay_of_the_run_ships_the_ranges_that_it_confirmed(tune, tmp_path, monkeypatch, kind):
    shipped = tune(Device(), [16, 64], tables=frozenset({kind}))
    (tmp_path / "replay").mkdir()
    monkeypatch.chdir(tmp_path / "replay")
    config = Config(backend="replay", replay=tmp_path / paths.TIMINGS)
    steps.plan(Run(config), 0)
    for step in (steps.compare, steps.fit_tables, steps.collect, steps.score_tables):
        step(Run(config))
    assert [outcome.problem.n for outcome in Run(config).outcomes] == [16, 64]
    assert served() == shipped
    assert shipped or range_score()["reason"].startswith("no gain")


def test_without_range_among_the_tables_no_other_count_is_timed(tune):
    assert tune(device := Device(), [16, 64], tables=frozenset({"Prediction"})) == {}
    assert device.opened == {16, 64}


def test_a_short_budget_tunes_the_heaviest_problem_that_is_left_and_no_other_count(tune, monkeypatch):
    monkeypatch.setattr(stages, "deadline", lambda stage, *_: math.inf if stage == "tables" else 0)
    for heaviest, expected in ((128, ["not_timed", "not_timed", "win"]), (64, ["not_timed", "tie", "win"])):
        assert tune(device := Device(), [16, 64, 128], budget_s=1) == {}
        assert verdicts() == expected
        assert device.opened == {heaviest}


def narrowly_faster(**fields):
    device = Device(lambda _, name: {"n8": 98.75, "n16": 100}.get(name, 200), lambda _: "n16", **fields)
    device.noise = 0.0003
    return device


def verdicts():
    return [each.verdict for each in Run(Config()).outcomes]


def test_a_lower_min_gain_ships_no_small_win_that_the_budget_left_unvetted(tune, monkeypatch):
    device, only_exact = narrowly_faster(regimes_us={"load": {"n8": 115}}), frozenset({"none"})
    tune(device, [16, 64], min_gain=0.02, tables=only_exact)
    monkeypatch.setattr(stages, "deadline", lambda *_: 0)
    tune(device, [16, 64], budget_s=1, tables=only_exact)
    assert verdicts() == ["not_timed", "tie"]


@pytest.mark.parametrize(("min_gain", "verdict"), [(0.02, "tie"), (0.01, "win")])
def test_a_replay_wins_by_no_less_than_its_run_has_vetted(tune, tmp_path, monkeypatch, min_gain, verdict):
    tune(narrowly_faster(), [16], min_gain=min_gain)
    (tmp_path / "replay").mkdir()
    monkeypatch.chdir(tmp_path / "replay")
    config = Config(backend="replay", replay=tmp_path / paths.TIMINGS)
    steps.plan(Run(config), 0)
    steps.compare(Run(config))
    assert verdicts() == [verdict]


def test_a_library_edited_in_place_is_timed_again_and_its_first_journals_are_kept(tune, monkeypatch):
    def times_anything(content):
        monkeypatch.setattr(Cpu, "content_digest", lambda *_: content)
        tune(device := Device(), [16], tables=frozenset({"Prediction"}))
        return bool(device.opened)

    contents = [None, "first", "edited", "edited", "first"]  # journals of format 1 name none
    assert list(map(times_anything, contents)) == [True, False, True, False, False]


def test_a_target_of_all_multiprocessors_is_no_target(tune, monkeypatch):
    monkeypatch.setattr(Cpu, "attributes", {"sm_count"})
    tune(Device(), [16], {"sm_count": [0, CUS - 1, CUS]})
    assert {each.problem.sm_count: each.calls for each in Run(Config()).outcomes} == {0: 2, CUS - 1: 1}


@pytest.mark.parametrize("counts", [[16, 128], [256, 385]], ids=["one class a block", "several"])
def test_dense_problems_meet_sustained_load_one_right_after_the_other(tune, monkeypatch, counts):
    regimes_us = {"fresh_input": {}, "load": {}}
    device, stages_met = Device(regimes_us=regimes_us), []
    compare = device.compare

    def noting(names, rounds, regime=None):
        if samples_us := compare(names, rounds, regime):
            stages_met.append(regime and regime.stage)
        return samples_us

    expected = tune(Device(regimes_us=regimes_us), counts)
    shutil.rmtree(paths.RESULTS)
    monkeypatch.setattr(SustainedLoad, "LEAST_FLOPS_PER_BYTE", 0)
    monkeypatch.setattr(device, "compare", noting)
    assert tune(device, counts) == expected
    batches = [len(list(group)) for stage, group in groupby(stages_met) if stage == "load"]
    assert len(batches) == 2  # the tuned problems', and the blocks'
    assert batches[1] > 2


def test_gaps_lie_between_problems_that_differ_only_in_n_and_their_blocks_fill_them():
    low, middle, high = problem(3), problem(4), problem(3000)
    (gap,) = find_gaps([high, problem(100, bias=True), low, middle, problem(200, beta=1)])
    assert find_gaps([problem(n, trans_b="T") for n in (64, 512)]) == []
    assert gap == Gap(middle, high)
    assert [n for block in gap.blocks for n in block] == list(range(5, 3000))
    assert {block[-1] for block in gap.blocks} >= {8, 64, 128, 1024, 1152, 2999}
