"""Merging runs: through the command, and on a scripted device for what only a device leaves behind."""

import contextlib
import json
import os
import shutil
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
from measure.scripted import InProcess
from measure.test_token_ranges import Device, K, M, served
from report.runs import PICK, PROVENANCE, RIVAL, findings_of, not_timed, problem, sample, store_run, tie, win
from workflow.running import contents, run_steps

from gemmtune.cli.main import main
from gemmtune.measure import device_source, stages
from gemmtune.results import run as paths
from gemmtune.results.config import Config
from gemmtune.results.config_file import read_config_file
from gemmtune.results.run import Run
from gemmtune.results.selection_csv import write_selection
from gemmtune.results.summary_file import read_summary, write_summary
from gemmtune.results.verified import verified_ranges
from gemmtune.ship.harm import record_verdict
from gemmtune.vendors.nvidia.cublaslt.names import AlgoConfig
from gemmtune.vendors.nvidia.preload.table import Entry, key_of, write_table
from gemmtune.workflow import steps
from gemmtune.workflow.merging import merge_runs
from gemmtune.workflow.session import given_settings


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def finish(outcomes, **options):
    """Leave only what keeps its format."""
    write_summary(paths.SUMMARY, findings_of(outcomes, rows=None, **options).summary)
    shutil.rmtree(paths.WORK)


def stored(name, *outcomes, provenance=PROVENANCE, also=()):
    def rows(outcome):
        if not outcome.pick:
            return [sample(None, status="skipped", detail=outcome.note)]
        times_us = {PICK.name: outcome.pick_us, outcome.challenger.name: outcome.challenger_us}
        return [
            sample(each, time_us * (1 + repeat / 999), stage=stage, repeat=repeat, is_pick=each == PICK.name)
            for each, time_us in times_us.items()
            for stage in ("playoff", "confirm")
            for repeat in range(8)
        ] + list(also)

    store_run(Path(name), outcomes, rows=rows, provenance=provenance)
    with contextlib.chdir(name):
        finish(outcomes, provenance=provenance)
    return Path(name)


def merged(*runs, until="compare"):
    config = read_config_file(merge_runs(Path("out"), runs), ())
    with contextlib.chdir("out"):
        run_steps(config, until)
    return pd.read_csv("out/results/selection.csv").set_index("n")


CPU = replace(PROVENANCE, backend="cpu")


def test_the_command_gives_a_whole_result_and_leaves_its_inputs_alone(monkeypatch):
    stored("run [a]", win(problem(1), calls=3), tie(problem(2), calls=4), win(problem(3)), provenance=CPU)
    stored("b", win(problem(2), 100, 50, calls=5), not_timed(problem(3)), tie(problem(4)), provenance=CPU)
    before = contents("run [a]") | contents("b")
    monkeypatch.setattr(os, "environ", dict(os.environ))
    monkeypatch.setattr(os, "execv", lambda *_: None)
    assert main(["merge", "out", "run [a]", "b/results", "b"]) == 0
    settings = given_settings([], {})
    with contextlib.chdir("out"):
        run_steps(settings, "report")
    rows = pd.read_csv("out/results/selection.csv")[["n", "calls", "verdict", "speedup"]].values.tolist()
    assert rows == [[1, 3, "win", 1.25], [2, 9, "win", 2], [3, 2, "win", 1.25], [4, 1, "tie", 1]]
    assert "run [a]/results, b/results" in Path("out/results/report.html").read_text()
    assert contents("run [a]") | contents("b") == before
    assert main(["diff", "b", "out", "--check"]) == 0


@pytest.mark.parametrize(
    "objection", [{"status": "wrong"}, {"status": "checked", "detail": "slower under load"}]
)
def test_what_one_run_holds_against_a_winner_stands(objection):
    doubting = stored("b", tie(problem(1)), also=[sample(RIVAL.name, stage="playoff", **objection)])
    assert merged(stored("a", win(problem(1))), doubting).loc[1, "winner"] == PICK.name


def test_a_win_under_load_is_judged_by_its_own_runs_samples():
    def turns(rival_us):
        return [
            sample(
                name,
                time_us * (1 + repeat / 999),
                stage="load_confirm",
                repeat=repeat,
                is_pick=name == PICK.name,
            )
            for name, time_us in ((PICK.name, 100), (RIVAL.name, rival_us))
            for repeat in range(6)
        ]

    winning = stored("a", win(problem(1), 100, 99.5), also=turns(98))
    assert merged(winning, stored("b", tie(problem(1)), also=turns(99.9))).loc[1, "verdict"] == "win"


def test_merging_again_takes_in_another_run():
    first = stored("a", win(problem(1)))
    merged(first)
    assert list(merged(first, stored("b", win(problem(2))))["verdict"]) == ["win", "win"]


