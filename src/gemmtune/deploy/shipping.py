"""The deploy step: try each route that suits the backend, and keep those that pass."""

import logging
import shutil
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from gemmtune.csvio import write_csv
from gemmtune.deploy.aiter import write_aiter
from gemmtune.deploy.installation import Installation, library_folder
from gemmtune.deploy.logic import ship_logic
from gemmtune.deploy.overlay import write_overlay
from gemmtune.deploy.override import write_override
from gemmtune.deploy.preload import write_preload
from gemmtune.deploy.readme import readme
from gemmtune.deploy.route import Route
from gemmtune.deploy.rows import Winners, describe_left_out, winner_of
from gemmtune.deploy.tables import write_tables
from gemmtune.deploy.tunableop import write_tunableop
from gemmtune.deploy.workspace import workspace_need
from gemmtune.errors import GemmtuneError
from gemmtune.files import write_json, write_text
from gemmtune.problems.columns import PROBLEM_COLUMNS
from gemmtune.run import DEPLOY, SHIPPED, Run
from gemmtune.tables.verified import verified_shards

logger = logging.getLogger(__name__)

Writers = dict[str, Callable[[], Route]]


def deploy(run: Run) -> None:
    """A route that cannot be written says why, leaves nothing behind, and does not stop the others."""
    folder = DEPLOY.absolute()
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    routes, records = [], []
    for name, write in _writers(run, folder).items():
        earlier = set(folder.iterdir())
        try:
            route = replace(write(), name=name)
        except GemmtuneError as error:
            route = Route(name, notes=[str(error)])
        except OSError as error:
            route = Route(name, notes=[f"{error.filename}: {error.strerror}"])
        written = sorted(set(folder.iterdir()) - earlier)
        if not route.shipped:
            for path in written:
                shutil.rmtree(path) if path.is_dir() else path.unlink()
        routes.append(route)
        records.append(record := _record(run, route, written))
        result = (
            f"{len(route.served)} winners" if route.shipped else f"not shipped: {' '.join(record['notes'])}"
        )
        logger.info("%s: %s", name, result)

    wins = sum(outcome.ships for outcome in run.outcomes)
    notes = _notes(run, wins, routes)
    if wins:
        _write_coverage(run, routes, folder / "coverage.csv")
    write_text(folder / "README.md", readme(run.provenance, records, notes, wins))
    write_json(SHIPPED, {"routes": records, "notes": notes})


def _writers(run: Run, folder: Path) -> Writers:
    """Most recommended first."""
    winners = Winners(run)
    tables: Writers = {"logic": lambda: write_tables(run, folder / "logic")}
    tunableop: Writers = {"tunableop": lambda: write_tunableop(winners, folder / "tunableop")}
    if run.provenance.backend == "cublaslt":
        return {"preload": lambda: write_preload(run, folder / "preload")} | tunableop | tables
    if run.provenance.backend != "hipblaslt":
        return tables

    installation = cache(lambda: Installation.of(run))
    if_installed = installation if library_folder(run) else lambda: None
    writers: Writers = {"overlay": lambda: write_overlay(winners, installation(), folder / "library")}
    if shards := verified_shards():
        destination = folder / "library-tables"
        writers["overlay-tables"] = lambda: write_overlay(winners, installation(), destination, shards)
    writers["override"] = lambda: write_override(winners, if_installed(), folder / "override.txt")
    writers |= tunableop
    writers["aiter"] = lambda: write_aiter(winners, if_installed(), folder / "aiter_tuned_gemm.csv")
    return writers | ({"logic": lambda: ship_logic(run, folder / "logic")} if library_folder(run) else tables)


def _record(run: Run, route: Route, written: list[Path]) -> dict[str, Any]:
    left_out = list(describe_left_out(route.left_out))
    record = {"name": route.name, "shipped": route.shipped, "problems": len(route.served)}
    if not route.shipped:
        reasons = [*route.notes, *left_out] or ["No winner to ship."]
        return record | {"verified": "", "files": [], "lines": [], "notes": reasons}
    need = workspace_need(run, route.served)
    # aiter has a workspace of its own, and logic files are not used by setting variables.
    settings = [] if route.name in ("aiter", "logic") else need.lines
    files = [file for path in written for file in (path, *sorted(path.rglob("*")))]
    own_files = [file for file in files if file.is_file() and not file.is_symlink()]
    return record | {
        "verified": route.verified,
        "files": [str(file.relative_to(DEPLOY.parent.absolute())) for file in own_files],
        "lines": [*route.lines, *settings],
        "notes": [need.sentence, *route.notes, *left_out],
    }


def _notes(run: Run, wins: int, routes: list[Route]) -> list[str]:
    notes = (
        [] if wins else ["No solution was shown to beat the library's pick, so there is no winner to ship."]
    )
    if sum(route.shipped for route in routes) > 1:
        notes.append("One route is enough. coverage.csv lists what each carries.")
    if run.provenance.replayed and run.provenance.backend in ("hipblaslt", "cublaslt"):
        notes.append("These timings were replayed from a recording, so nothing was checked on a device.")
    if listed := ", ".join(
        f"{name}={value}" for name, value in run.provenance.settings.items() if name.isupper()
    ):
        notes.append(f"Timed with {listed}; the application should run with the same.")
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
