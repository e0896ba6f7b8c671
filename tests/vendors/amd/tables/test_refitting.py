"""Changes to an installed library, compiled here from invented logic files."""

import contextlib
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from tables.scripted import Device, problem, random_problems, run_tables, score_of

from gemmtune.library import (
    CompiledFile,
    LogicFile,
    LogicRow,
    Options,
    library_from_logic,
    load_library,
    read_compiled,
    write_compiled,
    write_logic,
)
from gemmtune.library.files.problem_type import problem_type_for
from gemmtune.library.selection import records_for as make
from gemmtune.results import run as paths
from gemmtune.results.config import Config
from gemmtune.results.records import Candidate
from gemmtune.results.verified import verified_shards
from gemmtune.vendors.amd.tables.repoint import repoint
from gemmtune.vendors.amd.tables.subset import choose_members
from gemmtune.workflow.steps import deploy

TILES = [16, 32, 64, 128]
SOLUTIONS = [
    Candidate(f"MT{tile}", index, tile, tile, 32, 1, workspace_bytes=0) for index, tile in enumerate(TILES)
]
GRID = [(m, n, 1, 512) for m in (1024, 8192) for n in (1024, 8192)]
SMALL = random_problems(40, largest=256)
LARGE = [problem(m, n, 256) for m, n in ((1000, 100), (100, 1000), (8192, 8192), (20000, 16), (16, 20000))]
PRUNING = {"prune": True, "tables": {"Prediction"}}


def install(kind, marker=None):
    """One shard, whose grid names the largest tile everywhere."""
    entries = [
        {"SolutionNameMin": f"MT{tile}", "MacroTile0": tile, "MacroTile1": tile, "DepthU": 32}
        | {"MatrixInstruction": [16, 16, 16, 1], "WorkGroup": [16, 16, 1]}
        for tile in TILES
    ]
    logic = LogicFile.create(
        architecture="gfx942",
        schedule="aquavanjaram",
        problem_type=problem_type_for(SMALL[0]),
        kind=kind,
        solutions=entries,
        rows=[LogicRow(key, 3) for key in GRID],
    )
    write_logic(Path("tree", kind, "aquavanjaram_Cijk_Alik_Bljk_BBS_BH.yaml"), logic)
    node = (
        make.matching(kind, [(key, 3, 0) for key in GRID])
        if kind == "GridBased"
        else {"type": kind, "table": [0, 1, 2, 3]}
    )
    records = [solution.record for solution in library_from_logic([logic]).solutions()]
    shard = make.rows("Problem", [({"type": marker or f"{kind}Matching"}, node)])
    write_compiled(Path("library", f"{logic.shard_name}.dat"), CompiledFile(records, shard))
    types = make.rows(
        "Problem", [(make.type_predicate(logic.compiled_type), make.placeholder(logic.shard_name))]
    )
    operations = make.problem_map({logic.compiled_type["operationIdentifier"]: types})
    master = make.rows("Hardware", [(make.hardware_predicate("gfx942"), operations)])
    write_compiled(Path("library/TensileLibrary_lazy_gfx942.dat"), CompiledFile([], master))


def tile_32_is_best(problem, solution):
    return {16: 14, 32: 10, 64: 12, 128: 15}[solution.tile_m]


def tune(problems, with_logic, time_us=tile_32_is_best, settings=(), **device):
    logic = Path("tree").absolute() if with_logic else None
    config = Config(library=Path("library").absolute(), logic=logic, **dict(settings))
    scripted = Device(SOLUTIONS, time_us, lambda _: SOLUTIONS[3], noise=0.001, **device)
    return run_tables(scripted, problems, config, backend="hipblaslt", arch="gfx942", cus=304)


def tile_from(folder, method=0):
    selector = load_library(folder).selector("gfx942", 304, options=Options(selection_method=method))
    return lambda each: (pick := selector.pick(each)) and pick.size_mapping["macroTile"][0]


@pytest.fixture(scope="module", params=["logic", "compiled"])
def tuned_grid_once(request, tmp_path_factory):
    with contextlib.chdir(folder := tmp_path_factory.mktemp(request.param)):
        install("GridBased")
        deploy(tune(SMALL, request.param == "logic"))
    return folder


@pytest.fixture
def tuned_grid(tuned_grid_once, monkeypatch):
    monkeypatch.chdir(tuned_grid_once)


def test_a_grid_is_repointed_for_the_tuned_sizes_and_keeps_large_ones(tuned_grid):
    assert score_of("GridBased")["passed"]
    for folder in paths.LOGIC, paths.DEPLOY / "library-tables":
        tile = tile_from(folder)
        assert tile(problem(200, 77, 160)) == 32
        assert [tile(each) for each in LARGE] == [128] * len(LARGE)
    assert "would not be asked" in score_of("Prediction")["reason"]


def test_a_grid_gains_whole_slices_and_loses_no_row(tuned_grid):
    (shard,) = verified_shards()
    (for_this_gpu,) = read_compiled(shard).library["rows"][-2]["library"]["rows"]
    keys = {tuple(row["key"]) for row in for_this_gpu["library"]["rows"][-1]["library"]["table"]}
    assert keys > set(GRID)
    assert keys == {(m, n, 1, 512) for m in {key[0] for key in keys} for n in {key[1] for key in keys}}


