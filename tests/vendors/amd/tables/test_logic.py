import csv
import gzip
import subprocess

import pytest
from ship.runs import Tuning, notes
from vendors.amd.tiny import EXACT_SIZE, TWIN, example, name, plain_name

from gemmtune.library import LogicFile, load_library, read_logic, write_logic
from gemmtune.library.tools.logic_tree import LogicTree
from gemmtune.results.outcome import Outcome, Verdict
from gemmtune.results.records import Candidate
from gemmtune.results.run import DEPLOY, LOGIC
from gemmtune.vendors.amd.tables.upstream.sources import Sources

EXACT = dict(zip(("m", "n", "batch", "k"), EXACT_SIZE, strict=True))
HALF = example(dtype="fp16", trans_a="N")
HALF_WINNER = name(16, "Ailk_Bljk_HHS_BH")


def ship(tuning, *outcomes, also_timed=(), **config):
    return tuning.ship(outcomes, also_timed, logic=tuning.logic, **config)["logic"]


def written():
    return sorted(path.relative_to(LOGIC) for path in LOGIC.rglob("*.yaml"))


def bias_file(tuning, kind):
    (path,) = tuning.logic.glob(f"gfx942/{kind}/*BBS*Bias*")
    return path


def after_copying(tuning, route, problem, cus=304):
    subprocess.run(["sh", "-c", *route["lines"]], check=True)
    return load_library(tuning.logic).selector("gfx942", cus).pick(problem)


def test_a_grids_winner_is_copied_into_the_equality_file_and_the_grid_is_left_alone(tiny):
    before = read_logic(bias_file(tiny, "Equality"))
    outcomes = tiny.win(example(bias=True), name(48)), tiny.win(example(n=9), name(48))
    route = ship(tiny, *outcomes, general_files=True)
    assert written() == [bias_file(tiny, "Equality").relative_to(tiny.logic)]
    assert after_copying(tiny, route, example(bias=True)).parameters["MacroTile0"] == 48
    after = read_logic(bias_file(tiny, "Equality"))
    assert (after.kind, after.solutions[:-1], after.rows[:-2]) == ("Equality", before.solutions, before.rows)
    assert route["problems"] == 2


def test_a_size_that_has_a_row_changes_one_line(tiny):
    route = ship(tiny, tiny.win(example(**EXACT), plain_name(32)), general_files=True)
    (path,) = written()
    old, new = ((root / path).read_text().splitlines() for root in (tiny.logic, DEPLOY / "logic"))
    assert [(a, b) for a, b in zip(old, new, strict=True) if a != b] == [("    - [0, 0.0]", "    - [1, 0.0]")]
    assert route["problems"] == 1


def test_a_new_file_is_not_named_after_a_general_one(tiny):
    """A build for one CU count would leave that one out."""
    general = {path.name for path in tiny.logic.rglob("*.yaml")}
    small = Tuning(tiny.folder, cus=80)
    small.logic = tiny.logic
    ship(small, small.win(HALF, HALF_WINNER))
    (path,) = written()
    assert (path.parent.as_posix(), path.name in general) == ("gfx942_80cu/Equality", False)


def test_a_type_without_an_equality_file_gets_a_new_one(tiny):
    route = ship(tiny, tiny.win(HALF, HALF_WINNER))
    (path,) = written()
    assert path.parent.as_posix() == "gfx942/Equality"
    assert not (tiny.logic / path).exists()
    assert after_copying(tiny, route, HALF).parameters["MacroTile0"] == 16


def test_a_new_file_has_the_form_and_the_defaults_of_the_winners(tiny):
    (path,) = tiny.logic.glob("gfx942/GridBased/*Ailk_Bljk_HHS*")
    defaults = {"MaxOccupancy": 64}
    write_logic(path, LogicFile(read_logic(path).entries | {"DefaultSolution": defaults}))
    pick = after_copying(tiny, ship(tiny, tiny.win(HALF, HALF_WINNER)), HALF)
    assert (pick.logic.kind, pick.logic.form, pick.logic.entries["DefaultSolution"]) == (
        "Equality",
        "dict",
        defaults,
    )
    assert pick.parameters == read_logic(path).solution(0)


def test_a_grid_in_the_equality_folder_does_not_change_kind(tiny):
    (grid,) = tiny.logic.glob("gfx942/GridBased/*Ailk_Bljk_HHS*")
    grid = grid.rename(tiny.logic / "gfx942/Equality" / grid.name)
    route = ship(tiny, tiny.win(HALF, HALF_WINNER))
    assert after_copying(tiny, route, HALF).logic.kind == "Equality"
    assert read_logic(grid).kind == "GridBased"


def test_a_row_that_an_earlier_shard_would_hide_is_reported_and_not_written(tiny):
    problem = example(**EXACT)
    route = ship(tiny, tiny.win(problem, name(48)), general_files=True)
    assert (route["shipped"], route["problems"], written()) == (False, 0, [])
    assert f"hidden by the earlier shard {tiny.selector.pick(problem).shard}" in notes(route)


def test_a_hiding_shard_is_found_even_if_the_tree_lacks_its_files(tiny):
    problem = example(**EXACT)
    for outline in LogicTree(tiny.logic).shards[tiny.selector.pick(problem).shard]:
        outline.path.unlink()
    assert "hidden by the earlier shard" in notes(ship(tiny, tiny.win(problem, name(48)), general_files=True))


