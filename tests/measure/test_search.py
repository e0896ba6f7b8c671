from collections import Counter

import pytest
from measure.scripted import PROBLEM, Script, trial_of, tune

from gemmtune.measure.confirmation import is_confirmed, mark_confirmed
from gemmtune.measure.device_source import journal_table
from gemmtune.measure.protocol import Conditions
from gemmtune.measure.regimes import SustainedLoad
from gemmtune.measure.search import carried_finalists, find_finalists
from gemmtune.measure.stages import time_request
from gemmtune.measure.trial import OutOfTimeError
from gemmtune.measure.verdict import judge
from gemmtune.problems import Problem
from gemmtune.results.records import Request

EQUAL = {"pick": 100, **{f"k{number}": 100 for number in range(499)}}
PROBLEMS = 200


def test_equal_kernels_win_in_at_most_one_problem_in_a_hundred(tmp_path):
    verdicts = Counter(
        tune(Script(EQUAL, noise=0.03, drift=0.2 * (seed % 2), seed=seed), tmp_path / str(seed))[0].verdict
        for seed in range(PROBLEMS)
    )
    assert verdicts["tie"] >= 0.99 * PROBLEMS


def test_a_true_gain_of_five_percent_is_found_and_not_overstated(tmp_path):
    times_us = EQUAL | {"k250": 100 / 1.05}
    outcomes = [
        tune(Script(times_us, noise=0.03, seed=seed), tmp_path / str(seed))[0] for seed in range(PROBLEMS)
    ]
    gains = [outcome.speedup for outcome in outcomes if outcome.winner.name == "k250"]
    assert len(gains) >= 0.95 * PROBLEMS
    assert sum(gains) / len(gains) == pytest.approx(1.05, abs=0.003)


def test_the_same_samples_give_the_same_race(tmp_path):
    first, second = Script(EQUAL, noise=0.03), Script(EQUAL, noise=0.03)
    find_finalists(trial_of(first, tmp_path / "first"))
    find_finalists(trial_of(second, tmp_path / "second"))
    assert first.launched == second.launched


@pytest.mark.parametrize(
    ("stage", "changed_us", "winner", "note"),
    [
        ("fresh_input", {"best": 100.5}, "best", ""),
        ("fresh_input", {"best": 106}, "second", ""),
        ("fresh_input", {"pick": 85}, "pick", "x the pick when B was just written"),
        ("load", {"best": 92}, "best", ""),
        ("load", {"best": 99.5, "second": 90}, "second", ""),
        ("load", {"best": 101}, "second", ""),
        ("load", {"pick": 89}, "pick", "x the pick under sustained load"),
    ],
)
def test_the_winner_loses_in_no_regime_and_all_samples_are_stored(tmp_path, stage, changed_us, winner, note):
    times_us = {"pick": 100, "best": 90, "second": 95}
    outcome, rows = tune(Script(times_us, noise=0.001, regimes_us={stage: changed_us}), tmp_path)
    assert outcome.winner.name == winner
    assert outcome.note.endswith(note)
    assert outcome.speedup == pytest.approx(100 / times_us[winner], rel=0.01)
    in_regime = rows[rows.stage == stage].groupby("solution").time_us.median()
    assert dict(in_regime) == pytest.approx(times_us | changed_us, rel=0.01)


def test_a_finalist_behind_the_contenders_meets_the_hurdles_too(tmp_path):
    times_us = {"pick": 100, **{f"k{number}": 80 + number for number in range(5)}}
    losing = {f"k{number}": 105 for number in range(4)}
    assert tune(Script(times_us, noise=0.001, regimes_us={"load": losing}), tmp_path)[0].winner.name == "k4"


@pytest.mark.parametrize(("has_meter", "winner", "tried"), [(True, "k4", 6), (False, "k0", 2)])
def test_with_a_power_meter_sustained_load_chooses_among_more_finalists(
    tmp_path, monkeypatch, has_meter, winner, tried
):
    monkeypatch.setattr(SustainedLoad, "LEAST_FLOPS_PER_BYTE", 0)
    times_us = {"pick": 100, **{f"k{number}": 90 + number / 4 for number in range(20)}}
    loaded_us = dict.fromkeys(times_us, 99) | {"pick": 100, "k4": 92}
    script = Script(times_us, noise=0.0003, regimes_us={"load": loaded_us}, has_meter=has_meter)
    outcome, rows = tune(script, tmp_path)
    assert outcome.winner.name == winner
    assert rows[rows.stage == "load"].solution.nunique() == 1 + tried


