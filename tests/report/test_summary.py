import json
import subprocess
import sys
from dataclasses import replace

import pytest
from report.runs import (
    PROVENANCE,
    failed,
    findings_of,
    not_timed,
    problem,
    route,
    sample,
    table_score,
    tie,
    unconfirmed,
    win,
    without_pick,
)

from gemmtune.io.errors import GemmtuneError
from gemmtune.report.closing import closing_lines
from gemmtune.report.labels import problem_kind
from gemmtune.results.run import SUMMARY
from gemmtune.results.summary_file import read_summary, write_summary


@pytest.fixture
def closing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def lines_for(outcomes, **options):
        write_summary(SUMMARY, findings_of(outcomes, **options).summary)
        return closing_lines()

    return lines_for


def test_totals_weigh_time_by_calls_and_the_mean_by_problems():
    outcomes = [win(problem(1), 100, 25, calls=2), tie(problem(2), 10, calls=80), failed(problem(3))]
    totals = findings_of([*outcomes, without_pick(problem(4))], skipped={"complex types": 7}).summary[
        "totals"
    ]
    assert totals["verdicts"] == {"win": 1, "tie": 1, "no_pick": 1, "failed": 1, "not_timed": 0}
    assert (totals["problems"], totals["compared"], totals["calls"]) == (4, 2, 84)
    assert (totals["time_before_us"], totals["time_after_us"], totals["time_saved_us"]) == (1000, 850, 150)
    assert totals["speedup_geomean"] == pytest.approx(2)
    assert totals["speedup_weighted"] == pytest.approx(1000 / 850)
    assert totals["samples"] == 4
    assert totals["failures"] == {"wrong": 0, "crashed": 1, "hung": 0, "skipped": 0, "refused": 0}
    assert totals["skipped_calls"] == {"complex types": 7}


def test_an_unconfirmed_gain_is_shown_apart_and_its_losses_count(closing):
    outcomes = [unconfirmed(problem(1), 100, 50), unconfirmed(problem(2), 100, 128)]
    totals = findings_of(outcomes).summary["totals"]
    assert (totals["speedup_geomean"], totals["time_saved_us"]) == (1, 0)
    assert totals["unconfirmed"] == {"problems": 2, "faster": 1, "speedup_geomean": pytest.approx(1.25)}
    text = closing(outcomes)
    assert "none confirmed" in text
    assert "unconfirmed: the best other solution ran at 1.250x" in text
    assert "Too few repeats" in text


def test_a_clean_run_has_no_warnings_and_names_its_fingerprint():
    summary = findings_of([win(problem(1)), tie(problem(2))]).summary
    assert summary["warnings"] == []
    assert summary["provenance"]["fingerprint"] == PROVENANCE.fingerprint


def test_a_problem_that_the_budget_did_not_reach_is_no_failure():
    findings = findings_of([win(problem(1)), not_timed(problem(2)), not_timed(problem(3))])
    totals = findings.summary["totals"]
    assert (totals["verdicts"]["not_timed"], totals["verdicts"]["failed"], totals["compared"]) == (2, 0, 1)
    assert findings.summary["warnings"] == ["The budget did not reach 2 problems. Run again to carry on."]
    assert not findings.evidence.faults
    assert not any(totals["failures"].values())


def test_winners_that_carried_over_are_counted_only_where_there_was_a_previous_run(tmp_path):
    outcomes = [replace(win(problem(1)), carried_over=True), win(problem(2))]
    assert findings_of(outcomes, previous=tmp_path).summary["totals"]["carried_over"] == 1
    assert findings_of(outcomes[1:], previous=tmp_path).summary["totals"]["carried_over"] == 0
    assert findings_of(outcomes[1:]).summary["totals"]["carried_over"] is None


def test_ties_too_noisy_to_rule_out_a_gain_are_warned_of():
    noisy = replace(tie(problem(99)), speedup_low=0.7, speedup_high=1.4)
    assert "noisy: 1 tie could hide a gain" in findings_of([noisy, tie(problem())]).summary["warnings"][0]
    assert findings_of([noisy, *(tie(problem(n)) for n in range(1, 9))]).summary["warnings"] == []


def test_a_choice_scored_on_its_own_samples_is_warned_of():
    options = {"rows": lambda _: [sample("pick", 100)], "provenance": replace(PROVENANCE, replayed=True)}
    assert "luck inflates" in findings_of([unconfirmed(problem())], **options).summary["warnings"][-1]


