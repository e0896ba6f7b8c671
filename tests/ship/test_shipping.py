import csv
import json
import shlex
from dataclasses import replace

import pytest
from ship.runs import REPLAYED, notes, ship, tie, variables_set_by, win
from vendors.amd.tiny import example, name

from gemmtune.library import LogicFile, LogicRow, write_logic
from gemmtune.library.files.problem_type import problem_type_for
from gemmtune.report.closing import next_step
from gemmtune.results.config import Config
from gemmtune.results.outcome import Verdict
from gemmtune.results.records import Candidate, Provenance
from gemmtune.results.run import DEPLOY, LOGIC, PREVIOUS_DEPLOY, RESULTS, SHIPPED, Run, read_shipped
from gemmtune.ship.harm import record_verdict
from gemmtune.ship.route import Shipment
from gemmtune.ship.shipping import deploy
from gemmtune.workflow.application.result import turned_on

pytestmark = pytest.mark.usefixtures("in_run")

PICK, WINNER = Candidate("pick", 1), Candidate("winner", 2)
CPU = Provenance("cpu", "a CPU", "x86_64", 1, "1", "abc")


def test_without_a_proven_winner_the_readme_and_the_script_say_so(capfd):
    against_best_single_kernel = replace(win(example(n=9), PICK, WINNER), verdict=Verdict.NO_PICK)
    routes = ship([tie(example(), PICK), against_best_single_kernel])
    assert not any(route["shipped"] for route in routes.values())
    assert sorted(path.name for path in DEPLOY.iterdir()) == ["README.md", "env.sh"]
    assert "no winner to ship" in (DEPLOY / "README.md").read_text()
    assert turned_on(DEPLOY.absolute(), {}, "true") == {}
    assert "nothing to turn on" in capfd.readouterr().err


def test_the_readme_and_the_record_tell_the_same_story(tiny):
    routes = tiny.ship(
        [tiny.win(example(), name(48)), tiny.win(example(batch=2), name(48))], logic=tiny.logic
    )
    readme = (DEPLOY / "README.md").read_text()
    assert all(f"\n{line}\n" in readme for route in routes.values() for line in route["lines"])
    assert "version 100200, build 0123abcd-dirty" in readme
    assert "nothing was checked on a device" in readme
    listed = {RESULTS / file for route in routes.values() for file in route["files"]}
    present = {path for path in DEPLOY.rglob("*") if path.is_file() and not path.is_symlink()}
    assert present - listed == {DEPLOY / "README.md", DEPLOY / "coverage.csv", DEPLOY / "env.sh"}
    with (DEPLOY / "coverage.csv").open() as stream:
        _, batched = csv.DictReader(stream)
    assert (batched["overlay"], batched["tunableop"]) == ("shipped", "not shipped")


@pytest.mark.parametrize(("need_mib", "setting"), [(75, None), (76, "131073"), (None, "131073")])
def test_a_workspace_that_pytorch_would_not_offer_is_asked_for(need_mib, setting):
    winner = WINNER._replace(workspace_bytes=need_mib and need_mib << 20)
    route = ship([win(example(workspace=128 << 20), PICK, winner)])["override"]
    assert variables_set_by(route).get("HIPBLASLT_WORKSPACE_SIZE") == setting
    assert f"{need_mib or 128} MiB" in notes(route)


@pytest.mark.parametrize(
    ("own", "expected"), [({}, "131073"), ({"HIPBLASLT_WORKSPACE_SIZE": "4096"}, "4096")]
)
def test_env_sh_asks_for_workspace_unless_the_user_has(tiny, own, expected):
    tiny.ship([tiny.win(example(workspace=128 << 20), name(48), workspace_bytes=100 << 20)])
    variables = own | turned_on(DEPLOY.absolute(), own, "true")
    assert variables["HIPBLASLT_TENSILE_LIBPATH"] == str(DEPLOY.absolute() / "library")
    assert variables["HIPBLASLT_WORKSPACE_SIZE"] == expected


def test_the_previous_set_turns_on_its_own_files(tiny):
    for batch in 1, 2:
        tiny.ship([tiny.win(example(batch=batch), name(48))])
    variables = turned_on(PREVIOUS_DEPLOY.absolute(), {}, "true")
    assert variables["HIPBLASLT_TENSILE_LIBPATH"] == str(PREVIOUS_DEPLOY.absolute() / "library")