@pytest.mark.parametrize(
    ("burst_us", "loaded_us", "has_meter", "verdict"),
    [(99.6, 96, True, "win"), (99.6, 96, False, "tie"), (99.6, 99.3, True, "tie"), (100.4, 96, True, "tie")],
)
def test_a_kernel_that_is_no_slower_in_bursts_can_win_under_load(
    tmp_path, burst_us, loaded_us, has_meter, verdict
):
    script = Script(
        {"pick": 100, "frugal": burst_us},
        noise=0.001,
        regimes_us={"load": {"frugal": loaded_us}},
        has_meter=has_meter,
    )
    outcome, _ = tune(script, tmp_path)
    assert outcome.verdict == verdict
    if verdict == "win":
        assert outcome.speedup == pytest.approx(100 / burst_us, abs=0.002)
        assert outcome.note.startswith("1.04") and outcome.note.endswith("under sustained load")


def test_a_gain_under_load_excuses_no_loss_on_fresh_input(tmp_path):
    regimes_us = {"load": {"frugal": 96}, "fresh_input": {"frugal": 110}}
    script = Script({"pick": 100, "frugal": 99.6}, noise=0.001, regimes_us=regimes_us, has_meter=True)
    assert tune(script, tmp_path)[0].verdict == "tie"


def test_a_loss_in_the_longer_look_under_load_stands(tmp_path):
    times_us = {"pick": 100, "lucky": 98.3}
    script = Script(
        times_us, noise=0.0003, regimes_us={"load": {}, "load_confirm": {"lucky": 104}}, has_meter=True
    )
    assert [tune(script, tmp_path, min_gain=gain)[0].verdict for gain in (0.02, 0.01)] == ["tie", "tie"]


def test_a_win_under_load_is_found_after_a_run_with_a_high_min_gain(tmp_path):
    script = Script(
        {"pick": 100, "frugal": 99.6}, noise=0.0003, regimes_us={"load": {"frugal": 96}}, has_meter=True
    )
    assert tune(script, tmp_path, min_gain=0.1)[0].verdict == "tie"
    rows = journal_table(trial_of(script, tmp_path).journal).to_pandas()
    assert judge(PROBLEM, 1, rows, 0.02).verdict == "win"


def test_a_problem_is_confirmed_again_when_load_applies_more_widely(tmp_path, monkeypatch):
    mark_confirmed(journal := trial_of(Script({}), tmp_path).journal, 0.02)
    monkeypatch.setattr(SustainedLoad, "scope", " everywhere")
    assert not is_confirmed(journal, 0.02)


def test_where_all_finalists_lose_under_load_only_a_few_are_tried(tmp_path, monkeypatch):
    monkeypatch.setattr(SustainedLoad, "LEAST_FLOPS_PER_BYTE", 0)
    times_us = {"pick": 100, **{f"k{number}": 90 for number in range(20)}}
    outcome, rows = tune(Script(times_us, noise=0.001, regimes_us={"load": {"pick": 85}}), tmp_path)
    assert outcome.verdict == "tie"
    assert rows[rows.stage == "load"].solution.nunique() == 1 + 5


def test_a_winner_confirmed_before_a_hurdle_existed_has_to_meet_it(tmp_path):
    times_us = {"pick": 100, "best": 90, "second": 95}
    assert tune(Script(times_us, noise=0.001), tmp_path)[0].winner.name == "best"
    journal = trial_of(Script(times_us), tmp_path).journal
    journal.add_facts(confirmed=True)
    assert not is_confirmed(journal, 0.02)
    outcome, _ = tune(Script(times_us, noise=0.001, regimes_us={"load": {"best": 104}}), tmp_path)
    assert (outcome.winner.name, outcome.speedup) == ("second", pytest.approx(100 / 95, rel=0.01))