def test_two_epilogues_each_get_a_row_if_their_winners_are_in_different_shards(tiny):
    route = ship(tiny, tiny.win(example(), plain_name(32)), tiny.win(example(bias=True), name(48)))
    assert (route["problems"], len(written())) == (2, 2)


def test_two_epilogues_in_one_shard_share_a_row(tiny):
    plain, biased = example(), example(bias=True)
    outcomes = tiny.win(plain, name(80)), tiny.win(biased, name(48))
    route = ship(tiny, *outcomes, also_timed=[(plain, name(48), 90), (biased, name(80), 130)])
    assert route["problems"] == 1
    assert after_copying(tiny, route, plain).parameters["MacroTile0"] == 48


def test_solutions_of_one_name_are_told_apart(tiny):
    twins = [each for each in tiny.library.solutions() if each.name == TWIN]
    route = ship(tiny, tiny.win(example(), twins[1].index))
    assert (
        after_copying(tiny, route, example()).size_mapping == twins[1].size_mapping != twins[0].size_mapping
    )


def test_an_ambiguous_match_is_refused(tiny):
    grid = read_logic(bias_file(tiny, "GridBased"))
    grid.solutions[2]["PrefetchLocalRead"] = 3  # which compiling does not keep
    write_logic(grid.path.with_name("another.yaml"), grid)
    route = ship(tiny, tiny.win(example(), name(48)), tiny.win(example(n=9), name(80)))
    assert route["problems"] == 1
    assert "ambiguous" in notes(route)
    assert "another.yaml" in notes(route)


def test_a_tree_of_another_version_is_refused(tiny):
    grid = read_logic(bias_file(tiny, "GridBased"))
    grid.solutions[2]["DepthU"] = 64
    write_logic(grid.path, grid)
    assert "no logic entry matches" in notes(ship(tiny, tiny.win(example(), name(48))))


@pytest.mark.parametrize("general_files", [False, True])
def test_the_row_outranks_one_of_its_size_in_another_file(tiny, general_files):
    logic = read_logic(bias_file(tiny, "Equality"))
    logic.solutions[0]["SolutionIndex"], logic.solutions[1]["SolutionIndex"] = 50, 51
    logic.set_row((2000, 8, 1, 64), 0, speed=1e6)
    write_logic(logic.path.with_name("zzz.yaml"), logic)
    problem = example(m=2000, n=8, k=64)
    route = ship(tiny, tiny.win(problem, name(48)), general_files=general_files)
    assert after_copying(tiny, route, problem).parameters["MacroTile0"] == 48


def add_80_cu_file(tuning):
    (grid,) = tuning.logic.glob("gfx942/GridBased/*Alik_Bjlk_D*")
    own = LogicFile(read_logic(grid).entries | {"CUCount": 80}).in_form("list")
    write_logic(tuning.logic / "gfx942_80cu/GridBased" / grid.name, own)


def test_a_biased_row_with_a_cu_count_leaves_the_plain_product_its_general_row(tiny):
    add_80_cu_file(tiny)
    plain, biased = example(**EXACT), example(**EXACT, bias=True)
    route = ship(tiny, tiny.win(biased, name(48)))
    assert after_copying(tiny, route, biased).parameters["MacroTile0"] == 48
    assert after_copying(tiny, route, plain).signature[1] == tiny.selector.pick(plain).signature[1]
    assert not after_copying(tiny, route, plain).problem_type["useBias"]


def test_a_device_with_files_of_its_own_gets_its_rows_there(tiny):
    add_80_cu_file(tiny)
    small = Tuning(tiny.folder, cus=80)
    small.logic = tiny.logic
    route = ship(small, small.win(example(**EXACT), name(48)))
    assert [path.parent.as_posix() for path in written()] == ["gfx942_80cu/Equality"]
    assert after_copying(small, route, example(**EXACT), cus=80).parameters["MacroTile0"] == 48
    assert after_copying(small, route, example(**EXACT), cus=304).parameters["MacroTile0"] == 16


def test_a_folder_without_logic_stops_this_route_alone(tiny):
    routes = tiny.ship([tiny.win(example(), name(48))], logic=tiny.folder)
    assert "not a folder with logic files" in notes(routes["logic"])
    assert routes["overlay"]["shipped"]


def test_every_real_solution_is_traced_to_the_entry_that_upstreams_build_made_it_from(corpus):
    root = corpus / "compiled/gfx942"
    tree = LogicTree(root / "logic")
    sources = Sources(tree, root / "library")
    compiled = {solution.index: solution for solution in load_library(root / "library").solutions()}
    with gzip.open(root / "solutions.csv.gz", "rt") as stream:
        truth = {
            int(row["index"]): (row["logic_file"] + ".gz", int(row["logic_position"]))
            for row in csv.DictReader(stream)
        }
    entries = {index: sources.entry_of(solution) for index, solution in compiled.items()}
    assert {
        index: (str(tree.relative(each.logic)), each.position) for index, each in entries.items()
    } == truth


def test_a_row_is_not_written_if_the_librarys_cache_would_pass_it_to_another_bias_type(tiny):
    gelu, other = (example(bias=True, activation="gelu", bias_type=each) for each in ("bf16", "fp16"))
    assert not tiny.selector.passes(tiny.library.solution(name(48)), other)
    untimed = Outcome(other, 1, Verdict.TIE, *[Candidate("elsewhere"), 100.0] * 2, 1.0)
    assert "key collision" in notes(ship(tiny, tiny.win(gelu, name(48)), untimed))
