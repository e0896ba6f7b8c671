"""The changes that a maintainer reviews, from a run that fits rows in front of a Prediction table."""

import contextlib
import csv
import re
import shutil
import subprocess
from itertools import product
from pathlib import Path

import pytest
from tables.scripted import Device, problem, random_problems, run_tables, score_of
from vendors.amd.tables.trees import NAME, TREE, build, write_file

from gemmtune.cli.main import main
from gemmtune.library import load_library, read_logic
from gemmtune.results import run as paths
from gemmtune.results.config import Config
from gemmtune.results.records import Candidate
from gemmtune.workflow.session import given_settings
from gemmtune.workflow.steps import deploy

CHANGES = paths.DEPLOY / "changes"
TUNED = [each for each in random_problems(200, largest=8192) if each.n >= 64]
LISTED, TIE = TUNED[:2]
SMALL = [problem(m, n, k) for m, n, k in product((64, 1024, 8192), (1, 8, 32), (64, 4096))]
OUTSIDE = [*SMALL, problem(16384, 512, 512), problem(512, 16384, 512), problem(512, 512, 512, batch=2)]
FAST_TILE = 24


def tune(gpu=(256, 0x75A0), listed_cus=256, **config):
    """The fast tile is never the pick, and is slow on one size."""
    write_file("gfx950/Origami", "Prediction", [FAST_TILE, 32, 64, 128, 256])
    listed = [LISTED.size, (512, 512, 1, 512), (8, 8, 1, 8)]
    write_file("gfx950/Equality", "Equality", [48, 16], listed, cus=listed_cus)
    build()
    selector = load_library("library").selector("gfx950", gpu[0], chip_id=gpu[1])
    solutions = {each: Candidate(each.name, each.index) for each in selector.supported(TIE)}
    tiles = {timed: each.size_mapping["macroTile"][0] for each, timed in solutions.items()}
    device = Device(
        list(tiles),
        lambda each, timed: 20 if tiles[timed] == FAST_TILE and each != TIE else 30,
        lambda each: solutions[selector.pick(each)],
        noise=0.001,
    )
    config = Config(
        library=Path("library").absolute(), logic=TREE.absolute(), tables={"Prediction"}, **config
    )
    provenance = {"backend": "hipblaslt", "arch": "gfx950", "cus": gpu[0], "chip_id": gpu[1]}
    deploy(run_tables(device, TUNED, config, **provenance))


@pytest.fixture(scope="module")
def finished_once(tmp_path_factory):
    with contextlib.chdir(folder := tmp_path_factory.mktemp("changes")):
        tune()
    return folder


@pytest.fixture
def finished(finished_once):
    shutil.copytree(finished_once, Path(), symlinks=True, dirs_exist_ok=True)


def apply(name):
    with (CHANGES / name / "change.patch").open() as patch:
        subprocess.run(["patch", "-s", "-p1", "-d", TREE], stdin=patch, check=True)


def tiles(problems, *gpu):
    selector = load_library(TREE).selector("gfx950", *gpu[:1], chip_id=gpu[1] if gpu else None)
    return [selector.pick(each).parameters["MacroTile0"] for each in problems]


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_prediction_table_keeps_its_members_and_every_pick_outside_the_measured_sizes(finished):
    assert score_of("Prediction")["passed"]
    kept = [*OUTSIDE, TIE, problem(512, 512, 512)]
    before = tiles(kept)
    apply("prediction")
    assert tiles(kept) == before
    assert tiles([problem(1000, 500, 1000), problem(296, 1111, 2000)]) == [FAST_TILE] * 2
    assert not list(paths.DEPLOY.glob("logic/**/Origami"))
    effect = re.findall(r"(\d+) of (\d+) \| (\d+) of (\d+)", (CHANGES / "prediction/README.md").read_text())
    inside, _, outside, asked_outside = (sum(map(int, column)) for column in zip(*effect, strict=True))
    assert (inside > 100, outside, asked_outside > 100) == (True, 0, True)


def test_pruning_is_on_request_and_says_what_it_removes_and_which_small_sizes_change(origami):
    tune(listed_cus=None, prune=True, general_files=True)
    assert re.search(
        r"changes/prediction, which .*REMOVES \d solution", (paths.DEPLOY / "README.md").read_text()
    )
    summary = (CHANGES / "prediction/README.md").read_text()
    assert re.search(r"\| 1 to 32 \| 0 of 0 \| [1-9]\d* of", summary)
    assert "TensileMergeLibrary cannot remove" in summary
    apply("prediction")
    assert main(["check", str(CHANGES / "prediction"), str(TREE)]) == 0  # it promises nothing
    assert len(read_logic(TREE / "gfx950/gfx950/Origami" / NAME).solutions) < 5