def test_a_low_min_gain_lets_no_small_win_past_the_hurdles(tmp_path):
    script = Script({"pick": 100, "close": 99}, noise=0.001, regimes_us={"load": {"close": 110}})
    assert "load" not in set(tune(script, tmp_path, min_gain=0.02)[1].stage)
    mark_confirmed(journal := trial_of(script, tmp_path).journal, 0.02)
    assert is_confirmed(journal, 0.05) and not is_confirmed(journal, 0.005)
    assert tune(script, tmp_path, min_gain=0.005)[0].note.endswith("under sustained load")


def test_a_lower_min_gain_vets_the_challenger_that_was_confirmed_before(tmp_path):
    times_us = {"pick": 100, "hungry": 98.6, "frugal": 98.8, "fair": 98.9}
    script = Script(times_us, noise=0.0003, regimes_us={"load": {"hungry": 105, "frugal": 97}})
    assert tune(script, tmp_path, min_gain=0.02)[0].challenger.name == "hungry"
    script.has_meter = True
    assert tune(script, tmp_path, min_gain=0.01)[0].winner.name == "frugal"


def test_slow_candidates_get_one_look(tmp_path):
    times_us = {"pick": 100, **{f"k{number}": 90 + 10 * number for number in range(50)}}
    outcome, rows = tune(Script(times_us, noise=0.01), tmp_path)
    samples = rows[rows.status == "ok"].solution.value_counts()
    assert outcome.winner.name == "k0"
    assert {samples[f"k{number}"] for number in range(10, 50)} == {1}


def test_a_gain_under_min_gain_is_a_tie_won_by_the_pick(tmp_path):
    outcome, _ = tune(Script({"pick": 100, "close": 99.3}, noise=0.001), tmp_path)
    assert (outcome.verdict, outcome.winner.name, outcome.speedup) == ("tie", "pick", 1)
    assert outcome.challenger.name == "close"


SETTINGS = {
    "pick": 100,
    **{f"k{number}": 100 + number for number in range(40)},
    "k1/split": 80,
    "k39/split": 50,
}


def test_auto_tries_the_settings_of_the_best_kernels_and_exhaustive_those_of_all(tmp_path):
    assert tune(Script(SETTINGS), tmp_path / "auto")[0].winner.name == "k1/split"
    assert tune(Script(SETTINGS), tmp_path / "all", exhaustive=True)[0].winner.name == "k39/split"


@pytest.mark.parametrize(
    ("first_us", "fault", "exhaustive", "winner"),
    [
        (190, None, False, "k~2"),
        (210, None, False, "pick"),
        (210, None, True, "k~2"),
        (210, "refuse", False, "k~2"),
    ],
)
def test_siblings_are_left_out_only_where_the_first_is_hopeless(
    tmp_path, first_us, fault, exhaustive, winner
):
    script = Script({"pick": 100, "k": first_us, "k~2": 90}, faults={"k": fault})
    assert tune(script, tmp_path, exhaustive=exhaustive)[0].winner.name == winner


def test_only_the_very_best_kernels_change_cluster_and_split_at_once(tmp_path):
    class WithSettings(Script):
        def variants(self, kernel):
            return [
                each._replace(
                    split_k=2 if "split" in each.name else None,
                    cluster_m=2 if "cluster" in each.name else None,
                )
                for each in super().variants(kernel)
            ]

    changes = ("split", "cluster", "split cluster")
    script = WithSettings(SETTINGS | {f"k{number}/{change}": 200 for number in (2, 12) for change in changes})
    find_finalists(trial_of(script, tmp_path))
    assert [f"k2/{change}" in script.launched for change in changes] == [True, True, True]
    assert [f"k12/{change}" in script.launched for change in changes] == [True, True, False]


