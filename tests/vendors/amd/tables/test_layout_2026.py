import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest
from ship.runs import REPLAYED, notes, rocm_validators
from tables.scripted import problem
from vendors.amd.tables.trees import TREE, build, index_of, pick, ship_winners, write_file

from gemmtune.cli.main import main
from gemmtune.io import yamlio
from gemmtune.library import LogicFile, load_library, read_logic, write_logic
from gemmtune.results import run as paths
from gemmtune.results.config import Config
from gemmtune.results.config_file import read_settings
from gemmtune.vendors.amd.vendor import Amd
from gemmtune.workflow import steps

LISTED, NEW = problem(1024, 1024, 1024), problem(520, 2048, 4096)
GPUS = [(256, 0x75A0), (128, 0x75A0), (256, 0x75A3), (128, 0x75A3), (256, 0x75B0)]


def copied(route):
    subprocess.run(["sh", "-c", *route["lines"]], check=True)
    return sorted(path.relative_to(paths.LOGIC).as_posix() for path in paths.LOGIC.rglob("*.yaml"))


def copy_of(corpus, case):
    shutil.copytree(corpus / "layout-2026" / case, case)
    subprocess.run(["chmod", "-R", "u+w", case], check=True)
    return Path(case)


def replayed(folder):
    config = Config.from_settings(read_settings([folder / "run.yaml"], {}, Path()))
    steps.plan(run := paths.Run(config), 1)
    paths.write_provenance(replace(run.provenance, library_build="0123abcd"))  # the override file needs one
    for step in steps.compare, steps.fit_tables, steps.collect, steps.score_tables, steps.deploy:
        step(run := paths.Run(config))
    return run


def test_an_unknown_guard_on_every_shard_leaves_the_report_and_the_override_file(corpus):
    folder = copy_of(corpus, "fused-a2a")
    for path in folder.glob("library/*.dat"):
        path.write_bytes(path.read_bytes().replace(b"FusedGemmA2A", b"FusedGemmZ9Z"))
    steps.report(run := replayed(folder))
    (warning,) = Amd().plan_warnings(run.config, run.provenance, list(run.plan.calls))
    assert "'FusedGemmZ9Z'. 6 problems" in warning
    assert "FusedGemmZ9Z" in paths.REPORT.read_text()
    assert (paths.DEPLOY / "override.txt").read_text().count("solution_index") >= 5


@pytest.mark.parametrize(
    ("case", "chip_id", "winners", "others"),
    [
        ("fused-a2a", None, 5, [(228, None), (80, None)]),
        ("nt-copies", None, 5, [(228, None), (80, None)]),
        ("chip-75a3", 0x75A3, 4, [(256, 0x75A0), (256, 0x75B0), (128, 0x75A3)]),
        ("cu256", None, 2, [(128, 0x75A0), (32, 0x75A3)]),
    ],
)
def test_every_winner_of_a_corpus_case_reaches_the_logic(corpus, case, chip_id, winners, others):
    run = replayed(copy_of(corpus, case))
    config = run.config
    won = [each for each in run.outcomes if each.ships]

    def picks(cus, chip_id):
        selector = load_library(config.logic).selector(run.provenance.arch, cus, chip_id=chip_id)
        found = (selector.pick(each.problem) for each in won)
        return [((each.path, each.position), each.parameters["NonTemporalA"]) for each in found]

    before = [picks(*gpu) for gpu in others]
    assert main(["check", ".", str(config.library)]) == 1
    subprocess.run(["cp", "-R", f"{paths.DEPLOY}/logic/.", config.logic], check=True)
    assert main(["check", ".", str(config.logic)]) == 0
    compiled = [load_library(config.library).solution(each.winner.solution_index) for each in won]
    hints = [hint for _, hint in picks(run.provenance.cus, chip_id)]
    assert (len(won), hints) == (winners, [each.size_mapping.get("nonTemporalA", 0) for each in compiled])
    assert len((paths.DEPLOY / "changes/exact-rows/promised.csv").read_text().splitlines()) == 1 + winners
    assert [picks(*gpu) for gpu in others] == before


@pytest.mark.parametrize(
    ("cus", "chip_id", "written", "changed"),
    [
        (256, 0x75A0, "gfx950", [(256, 0x75A0), (256, 0x75A3), (256, 0x75B0)]),  # the others fall back to it
        (128, 0x75A0, "gfx950_128cu", [(128, 0x75A0), (128, 0x75A3)]),
        (256, 0x75A3, "gfx950_id75a3", [(256, 0x75A3)]),  # beside its file, which names no CU count
        (128, 0x75A3, "gfx950_id75a3_128cu", [(128, 0x75A3)]),
        (256, 0x75B0, "gfx950_id75b0", [(256, 0x75B0)]),
    ],
)
def test_rows_go_into_the_timed_gpus_own_files(cus, chip_id, written, changed):
    general = write_file("gfx950/Origami", "Prediction", [64, 128, 24])
    write_file("gfx950/Equality", "Equality", [32], [LISTED.size], cus=256, defaults={"NewerKey": 0})
    write_file("gfx950_id75a3/Equality", "Equality", [48], [(8, 8, 1, 8)], chip="75a3")
    winner = index_of(build(), general, 24)
    assert 24 not in [pick(each, *gpu).parameters["MacroTile0"] for gpu in GPUS for each in (LISTED, NEW)]
    route = ship_winners({LISTED: winner, NEW: winner}, cus, chip_id)["logic"]
    assert (route["problems"], [Path(each).parts[1:3] for each in copied(route)]) == (
        2,
        [(written, "Equality")],
    )
    for each in LISTED, NEW:
        assert [gpu for gpu in GPUS if pick(each, *gpu).parameters["MacroTile0"] == 24] == changed


