"""A step runs again when the content of an input changes, and only then."""

import json
import os
import shutil
from dataclasses import fields
from pathlib import Path

import pandas as pd
import pytest
from vendors.amd import tiny
from workflow.running import contents, run_steps, write_sizes

from gemmtune import GemmtuneError
from gemmtune.io import digests
from gemmtune.io.compiler import compiler_command
from gemmtune.measure.driver import Gpu
from gemmtune.report.closing import closing_lines
from gemmtune.results import run as paths
from gemmtune.results.config import Config
from gemmtune.ship.own_logic import OwnLogicRoute
from gemmtune.vendors.cpu.vendor import Cpu
from gemmtune.workflow.chain import STEPS

CPU = {"backend": "cpu", "cache": "hot", "tables": "none", "problems": {"m": 48, "n": 8, "k": 96}}


def tuned_ms():
    return sorted(pd.read_csv(paths.SELECTION).m)


def test_every_config_key_makes_some_step_due():
    assert {field.name for field in fields(Config)} <= {key for step in STEPS.values() for key in step.given}


def test_every_file_that_a_run_writes_is_declared_and_read_only_later(replay):
    run_steps(replay, "report")
    declared = [path for step in STEPS.values() for path in step.writes]
    written = [file for file in contents(paths.RESULTS) if ".steps" not in file.parts]
    assert [file for file in written if not any(map(file.is_relative_to, declared))] == []
    available = set()
    for step in STEPS.values():
        assert set(step.reads) <= available
        available |= {*step.writes, step.marker().with_name(step.name)}


def test_an_older_file_moved_into_place_is_seen_and_a_touched_one_is_not(replay):
    write_sizes("older.csv", 128)
    os.utime("older.csv", (0, 0))
    config = replay | write_sizes("sizes.csv", 256)
    run_steps(config)
    Path("sizes.csv").touch()
    assert run_steps(config) == []
    Path("older.csv").replace("sizes.csv")
    assert run_steps(config)[0] == "plan" and tuned_ms() == [128]


def test_an_input_kept_beside_the_results_is_watched_too(replay):
    paths.RESULTS.mkdir()
    for m in 64, 128:
        run_steps(replay | write_sizes("results/sizes.csv", m), "compare")
        assert tuned_ms() == [m]


def test_a_step_that_writes_the_same_again_ends_the_rerun(replay):
    config = replay | write_sizes("sizes.csv", 64)
    run_steps(config, "score_tables")
    Path("sizes.csv").write_text("M,N,K\n64,8,64\n")
    assert run_steps(config | {"min_gain": "1%"}, "score_tables") == ["plan"]


def test_new_samples_for_the_same_problems_are_seen(replay):
    run_steps(replay, "compare")
    path = Path(replay["replay"])
    path.write_text(path.read_text().replace("fast", "swift"))
    run_steps(replay, "compare")
    assert set(pd.read_csv(paths.SELECTION).winner) == {"swift"}


def test_a_copied_run_names_its_new_place_and_follows_its_config(replay, tmp_path, monkeypatch):
    run_steps(replay)
    shutil.copytree(paths.RESULTS, tmp_path / "copy" / "results", copy_function=shutil.copyfile)
    monkeypatch.chdir(tmp_path / "copy")
    assert run_steps(replay) == ["deploy"]
    assert str(tmp_path / "copy") in (paths.DEPLOY / "README.md").read_text()
    run_steps(replay | {"min_gain": 0.5})
    assert set(pd.read_csv(paths.SELECTION).verdict) == {"tie"}


def test_a_library_or_logic_tree_that_changes_in_place_is_seen(replay, tmp_path):
    library, logic = tmp_path / "library", tmp_path / "logic"
    tiny.write_library(library, logic)
    config = replay | {"library": str(library), "logic": str(logic), "device": {"arch": "gfx942", "cus": 304}}
    recording = Path(replay["replay"])
    header, *rows = recording.read_text().replace("fast", tiny.name(48)).splitlines()
    rows = [row.replace("pick", tiny.name(80)) + ",T" for row in rows]
    recording.write_text("\n".join([f"{header},trans_a", *rows]))
    run_steps(config, "score_tables")
    assert run_steps(config, "score_tables") == []
    with next(logic.rglob("*.yaml")).open("a") as stream:
        stream.write("# changed upstream\n")
    assert run_steps(config, "score_tables") == ["fit_tables", "score_tables"]
    run_steps(config)
    (library / "one_more.co").write_bytes(b"kernel")
    assert {"plan", "score_tables", "deploy"} <= set(run_steps(config))