def test_a_cell_serves_all_its_sizes_and_a_measured_tie_keeps_its_pick():
    corner = problem(256, 256, 256)

    def time_us(each, solution):
        return 9.9 if each == corner and solution.tile_m == 128 else tile_32_is_best(each, solution)

    install("GridBased", marker="TruePred")  # as ROCm 6.4 has it
    deploy(tune([*SMALL, corner], True, time_us, {"tables": {"GridBased", "Range"}}))
    assert "no Range tables" in score_of("Range")["reason"]
    for folder in paths.LOGIC, paths.DEPLOY / "library-tables":
        assert [tile_from(folder)(each) for each in (corner, problem(256, 255, 256))] == [128, 32]


def test_sizes_that_their_cells_solution_cannot_run_do_not_chase_the_fence_for_ever():
    grid = {GRID[0]: 3, GRID[1]: 3, GRID[2]: 2}
    data = SimpleNamespace(problems=SMALL, gain=np.full((len(SMALL), 1), 0.5))
    changed = repoint(grid, data, [1], lambda index, _: index != 3)
    assert {row.solution_index for key, row in changed.items() if max(key[:2]) <= 256} == {1}
    assert changed[GRID[2]].solution_index == 2


def test_an_mlp_answers_under_its_selection_method_alone(tuned_grid):
    entry = score_of("MLPClassification")
    assert entry["passed"]
    assert tile_from(paths.LOGIC, method=1)(problem(200, 77, 160)) == 32
    choice = load_library(paths.LOGIC).selector("gfx942", 304).heuristic(problem(200, 77, 160), 1)[0]
    assert choice.table == "GridBased"


@pytest.mark.parametrize("with_logic", [True, False])
def test_a_range_goes_in_front_of_the_installed_table(with_logic):
    install("GridBased")
    tune([problem(512, n, 512) for n in range(8, 400, 8)], with_logic, settings={"tables": {"Range"}})
    assert score_of("Range")["passed"]
    tile = tile_from(paths.LOGIC)
    assert {tile(problem(512, n, 512)) for n in range(8, 393, 7)} == {32}
    assert tile(problem(512, 393, 512)) is None


@pytest.mark.parametrize("with_logic", [True, False])
def test_a_prediction_set_loses_the_members_that_the_recorded_order_overrates(with_logic):
    install("Prediction")
    tune(
        [problem(16384, 16384 - 8 * step, 16384) for step in range(40)],
        with_logic,
        settings=PRUNING,
        ranks={"MT128": 1, "MT64": 2, "MT32": 3, "MT16": 4},
    )
    entry = score_of("Prediction")
    assert entry["passed"]
    assert entry["speedup_mean"] == pytest.approx(1.5, rel=0.03)
    names = {solution.name for solution in load_library(paths.RESULTS / entry["file"]).solutions()}
    assert "MT32" in names
    assert not names & {"MT64", "MT128"}


def test_the_unchanged_set_wins_where_the_ranker_is_right():
    install("Prediction")
    tune(
        SMALL,
        True,
        lambda each, solution: 100 / solution.tile_m,
        settings=PRUNING,
        ranks={"MT128": 1, "MT64": 2, "MT32": 3, "MT16": 4},
    )
    entry = score_of("Prediction")
    assert (entry["passed"], entry["file"], entry["speedup_mean"]) == (False, None, 1)


def test_a_real_grid_changes_only_near_the_tuned_sizes(corpus):
    folder = corpus / "compiled/gfx942"
    selector = load_library(folder / "library").selector("gfx942", 304)
    tuned = [problem(1000 + 8 * step, 100 + step, 1024, bias=True, trans_a="N") for step in range(32)]
    picks = {each: selector.pick(each) for each in tuned}
    best = next(
        each
        for each in selector.supported(tuned[0])
        if each.shard == picks[tuned[0]].shard and each not in picks.values()
        if all(selector.passes(each, other) for other in tuned)
    )
    fast = Candidate(best.name, best.index)
    device = Device(
        [fast],
        lambda _, each: 5 if each == fast else 9,
        lambda each: Candidate(picks[each].name, picks[each].index),
    )
    config = Config(
        library=folder / "library", logic=folder / "logic", tables={"GridBased"}, general_files=True
    )
    deploy(run_tables(device, tuned, config, backend="hipblaslt", arch="gfx942", cus=304))
    assert score_of("GridBased")["passed"]
    after = load_library(paths.DEPLOY / "library-tables").selector("gfx942", 304)
    assert after.pick(problem(1100, 111, 1024, bias=True, trans_a="N")).index == best.index
    for m, n, _, k in (
        each[:4] for each in random_problems(300, largest=30_000) if each.m > 4096 or each.n > 512
    ):
        large = problem(m, n, k, bias=True, trans_a="N")
        assert after.pick(large).index == selector.pick(large).index


def test_members_are_chosen_for_the_first_valid_choice():
    place = np.array([[0, 1, 2], [np.inf, 0, 1]], np.float32)
    gain = np.array([[0, -0.2, 0.3], [0, 0.6, -0.5]], np.float32)
    everyone, nobody = np.ones(3, bool), np.zeros(3, bool)
    assert choose_members(place, gain, everyone, nobody, None).tolist() == [True, True, True]
    gain[1] = 0, 0.1, 0.1
    assert choose_members(place, gain, everyone, nobody, None).tolist() == [False, False, True]
    assert choose_members(place, gain, everyone, np.array([True, False, False]), None)[0]
    assert choose_members(place, gain, everyone, nobody, 1).tolist() == [False, False, True]