@pytest.mark.parametrize("case", ["kdtree", "unknown-kind"])
def test_a_corpus_case_without_a_library_is_built_and_regenerated(corpus, case):
    copy_of(corpus, case).rename(TREE)
    named = {"edit": lambda record, entry: record | {"name": entry.name}}  # a copy keeps its name
    entries = build(**named)
    before = {each: pick(each) for each in (LISTED, problem(2048, 1024, 1024))}
    (first, second), path = before, before[LISTED].path
    index = {entry.position: i for i, entry in entries.items() if entry.path == path}
    winners = {first: 1, second: 0, NEW: 1}
    assert [before[first].position, before[second].position] == [0, 1]
    assert "".join(warnings_for(*winners)).count("UseKdTree" if case == "kdtree" else "Embedding") == 1
    route = ship_winners({each: index[position] for each, position in winners.items()})["logic"]
    assert main(["check", ".", "library"]) == 1
    copied(route)
    assert [pick(each, 128).position for each in before] == [0, 1]
    build("rebuilt", first_index=100, **named)
    assert (route["problems"], main(["check", ".", "rebuilt"])) == (3, 0)
    names = [entries[index[position]].name for position in winners.values()]
    assert [pick(each).name for each in winners] == names


@pytest.mark.parametrize("is_asked", [False, True])
def test_a_retuned_general_file_is_edited_only_on_request(is_asked):
    general = write_file("gfx950/Equality", "Equality", [32, 24], [LISTED.size])
    write_file("gfx950/GridBased", "GridBased", [64], [LISTED.size])
    other = write_file("gfx950_64cu/Equality", "Equality", [48], [(8, 8, 1, 8)], cus=64)
    winner = index_of(build(), general, 24)
    other.unlink()  # the tree may be only a part of the library's source
    route = ship_winners({LISTED: winner, NEW: winner}, problems=[str(general)], general_files=is_asked)[
        "logic"
    ]
    assert (copied(route) == [str(general.relative_to(TREE))]) == is_asked
    tiles = {
        cus: [pick(each, cus).parameters["MacroTile0"] for each in (LISTED, NEW)] for cus in (256, 64, 128)
    }
    summary = (paths.DEPLOY / "changes/exact-rows/README.md").read_text()
    assert ("other CU counts" in summary) == is_asked
    assert tiles == {256: [24, 24]} | {cus: [24, 24] if is_asked else [32, 64] for cus in (64, 128)}


def test_a_renamed_field_does_not_lose_the_match():
    def renamed(record, _):
        mapping = {key: value for key, value in record["sizeMapping"].items() if key != "streamK"}
        return record | {"sizeMapping": mapping | {"tileProcessingStrategy": "StreamK"}}

    general = write_file("gfx950/Origami", "Prediction", [64, 24], StreamK=3)
    copied(ship_winners({NEW: index_of(build(edit=renamed), general, 24)})["logic"])
    assert (pick(NEW).parameters["MacroTile0"], pick(NEW).parameters["StreamK"]) == (24, 3)


def copies(**parameters):
    write_file("gfx950/Origami", "Prediction", [64, 24], **dict.fromkeys(parameters, 1))
    return write_file("gfx950/Origami/Origami_copy", "Prediction", [64, 24], **parameters)


def test_copies_are_told_apart_by_any_parameter_that_both_forms_have():
    def with_new_key(record, entry):
        return record | {
            "sizeMapping": record["sizeMapping"] | {"futureKnob": entry.parameters["FutureKnob"]}
        }

    copy = copies(FutureKnob=4)
    copied(ship_winners({NEW: index_of(build(edit=with_new_key), copy, 24)})["logic"])
    assert pick(NEW).parameters["FutureKnob"] == 4


def test_copies_are_told_apart_by_the_compiled_name():
    def with_name(record, entry):
        return record | {"name": f"{record['name']}_PLR{entry.parameters['PrefetchLocalRead']}_WGM8"}

    copy = copies(PrefetchLocalRead=3)
    copied(ship_winners({NEW: index_of(build(edit=with_name), copy, 24)})["logic"])
    assert pick(NEW).parameters["PrefetchLocalRead"] == 3