@pytest.mark.parametrize(("n", "is_found"), [(2048, True), (8, False)])
def test_on_a_dense_product_the_best_tiles_siblings_try_every_cluster(tmp_path, n, is_found):
    class WithClusters(Script):
        def siblings(self, kernels):
            stems = {kernel.split("/")[0] for kernel in kernels}
            return [each for each in super().siblings(stems) if "/" not in each.name]

    others = {f"other{number}": 100 for number in range(30)}
    others |= {f"{name}/cluster": 100 for name in others}
    script = WithClusters({"pick": 100, "k": 95, "k/cluster": 90, "k~2": 130, "k~2/cluster": 85, **others})
    trial = trial_of(script, tmp_path, Problem.create(m=4096, n=n, k=4096))
    assert find_finalists(trial)[0] == ("k~2/cluster" if is_found else "k/cluster")


def test_what_won_on_other_problems_is_tried(tmp_path):
    assert tune(Script(SETTINGS), tmp_path, hints=["unknown", "k39/split"])[0].winner.name == "k39/split"


def test_wrong_kernels_do_not_set_the_pace(tmp_path):
    cheats = {f"cheat{number}": 1 for number in range(8)}
    script = Script({"pick": 100, "good": 80, **cheats}, faults=dict.fromkeys(cheats, "wrong"))
    outcome, rows = tune(script, tmp_path)
    assert outcome.winner.name == "good"
    assert set(rows[rows.status == "wrong"].solution) == set(cheats)


def test_a_wrong_pick_gives_way_even_to_a_slower_kernel(tmp_path):
    outcome, _ = tune(Script({"pick": 100, "slow": 200}, faults={"pick": "wrong"}), tmp_path)
    assert (outcome.verdict, outcome.winner.name, outcome.ships) == ("no_pick", "slow", True)
    assert "wrong" in outcome.note


def test_no_valid_kernel_is_a_result(tmp_path):
    outcome, _ = tune(Script({"pick": 1, "other": 2}, faults={"pick": "wrong", "other": "refuse"}), tmp_path)
    assert (outcome.verdict, outcome.winner, outcome.note) == ("failed", None, "no valid kernel")


def test_the_winner_and_the_pick_are_checked_and_the_gain_uses_only_confirm_samples(tmp_path):
    outcome, rows = tune(Script({"pick": 100, "good": 80, "fair": 85}, noise=0.02), tmp_path)
    assert {"pick", "good"} <= set(rows[rows.status == "checked"].solution)
    confirming = rows[rows.stage == "confirm"]
    assert set(confirming.solution) == {"pick", "good"}
    assert outcome.pick_us == confirming[confirming.solution == "pick"].time_us.median()


def test_clocks_and_disturbances_are_recorded(tmp_path):
    _, rows = tune(Script({"pick": 100, "good": 80}, state=Conditions(1200, 900, "temperature", 1)), tmp_path)
    confirming = rows[rows.stage == "confirm"]
    assert set(confirming.clock_mhz) == {1200}
    assert set(confirming.detail) == {
        "the GPU was throttled (temperature) and another process was using the GPU"
    }


@pytest.mark.parametrize(
    ("earlier", "finalists"),
    [("good", ["good"]), ("pick", []), ("slow", None), ("gone", None), ("cheat", None)],
)
def test_an_earlier_winner_is_carried_over_only_if_it_still_holds(tmp_path, earlier, finalists):
    script = Script({"pick": 100, "good": 80, "slow": 120, "cheat": 1}, noise=0.01, faults={"cheat": "wrong"})
    assert carried_finalists(trial_of(script, tmp_path), earlier, 0.02) == finalists
    assert set(script.launched) <= {"pick", earlier}


def test_requests_are_timed_once_beside_the_pick(tmp_path):
    script = Script({"pick": 100, "a": 80, "b": 90})
    request = Request(None, ("a", "unknown"), check=("a",))
    time_request(trial_of(script, tmp_path), request)
    assert set(script.launched) == {"pick", "a"}
    script.launched.clear()
    trial = trial_of(script, tmp_path)
    time_request(trial, request._replace(solutions=("a", "b", "unknown")))
    assert set(script.launched) == {"pick", "b"}
    assert trial.journal.statuses == {"a": "checked", "unknown": "refused"}


def test_nothing_is_launched_past_the_deadline(tmp_path):
    script = Script(EQUAL)
    with pytest.raises(OutOfTimeError):
        find_finalists(trial_of(script, tmp_path, deadline=0))
    assert not script.launched