def test_another_chips_rows_hide_no_general_row_and_leave_the_base_chip_alone():
    write_file("gfx950_id75a3/Equality", "Equality", [80], [(16, 16, 1, 16)], chip="75a3")
    tune(gpu=(256, 0x75A3))
    inside = problem(1000, 500, 1000)
    asked = [inside, problem(512, 512, 512), *TUNED]
    before = tiles(asked, 256, 0x75A0)
    apply("prediction")
    apply("exact-rows")
    assert tiles(asked, 256, 0x75A0) == before
    assert tiles(asked[:2], 256, 0x75A3) == [FAST_TILE, 48]


@pytest.mark.parametrize("order", [1, -1])
def test_the_patches_apply_in_any_order_and_together_equal_the_copied_folder(finished, order):
    shutil.copytree(TREE, "copied")
    subprocess.run(["cp", "-R", f"{paths.DEPLOY}/logic/.", "copied"], check=True)
    names = sorted(path.name for path in CHANGES.iterdir())
    assert {"exact-rows", "prediction"} <= set(names)
    for name in names[::order]:
        apply(name)
    assert contents(TREE) == {
        k: v for k, v in contents(Path("copied")).items() if "Experimental" not in k.parts
    }
    uids = [each["SolutionUID"] for path in TREE.rglob("*.yaml") for each in read_logic(path).solutions]
    assert len(set(uids)) == len(uids) > 7
    assert all(re.fullmatch("0u[1-9A-Za-z][0-9A-Za-z]{0,10}", uid) for uid in uids)


def test_an_incremental_file_has_only_the_new_rows_and_their_solutions(finished):
    path = Path("gfx950/gfx950/Equality", NAME)
    whole, incremental = (
        read_logic(root / path) for root in (paths.DEPLOY / "logic", CHANGES / "exact-rows/incremental")
    )
    assert incremental.solutions == [whole.solution(2) | {"SolutionIndex": 0}]
    assert {row.position for row in incremental.rows} == {0}
    assert {row.key for row in incremental.rows} == {row.key for row in whole.rows if row.position == 2}
    assert LISTED.size in {row.key for row in incremental.rows}


def test_the_summary_gives_sizes_gains_with_intervals_and_kernels(finished):
    summary = (CHANGES / "exact-rows/README.md").read_text()
    rows = len(read_logic(paths.DEPLOY / "logic/gfx950/gfx950/Equality" / NAME).rows) - 3
    assert f"| {rows} | 1 | 1 | 0 |" in summary
    assert len(summary.splitlines()) < 60
    assert re.search(r"runs at 1\.\d+x .*at least 1\.\d+x", (CHANGES / "prediction/README.md").read_text())


def test_a_rebuilt_library_is_checked_change_by_change(finished, capsys):
    apply("exact-rows")
    build("rebuilt", first_index=500, edit=lambda record, _: record | {"name": f"{record['name']}_GSU1"})
    assert main(["check", str(CHANGES / "exact-rows"), "rebuilt"]) == 0
    assert main(["check", str(CHANGES / "exact-rows"), "library"]) == 1
    capsys.readouterr()
    assert main(["check", ".", "rebuilt"]) == 1
    assert re.search(r"^prediction: \d+ of \d+ picks.*\n  m=\d+ .*: gets Cijk", capsys.readouterr().out, re.M)
    apply("prediction")
    assert main(["check", str(CHANGES / "prediction"), str(TREE)]) == 0
    assert main(["check", "rebuilt", "rebuilt"]) == 1
    assert "holds no promised.csv" in capsys.readouterr().err


def test_problems_far_from_the_roof_are_listed_for_the_kernel_generator(finished):
    rows = list(csv.DictReader((paths.LOGIC / "new_kernels.csv").read_text().splitlines()))
    sizes = {(int(row["M"]), int(row["N"]), 1, int(row["K"])) for row in rows}
    by_flops = sorted(TUNED, key=lambda each: each.flops)  # all take the same time
    assert by_flops[0].size in sizes
    assert by_flops[-1].size not in sizes
    assert {(row["transA"], row["a_type"], row["compute_type"]) for row in rows} == {
        ("T", "bf16_r", "c_f32_r")
    }


@pytest.mark.parametrize("options", [[], ["--config", "budget=1min"]])
def test_retune_runs_a_files_sizes_on_its_tree(monkeypatch, options):
    path = write_file("gfx950_id75a3/Equality", "Equality", [48], [LISTED.size], chip="75a3").absolute()
    monkeypatch.setattr("os.execv", lambda *_: None)
    monkeypatch.setattr("os.environ", {})
    assert main(["retune", str(path), *options]) == 0
    settings = given_settings([], {})
    assert (settings["problems"], settings["logic"]) == ([str(path)], str(path.parents[2]))
    assert ("budget" in settings) == bool(options)