def test_a_verdict_stays_with_the_set_that_it_was_about(tiny):
    def is_on_after_shipping(batch):
        tiny.ship([tiny.win(example(batch=batch), name(48))])
        return bool(turned_on(DEPLOY.absolute(), {}, "true"))

    assert is_on_after_shipping(1)
    record_verdict(DEPLOY, ["app"], "slower")
    assert not is_on_after_shipping(1)
    assert is_on_after_shipping(2) and not turned_on(PREVIOUS_DEPLOY.absolute(), {}, "true")


def test_a_need_that_was_not_recorded_comes_from_the_installed_tables(tiny):
    outcome = tiny.win(example(k=4096), name(240, split=4), workspace_bytes=None)
    assert f"({240 * 16 * 4 * 4} bytes)" in notes(tiny.ship([outcome])["overlay"])


def test_unreadable_tables_stop_only_the_routes_that_need_them(tiny):
    outcome = tiny.win(example(), name(48))
    (tiny.folder / "TensileLibrary_lazy_gfx942.dat").write_bytes(b"\x28\xb5\x2f\xfd")
    routes = tiny.ship([outcome], logic=tiny.logic)
    assert [name for name, route in routes.items() if route["shipped"]] == ["override"]
    assert "zstd" in notes(routes["overlay"])


def test_a_route_that_can_harm_is_written_but_never_recommended():
    class Risky:
        name = title = "risky"

        def write(self, winners, folder):
            return Shipment(winners.run.outcomes, "by eye", ["export RISKY=1"], hazard="it can crash callers")

    ship([win(example(), PICK, WINNER)], CPU)
    deploy(Run(Config()), [Risky()])
    readme = (DEPLOY / "README.md").read_text()
    assert readme.index("it can crash callers") < readme.index("export RISKY=1")
    summary = {"totals": {"problems": 1, "verdicts": {"win": 1, "failed": 0}}, "deploy": read_shipped()}
    assert "export RISKY=1" not in next_step(summary)[1]


def test_a_devices_name_stays_text():
    ship([win(example(), PICK, WINNER)], replace(REPLAYED, device="x\n```sh\nrm <b>"))
    readme = (DEPLOY / "README.md").read_text()
    assert "\nrm" not in readme
    assert "\\<b>" in readme


def test_a_second_deploy_leaves_nothing_of_the_first(tiny):
    tiny.ship([tiny.win(example(), name(48))])
    tiny.ship([tiny.tie(example())])
    assert sorted(path.name for path in DEPLOY.iterdir()) == ["README.md", "env.sh"]
    assert tiny.library.solution(name(48)).path.exists()


def test_own_logic_says_why_it_holds_none_of_the_winners():
    route = ship([win(example()._replace(sm_count=64), PICK, WINNER)], CPU)["logic"]
    assert route["problems"] == 0 and "not supported" in notes(route)


def test_own_logic_ships_with_the_tables_that_passed():
    for kind in "Equality", "GridBased", "Range":
        key = (40, 12, 1, 160) if kind != "Range" else (1, 2) * 4
        logic = LogicFile.create(
            architecture="x86_64",
            problem_type=problem_type_for(example()),
            kind=kind,
            solutions=[{"SolutionNameMin": "winner" if kind == "Equality" else "other"}],
            rows=[LogicRow(key, 0)],
        )
        write_logic(LOGIC / kind / "table.yaml", logic)
    tables = [
        {
            "kind": kind,
            "family": "TN bf16",
            "passed": passed,
            "active": passed,
            "files": [f"logic/{kind}/table.yaml"],
        }
        for kind, passed in [("GridBased", True), ("Range", False)]
    ]
    scores = {"tables": tables, "exact_files": ["logic/Equality/table.yaml"]}
    route = ship([win(example(), PICK, WINNER), win(example(n=9), PICK, WINNER)], CPU, scores=scores)["logic"]
    assert route["files"] == ["deploy/logic/Equality/table.yaml", "deploy/logic/GridBased/table.yaml"]
    assert route["problems"] == 1
    assert shlex.split(*route["lines"])[:3] == ["gemmtune", "select", str((DEPLOY / "logic").absolute())]
    assert [each["name"] for each in json.loads(SHIPPED.read_text())["routes"]] == ["logic"]