def test_a_remembered_digest_does_not_hide_a_change_of_equal_size_and_date(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(digests, "_CLOCK_TICK_NS", -(10**12))
    Path(".snakemake").mkdir()
    found = []
    for text in "ab":
        Path("new").write_text(text)
        os.utime("new", (0, 0))
        Path("new").replace("file")
        remembering = digests.Digests()
        found.append(remembering.content(Path("file")))
        remembering.save()
    assert found[0] != found[1]


def test_a_folders_digest_follows_links_and_ends_at_a_loop(tmp_path):
    tree, elsewhere = tmp_path / "tree", tmp_path / "elsewhere"
    for folder, other in (tree, elsewhere), (elsewhere, tree):
        folder.mkdir()
        (folder / "link").symlink_to(other)
    before = digests.Digests().tree(tree)
    (elsewhere / "table.yaml").touch()
    assert digests.Digests().tree(tree) != before


@pytest.mark.parametrize("path", [paths.TIMINGS, paths.SELECTION, paths.OUTCOMES, paths.DEPLOY / "README.md"])
@pytest.mark.parametrize("damage", [Path.unlink, lambda path: os.truncate(path, 100)])
def test_a_damaged_or_deleted_file_is_made_again(replay, path, damage):
    run_steps(replay)
    whole = path.read_bytes()
    damage(path)
    assert len(run_steps(replay)) == 1 and path.read_bytes() == whole


def test_a_route_that_lacked_a_compiler_is_named_and_tried_again(replay, monkeypatch):
    write = OwnLogicRoute.write
    monkeypatch.setattr(OwnLogicRoute, "write", lambda *given: compiler_command() and write(*given))
    monkeypatch.setenv("CC", "no-such-compiler")
    run_steps(replay, "report")
    assert "Failed   the logic route: no C compiler" in closing_lines()
    monkeypatch.delenv("CC")
    assert run_steps(replay) == ["deploy"] and paths.read_shipped()["routes"][0]["shipped"]
    assert run_steps(replay) == []


def test_with_no_tables_the_exact_winners_still_ship(replay):
    run_steps(replay | {"tables": "none"}, "report")
    assert paths.read_scores()["tables"] == [] and paths.read_shipped()["routes"][0]["problems"] == 3


def test_an_extra_that_was_installed_since_is_used(replay, monkeypatch):
    run_steps(replay, "report")
    Path("site/torch-2.9.dist-info").mkdir(parents=True)
    Path("site/torch-2.9.dist-info/METADATA").write_text("Name: torch\nVersion: 2.9")
    monkeypatch.syspath_prepend(Path("site").absolute())
    assert {"plan", "deploy", "report"} <= set(run_steps(replay, "report"))


def test_a_step_that_failed_runs_again(replay):
    Path("sizes.csv").write_text("m,n,k\n7,7,7\n")
    for _ in range(2):
        with pytest.raises(GemmtuneError, match="no problem is left"):
            run_steps(replay | {"problems": "sizes.csv"})


def test_a_lost_journal_is_timed_again_and_the_old_samples_are_kept(replay):
    run_steps(CPU, "collect")
    assert run_steps(CPU, "collect") == []
    for min_gain, lose in (0.02, lambda file: os.truncate(file, 400)), (0.03, Path.unlink):
        before = paths.TIMINGS.read_bytes()
        for file in contents(paths.JOURNAL):
            lose(file)
        assert run_steps(CPU | {"min_gain": min_gain}, "collect")[:3] == ["search", "confirm", "compare"]
        assert pd.read_parquet(paths.TIMINGS).query("stage == 'search'").solution.nunique() == 32
        assert set(pd.read_csv(paths.SELECTION).verdict) <= {"win", "tie"}
        assert before in contents(paths.SET_ASIDE).values()


def test_a_new_installation_is_planned_for_and_deployed_to(replay, monkeypatch):
    run_steps(CPU)
    monkeypatch.setattr(Cpu, "installation_stamp", lambda *_: "upgraded")
    assert run_steps(CPU) == ["plan", "fit_tables", "score_tables", "deploy"]
    monkeypatch.setattr(Cpu, "visible_gpus", lambda *_: [Gpu("another", {})])
    assert run_steps(CPU) == ["plan"]


def test_the_same_command_carries_on_where_the_budget_ended(replay, monkeypatch):
    config = CPU | {"budget": "1h", "problems": {"m": [48, 64], "n": 8, "k": 96}}
    monkeypatch.setenv(paths.STARTED_VARIABLE, "0")
    run_steps(config, "report")
    assert "The budget did not reach 1 problem. Run again to carry on" in closing_lines()
    monkeypatch.delenv(paths.STARTED_VARIABLE)
    run_steps(config, "compare")
    assert set(pd.read_csv(paths.SELECTION).verdict) <= {"win", "tie"}
    assert run_steps(config, "compare") == []


def test_timing_for_tables_that_the_budget_cut_short_carries_on_too(replay, monkeypatch):
    config = CPU | {"budget": "1h", "tables": ["Range"], "problems": {"m": 48, "n": [8, 12], "k": 96}}
    run_steps(config, "fit_tables")
    with monkeypatch.context() as patch:
        patch.setenv(paths.STARTED_VARIABLE, "0")
        run_steps(config, "collect")
    rows = len(pd.read_parquet(paths.TIMINGS))
    assert run_steps(config, "collect") == ["time_requests", "collect"]
    assert len(pd.read_parquet(paths.TIMINGS)) > rows and run_steps(config, "collect") == []


def test_previous_alone_tunes_the_earlier_runs_problems(replay, tmp_path, monkeypatch):
    run_steps(CPU, "compare")
    monkeypatch.chdir(tmp_path)
    run_steps({"backend": "cpu", "cache": "hot", "tables": "none", "previous": "run/results"}, "report")
    assert tuned_ms() == [48]
    carried = json.loads(paths.SUMMARY.read_bytes())["totals"]["carried_over"]
    assert f"{carried} winner" in closing_lines() and "carried over" in closing_lines()