def test_token_ranges_are_joined_without_overlap(monkeypatch):
    def tuned(name, counts):
        worker = InProcess(Device())
        worker.provenance = worker.script.provenance
        for module in (stages, device_source):
            monkeypatch.setattr(module, "leased_worker", lambda *_: contextlib.nullcontext(worker))
        Path(name).mkdir()
        with contextlib.chdir(name):
            config = Config("cpu", [{"m": M, "n": counts, "k": K}], tables=frozenset({"Range"}))
            steps.plan(Run(config), 1)
            for step in (
                "search",
                "confirm",
                "compare",
                "fit_tables",
                "time_requests",
                "collect",
                "score_tables",
            ):
                getattr(steps, step)(Run(config), *[0, 1] * (step in ("search", "confirm", "time_requests")))
            ranges = served()
            finish(paths.read_outcomes(), scores=json.loads(paths.SCORES.read_bytes()))
        return ranges

    first, second = tuned("a", [16, 68]), tuned("b", [27, 72])
    assert first.keys() & second.keys() and second.keys() - first.keys() and 27 in first and 68 in second
    assert list(merged(Path("a"), Path("b"), until="score_tables").index) == [16, 68, 27, 72]
    with contextlib.chdir("out"):
        assert served() == {n: name for n, name in (second | first).items() if n not in (27, 68)}
        assert sum(each.n_high - each.n_low + 1 for each in verified_ranges()) == len(served())


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"library_build": "def456"}, "its library_build is def456, but that of a/results is abc123"),
        ({"device": "Other GPU"}, "its device is Other GPU"),
        ({"cache": "hot"}, "its cache is hot"),
        ({"settings": {"NVIDIA_TF32_OVERRIDE": "0"}}, "NVIDIA_TF32_OVERRIDE"),
        ({"chip_id": 2}, "its chip_id is 2"),
        ({"details": {"content_digest": "edited"}}, "its content_digest is edited"),
    ],
)
def test_runs_that_differ_are_refused_and_nothing_is_written(capsys, change, cause):
    stored("a", win(problem(1)), provenance=replace(PROVENANCE, chip_id=1, details={"content_digest": "a"}))
    stored("b", win(problem(2)), provenance=replace(PROVENANCE, **change))
    assert main(["merge", "out", "a", "b"]) == 1
    assert cause in capsys.readouterr().err
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("a a b", "overwrite its input"),
        ("a/results a", "overwrite its input"),
        ("a b", "no merge wrote"),
        ("out a missing", "selection.csv is missing"),
        ("out a b", "verdict was `slower`"),
        ("out a c", "verdict was `fails when tuned`"),
    ],
)
def test_no_result_is_overwritten_and_none_that_harmed_is_taken_in(capsys, words, cause):
    stored("a", win(problem(1)))
    with contextlib.chdir(stored("b", win(problem(2)))):
        write_summary(paths.SUMMARY, read_summary(paths.SUMMARY) | {"application": {"effect": "slower"}})
    record_verdict(stored("c", win(problem(3))) / paths.DEPLOY, ["app"], "fails when tuned")
    before = contents(".")
    assert main(["merge", *words.split()]) == 1
    assert cause in capsys.readouterr().err
    assert contents(".") == before


def test_layer_names_are_joined():
    for name in "ab":
        with contextlib.chdir(stored(name, win(problem(1)))):
            write_selection([win(problem(1))], {problem(1): f"{name}_proj"})
    assert merged(Path("a"), Path("b")).loc[1, "layer"] == "a_proj, b_proj"


def test_a_merge_makes_up_no_range_that_the_device_did_not_confirm():
    checked = [sample(RIVAL.name, status="checked")]
    runs = [stored(str(n), win(problem(n)), win(problem(2 * n + 1)), also=checked) for n in (10, 100)]
    config = read_config_file(merge_runs(Path("out"), runs), ())
    with contextlib.chdir("out"):
        run_steps(config | {"tables": "Range"}, "score_tables")
    tables = json.loads(Path("out", paths.SCORES).read_bytes())["tables"]
    assert [each["reason"][:23] for each in tables if each["kind"] == "Range"] == ["no gain: nothing beat t"]


def test_classic_calls_stay_served_where_a_merged_run_showed_that_they_can_be():
    name = "_".join(f"{field}_{value}" for field, value in AlgoConfig(66)._asdict().items())
    run = stored("a", *(replace(win(problem(n)), challenger=RIVAL._replace(name=name)) for n in (1, 2)))
    twins = [
        Entry(key_of(each), each.n, each.n, name, each)
        for each in (problem(n, api="classic") for n in (1, 2))
    ]
    write_table(run / "results/deploy/preload/table.csv", PROVENANCE, twins[:1])
    merged(run, until="deploy")
    lines = Path("out/results/deploy/preload/table.csv").read_text().splitlines()
    assert [twin.line in lines for twin in twins] == [True, False]