def test_disturbed_samples_and_faults_are_warned_of():
    rows = [
        sample("pick", status="wrong", is_pick=True, detail="error 0.5"),
        sample("pick", status="wrong", is_pick=True, stage="confirm"),
        sample("slow", status="hung"),
        sample("odd", status="refused"),
        sample("rival", status="checked", detail="error 1e-5"),
        sample("rival", 80, detail="throttled: power"),
        sample("rival", 80, detail=""),
        sample("rival", 90, stage="load", detail="throttled: power"),
    ]
    summary = findings_of([without_pick(problem(n)) for n in (1, 2)], rows=lambda _: rows).summary
    assert summary["warnings"] == [
        "The library's own pick gave wrong output on 2 problems.",
        "1 candidate hung, and cannot win where that happened.",
        "2 of 6 samples may be disturbed: throttled: power.",
    ]
    assert summary["totals"]["checks_passed"] == 2


@pytest.mark.parametrize(("source", "words"), [("emulated", "emulated"), ("none", "best single kernel")])
def test_a_pick_that_is_not_the_librarys_own_is_warned_of(source, words):
    provenance = replace(PROVENANCE, pick_source=source, replayed=True)
    summary = findings_of([tie(problem())], provenance=provenance).summary
    assert words in summary["warnings"][0]
    assert summary["backend"] == "replay"


def test_picks_that_the_emulation_misses_are_warned_of(closing):
    emulation = {"compared": 5, "disagreed": 2, "unreadable": 1, "note": "a newer node"}
    assert findings_of([tie(problem())], emulation=emulation).summary["pick_emulation"] == emulation
    text = closing([tie(problem())], emulation=emulation)
    assert "differs from the library's on 2 of 5 problems" in text
    assert "a newer node" in text


def test_a_route_that_carries_only_some_wins_says_so(closing):
    assert "with 1 of the 2 wins" in closing([win(problem(1)), win(problem(2))], routes=[route()])


def test_closing_lines_give_the_gain_the_files_and_the_shell_lines(closing, tmp_path):
    routes = [route("overlay", ["export NO=1"], shipped=False), route("preload", ["export A='b c'"])]
    scores = {"tables": [table_score("Range", speedup_mean=1.01), table_score(), table_score(passed=False)]}
    text = closing([win(problem(), 2000, 1600)], routes=routes, scores=scores)
    assert "1.250x the library's pick" in text
    assert "2 ms -> 1.6 ms weighted by calls, 20.0 % less" in text
    assert "2 of 3 passed on unseen sizes; the best is Prediction" in text
    assert str(tmp_path / "results") in text
    assert text.endswith("export A='b c'")
    assert "NO=1" not in text
    unscored = {"tables": [table_score("Range", speedup_mean=None)]}
    assert "1 of 1 passed on unseen sizes\n" in closing([win(problem())], scores=unscored)


@pytest.mark.parametrize(("share_answered", "ending"), [(1.0, " where it answers"), (0.6, "")])
def test_a_range_score_that_leaves_out_the_holes_says_so(closing, share_answered, ending):
    scores = {"tables": [table_score("Range", share_answered=share_answered)]}
    assert f"at 1.030x the library's pick{ending}\n" in closing([win(problem())], scores=scores)


@pytest.mark.parametrize(
    ("outcome", "advice"),
    [
        (tie, "Keep the library as it is"),
        (failed, "Mend the failures"),
        (win, "gemmtune select results/logic"),
        (unconfirmed, "on the device itself"),
        (without_pick, "no working pick"),
    ],
)
def test_the_next_step_follows_from_the_result(closing, outcome, advice):
    assert advice in closing([outcome(problem())])


def test_text_from_files_cannot_steer_the_terminal_or_flood_it(closing):
    text = closing([failed(problem(n), f"\x1b[2J\n{n}" + "x" * 5000) for n in range(1, 60)])
    assert "\x1b" not in text
    assert len(text) < 1200
    assert "56 other reasons" in text


def test_closing_lines_import_nothing_heavy():
    code = "import sys, gemmtune.report.closing; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True).stdout
    assert not {"numpy", "pandas", "matplotlib", "pyarrow"} & set(modules.split())


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (json.dumps({"format_version": 2}), "needs a newer gemmtune"),
        ("{", "not the summary"),
        ("[]", "not the summary"),
    ],
)
def test_a_newer_or_foreign_summary_is_refused(tmp_path, text, cause):
    (tmp_path / "summary.json").write_text(text)
    with pytest.raises(GemmtuneError, match=cause):
        read_summary(tmp_path / "summary.json")


def test_a_problems_kind_names_each_attribute_that_it_sets():
    assert problem_kind(problem(trans_a="T")) == "bf16 TN"
    backward = problem(activation="gelu", gradient=True, bias_gradient="d", sm_count=64)
    assert problem_kind(backward) == "bf16 NN dgelu aux bias_gradient=d sm_count=64"
