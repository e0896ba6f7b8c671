"""The deploy step: try each route that suits the backend, and keep those that pass."""

import logging
import shutil
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from gemmtune.backends.hipblaslt.emulation import Emulation, complete_emulation, library_folder
from gemmtune.csvio import write_csv
from gemmtune.deploy.aiter import write_aiter
from gemmtune.deploy.logic import ship_logic
from gemmtune.deploy.overlay import write_overlay
from gemmtune.deploy.override import write_override
from gemmtune.deploy.readme import readme
from gemmtune.deploy.route import Route
from gemmtune.deploy.rows import Winners, describe_left_out, winner_of
from gemmtune.deploy.tables import write_tables
from gemmtune.deploy.tunableop import write_tunableop
from gemmtune.deploy.workspace import WorkspaceNeed, workspace_need
from gemmtune.errors import GemmtuneError
from gemmtune.files import write_json, write_text
from gemmtune.problems.columns import PROBLEM_COLUMNS
from gemmtune.run import DEPLOY, RESULTS, SHIPPED, Run
from gemmtune.verified import verified_shards
from gemmtune.wording import counted

logger = logging.getLogger(__name__)

Writers = dict[str, Callable[[], Route]]


def deploy(run: Run) -> None:
    """A route that cannot be written says why, leaves nothing behind, and does not stop the others."""
    folder = DEPLOY.absolute()
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    emulation = complete_emulation(run)
    routes, records = [], []
    for name, write in _writers(run, emulation, folder).items():
        route, files = _attempt(name, write, folder)
        record = _record(route, files, workspace_need(run, route.served, emulation))
        routes.append(route)
        records.append(record)
        if route.shipped:
            logger.info("%s: shipped, with %s", name, counted(len(route.served), "winner"))
        for note in describe_left_out(route.left_out) if route.shipped else record["notes"]:
            logger.info("%s: %s", name, note)

    wins = sum(outcome.ships for outcome in run.outcomes)
    notes = _notes(run, wins, routes)
    if wins:
        _write_coverage(run, routes, folder / "coverage.csv")
    write_text(folder / "README.md", readme(run.provenance, records, notes, wins))
    write_json(SHIPPED, {"routes": records, "notes": notes})


def _writers(run: Run, emulation: Emulation | None, folder: Path) -> Writers:
    """Most recommended first."""
    winners = Winners(run)
    tables: Writers = {"logic": lambda: write_tables(run, folder / "logic")}
    tunableop: Writers = {"tunableop": lambda: write_tunableop(winners, folder / "tunableop")}
    if run.provenance.backend == "cublaslt":
        from gemmtune.deploy.preload import write_preload

        return {"preload": lambda: write_preload(run, folder / "preload")} | tunableop | tables
    if run.provenance.backend != "hipblaslt":
        return tables

    def overlay(name: str, shards: Sequence[Path]) -> Route:
        # Without the emulation there is no overlay, and trying again raises the cause.
        return write_overlay(winners, emulation or Emulation.of(run), folder / name, shards)

    writers: Writers = {"overlay": lambda: overlay("library", ())}
    if refitted := verified_shards():
        writers["overlay-tables"] = lambda: overlay("library-tables", refitted)
    writers["override"] = lambda: write_override(winners, emulation, folder / "override.txt")
    writers |= tunableop
    writers["aiter"] = lambda: write_aiter(winners, emulation, folder / "aiter_tuned_gemm.csv")
    return writers | ({"logic": lambda: ship_logic(run, folder / "logic")} if library_folder(run) else tables)


def _attempt(name: str, write: Callable[[], Route], folder: Path) -> tuple[Route, list[Path]]:
    """The route, and the files other than links that it left in `folder`."""
    earlier = set(folder.iterdir())
    try:
        route = replace(write(), name=name)
    except (GemmtuneError, OSError) as error:
        route = Route(name, notes=[str(error)])
    written = sorted(set(folder.iterdir()) - earlier)
    if not route.shipped:
        for path in written:
            (shutil.rmtree if path.is_dir() else Path.unlink)(path)
    files = (file for path in written for file in (path, *sorted(path.rglob("*"))))
    return route, [file for file in files if file.is_file() and not file.is_symlink()]


def _record(route: Route, files: list[Path], need: WorkspaceNeed) -> dict[str, Any]:
    notes, lines = [*route.notes, *describe_left_out(route.left_out)], list(route.lines)
    if route.shipped:
        # aiter has a workspace of its own, and logic files are not turned on by variables.
        uses_setting = route.name not in ("aiter", "logic")
        notes.insert(0, f"{need.amount} {need.setting}".strip() if uses_setting else need.amount)
        lines += need.lines if uses_setting else []
    return {
        "name": route.name,
        "shipped": route.shipped,
        "problems": len(route.served),
        "verified": route.verified,
        "files": [str(file.relative_to(RESULTS.absolute())) for file in files],
        "lines": lines,
        "notes": notes or ["No winner to ship."],
    }


def _notes(run: Run, wins: int, routes: list[Route]) -> list[str]:
    notes = []
    if not wins:
        notes.append("No solution was shown to beat the library's pick, so there is no winner to ship.")
    elif sum(route.shipped for route in routes) > 1:
        notes.append("One route is enough. coverage.csv lists what each carries.")
    if run.provenance.replayed and run.provenance.backend in ("hipblaslt", "cublaslt"):
        notes.append("These timings were replayed from a recording, so nothing was checked on a device.")
    variables = [f"{name}={value}" for name, value in run.provenance.settings.items() if name.isupper()]
    if variables:
        notes.append(f"Timed with {', '.join(variables)}; the application should run with the same.")
    return notes


def _write_coverage(run: Run, routes: list[Route], path: Path) -> None:
    """One row for each winner, one column for each route."""
    columns = [{**route.left_out, **{each.problem: "shipped" for each in route.served}} for route in routes]
    rows = (
        [
            *each.problem,
            winner_of(each).name,
            *(column.get(each.problem, "not shipped") for column in columns),
        ]
        for each in run.outcomes
        if each.ships
    )
    write_csv(path, [*PROBLEM_COLUMNS, "winner", *(route.name for route in routes)], rows)