@pytest.mark.parametrize(
    ("shift", "problems"), [(None, 0), (0, 1), (1, 0)], ids=["none", "this build's", "stale"]
)
def test_the_match_table_settles_what_nothing_else_shows(shift, problems):
    copy = copies(Unseen=4)
    entries = build()
    if shift is not None:
        table = {
            i + shift: [f"/builder/asm_full/{e.path.relative_to(TREE)}", e.logic_index]
            for i, e in entries.items()
        }
        yamlio.dump(Path("device-library/MatchTable.yaml"), table)
    route = ship_winners({NEW: index_of(entries, copy, 24)})["logic"]
    assert route["problems"] == problems
    if problems:
        copied(route)
        assert pick(NEW).parameters["Unseen"] == 4
    else:
        assert "ambiguous" in notes(route)


def test_a_tree_that_differs_in_one_parameter_is_refused():
    general = write_file("gfx950/Origami", "Prediction", [64, 24])
    winner = index_of(build(), general, 24)
    write_file("gfx950/Origami", "Prediction", [64, 24], NonTemporalB=4)
    assert "differs in nontemporalb" in notes(ship_winners({NEW: winner})["logic"])


def warnings_for(*problems):
    config = Config(library=Path("library"), logic=TREE)
    return Amd().plan_warnings(config, replace(REPLAYED, arch="gfx950", cus=256), problems)


def test_an_unknown_table_is_named_first_and_a_row_still_goes_in_front_of_it():
    listed = write_file("gfx950/Equality", "Equality", [32, 24], [LISTED.size])
    unknown = write_file("gfx950/Embedding", "FreeSize", [64])
    yamlio.dump(unknown, LogicFile(read_logic(unknown).entries | {"LibraryType": "Embedding"}).document)
    winner = index_of(build(), listed, 24)
    warnings = "\n".join(warnings_for(LISTED, NEW))
    assert f"{unknown}: gemmtune does not know Embedding tables" in warnings
    assert f"1 problem, such as {NEW.label}" in warnings
    routes = ship_winners({LISTED: winner, NEW: winner})
    assert (routes["logic"]["problems"], routes["override"]["problems"]) == (2, 2)


def test_an_unknown_predicate_costs_only_the_winner_that_has_it():
    def with_predicate(record, entry):
        extra = [{"type": "NextYears"}] * (entry.parameters["MacroTile0"] == 24)
        return record | {"problemPredicate": {"type": "And", "value": [record["problemPredicate"], *extra]}}

    grid = write_file("gfx950/GridBased", "GridBased", [64, 24, 32], [LISTED.size])
    entries = build(edit=with_predicate)
    routes = ship_winners({LISTED: index_of(entries, grid, 32), NEW: index_of(entries, grid, 24)})
    assert (routes["logic"]["problems"], routes["override"]["problems"]) == (1, 2)
    assert "NextYears" in notes(routes["logic"])


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"sm_count": 64}, "a target count of SMs"),
        ({"scale_ab": "1x128"}, "scaling by blocks"),
        ({"scale_ab": "scalar/vector"}, "in different ways"),
        ({"a_type": "fp4", "b_type": "fp4"}, "fp4"),
    ],
)
def test_an_attribute_that_the_tables_lack_is_refused_by_every_route_with_the_reason(fields, reason):
    general = write_file("gfx950/Origami", "Prediction", [64, 24])
    winner, other = index_of(build(), general, 24), problem(512, 512, 512, **fields)
    assert reason in warnings_for(other)[0]
    for others in {NEW: winner}, {}:
        routes = ship_winners(others | {other: winner}, tunableop_validators=rocm_validators(arch="gfx950"))
        shipped = [(each["problems"], reason in notes(each)) for each in routes.values()]
        assert shipped == [(len(others), True)] * 4


def test_a_library_that_is_fully_understood_gets_no_warning_and_an_unreadable_one_gets_one():
    write_file("gfx950/Origami", "Prediction", [64])
    build()
    assert warnings_for(NEW) == []
    master = Path("library/TensileLibrary_lazy_gfx950.dat")
    master.write_bytes(master.read_bytes()[:40])
    (warning,) = warnings_for(NEW)
    assert master.name in warning


def test_sizes_with_equal_rows_keep_their_pick_when_rows_are_added():
    sizes = [(8 * step, 64, 1, 64) for step in range(1, 40)]
    listed = write_file("gfx950/Equality", "Equality", [32, 48, 24], sizes)
    logic = read_logic(listed)
    logic.entries["ExactLogic"].extend([list(size), [1, 0.0]] for size in sizes)
    write_logic(listed, logic)
    tied = [problem(m, n, k) for m, n, _, k in sizes]
    before = [pick(each).position for each in tied]
    winner = index_of(build(), listed, 24)
    route = ship_winners({problem(8 * step, 8, 64): winner for step in range(1, 8)})["logic"]
    copied(route)
    assert (route["problems"], [pick(each).position for each in tied]) == (7, before)
