"""Each kind of change gives new picks to the timed GPU, and to no other."""

import shutil
import subprocess
from pathlib import Path

import pytest
from tables.scripted import Device, problem, random_problems, run_tables, score_of
from vendors.amd.tables.trees import TREE, build, write_file

from gemmtune.cli.main import main
from gemmtune.library import LogicFile, Options, load_library, read_logic, write_logic
from gemmtune.results import run as paths
from gemmtune.results.config import Config
from gemmtune.results.records import Candidate
from gemmtune.workflow.steps import deploy

CHANGES = paths.DEPLOY / "changes"
BASE, MI355X, PARTITION = (256, 0x75A0), (256, 0x75A3), (128, 0x75A0)
GPUS = [BASE, MI355X, PARTITION, (128, 0x75A3), (256, 0x75B0)]
SHAPES = [each for each in random_problems(130, largest=512) if each.n >= 16]
TOKENS = [problem(512, n, 512) for n in range(8, 400, 8)]
LISTED = problem(200, 100, 200)
ASKED = [
    LISTED,
    *SHAPES[:5],
    *TOKENS[:5],
    problem(512, 99, 512),
    problem(200, 99, 200),
    *random_problems(30, 1, largest=1024),
]
GRID = [(m, n, 1, 512) for m in (1024, 8192) for n in (1024, 8192)]
FAST_TILE = 256


def write_table(kind, folder="gfx950", cus=None, **entries):
    """It never answers ASKED with the fast tile."""
    name = "Origami" if kind == "Prediction" else kind
    path = write_file(f"{folder}/{name}", kind, [16, 32, 64, 128, FAST_TILE], GRID, cus=cus)
    logic = LogicFile(read_logic(path).entries | entries)
    if kind == "GridBased":
        logic.set_row(GRID[-1], 4)
    write_logic(path, logic)
    return path


def tune(gpu, problems=SHAPES, **config):
    build()
    selector = load_library("library").selector("gfx950", gpu[0], chip_id=gpu[1])
    solutions = {Candidate(each.name, each.index): tile_of(each) for each in selector.supported(LISTED)}
    device = Device(
        list(solutions),
        lambda _, timed: 20 if solutions[timed] == FAST_TILE else 30,
        lambda each: Candidate(selector.pick(each).name, selector.pick(each).index),
        noise=0.001,
        ranks={each.name: tile for each, tile in solutions.items()},
    )
    config = Config(library=Path("library").absolute(), logic=TREE.absolute(), **config)
    deploy(
        run_tables(device, problems, config, backend="hipblaslt", arch="gfx950", cus=gpu[0], chip_id=gpu[1])
    )


def tile_of(solution):
    return solution.size_mapping["macroTile"][0]


def tiles(folder, method=0):
    library, options = load_library(folder), Options(selection_method=method)
    selectors = {gpu: library.selector("gfx950", gpu[0], chip_id=gpu[1], options=options) for gpu in GPUS}
    return {gpu: [tile_of(selector.pick(each)) for each in ASKED] for gpu, selector in selectors.items()}


def reached(before, after, method=0):
    old, new = tiles(before, method), tiles(after, method)
    return [gpu for gpu in GPUS if old[gpu] != new[gpu]]


def patched(name):
    folder = shutil.copytree(TREE, Path(name))
    with (CHANGES / name / "change.patch").open() as patch:
        subprocess.run(["patch", "-s", "-p1", "-d", folder], stdin=patch, check=True)
    assert main(["check", str(CHANGES / name), name]) == 0
    return folder


def assert_confined(name, gpu):
    """Upstream makes every gfx950 chip fall back to the base chip's logic. An overlay can exempt them."""
    falling_back = [each for each in GPUS if gpu[1] == BASE[1] and each[0] == gpu[0]]
    method = int(name == "mlp")
    assert reached(TREE, patched(name), method) == (falling_back or [gpu])
    assert ("other gfx950 chips" in (CHANGES / name / "README.md").read_text()) == bool(falling_back)
    assert reached("library", paths.DEPLOY / "library-tables", method) == [gpu]


@pytest.mark.parametrize("gpu", [BASE, MI355X])
def test_a_grid_with_nothing_in_front_is_copied(gpu):
    write_table("GridBased")
    tune(gpu, tables={"GridBased", "MLPClassification"})
    for name in "exact-rows", "grids", "mlp":
        assert_confined(name, gpu)
    assert read_logic(paths.RESULTS / score_of("GridBased")["file"]).kind == "GridBased"


def test_token_ranges():
    write_table("GridBased")
    tune(MI355X, TOKENS, tables={"Range"})
    assert_confined("ranges", MI355X)


def test_a_grid_of_the_gpus_own_is_changed_where_it_is():
    write_file("gfx950/GridBased", "GridBased", [48], GRID)
    own = write_table("GridBased", "gfx950_128cu", 128)
    tune(PARTITION, tables={"GridBased"})
    assert_confined("grids", PARTITION)
    assert score_of("GridBased")["files"] == [f"logic/{own.relative_to(TREE)}"]


@pytest.mark.parametrize(
    ("kind", "gpu", "listed_cus"),
    [("GridBased", MI355X, None), ("GridBased", PARTITION, 64), ("Prediction", MI355X, None)],
)
def test_a_table_that_a_copy_cannot_replace_gets_ranges_in_front(kind, gpu, listed_cus):
    write_file("gfx950/Equality", "Equality", [48], [LISTED.size], cus=listed_cus)
    write_table(kind)
    tune(gpu, tables={kind})
    assert_confined(name := "grids" if kind == "GridBased" else "prediction", gpu)
    assert read_logic(paths.RESULTS / score_of(kind)["file"]).kind == "Range"
    assert listed_cus or tiles(name)[gpu][0] == 48
    assert ("grid is not changed" in (CHANGES / name / "README.md").read_text()) == (kind == "GridBased")


def test_a_k_d_tree_gets_ranges_in_front():
    write_table("GridBased", UseKdTree=True)
    tune(BASE, tables={"GridBased"})
    assert_confined("grids", BASE)
    assert "kd-tree" in (CHANGES / "grids/README.md").read_text()


def test_a_pruned_table_is_a_copy_behind_the_gpus_own_rows():
    write_file("gfx950/Equality", "Equality", [48], [LISTED.size], cus=256)
    write_table("Prediction")
    tune(BASE, tables={"Prediction"}, max_kernels=1)
    assert_confined("prediction", BASE)
    assert "keeps 1 of its 5 members" in (CHANGES / "prediction/README.md").read_text()
    assert tiles("prediction")[BASE] == [48] + [FAST_TILE] * (len(ASKED) - 1)


@pytest.mark.parametrize("metric", ["DeviceEfficiency", "ExperimentalStreamK"])
def test_a_table_is_not_pruned_if_its_copy_would_hide_a_general_row(metric):
    path = write_file("gfx950/Equality", "Equality", [48], [LISTED.size])
    write_logic(path, LogicFile(read_logic(path).entries | {"PerfMetric": metric}))
    write_table("Prediction")
    tune(BASE, tables={"Prediction"}, prune=True)
    assert "would hide rows" in score_of("Prediction")["reason"]
    assert [path.name for path in CHANGES.iterdir()] == ["exact-rows"]
