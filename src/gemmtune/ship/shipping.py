"""The deploy step: try each route that suits the backend, and keep those that pass."""

import logging
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from gemmtune.io.csvio import write_csv
from gemmtune.io.digests import HARM_FILE
from gemmtune.io.errors import GemmtuneError
from gemmtune.io.files import write_json, write_text
from gemmtune.io.wording import counted
from gemmtune.problems.columns import PROBLEM_COLUMNS
from gemmtune.results.run import RESULTS, SHIPPED, STAGING, Run
from gemmtune.ship.env_script import ENV_SCRIPT, env_script
from gemmtune.ship.publishing import COVERAGE, README, SHIPPED_CELL, no_longer_shipped, publish
from gemmtune.ship.readme import readme
from gemmtune.ship.route import Route, Shipment, published
from gemmtune.ship.rows import Winners, describe_left_out, winner_of

logger = logging.getLogger(__name__)


def deploy(run: Run, routes: Sequence[Route]) -> None:
    """A route that cannot be written says why, leaves nothing behind, and does not stop the others."""
    folder, winners = STAGING.absolute(), Winners(run)
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    wins = sum(outcome.ships for outcome in run.outcomes)
    shipments, records = {}, []
    for route in routes:
        shipment, files, has_raised = _attempt(route, winners, folder)
        record = _record(route, shipment, files, has_failed=has_raised and wins > 0)
        shipments[route.name] = shipment
        records.append(record)
        if shipment.shipped:
            logger.info("%s: shipped, with %s", route.name, counted(len(shipment.served), "winner"))
        for note in describe_left_out(shipment.left_out) if shipment.shipped else record["notes"]:
            logger.info("%s: %s", route.name, note)

    notes = _notes(run, wins, shipments)
    if wins:
        _write_coverage(run, shipments, folder / COVERAGE)
    safe = [name for name, each in shipments.items() if each.shipped and each.script and not each.hazard]
    script = shipments[safe[0]].script if safe else ()
    write_text(folder / ENV_SCRIPT, env_script(run.provenance.backend, published(folder), script))
    if safe:
        notes.insert(
            0,
            f"`gemmtune exec`, or sourcing {ENV_SCRIPT}, turns the {safe[0]} route on, also in a copy. "
            f"If {HARM_FILE} is here, an application was slower or failed with it: use no route.",
        )
    write_text(folder / README, readme(run.provenance, records, notes, wins))
    publish()
    dropped = no_longer_shipped(each.problem for shipment in shipments.values() for each in shipment.served)
    labels = [problem.label for problem in dropped]
    write_json(
        SHIPPED,
        {"routes": records, "notes": notes, "no_longer_shipped": labels, "turned_on": next(iter(safe), None)},
    )


def _attempt(route: Route, winners: Winners, folder: Path) -> tuple[Shipment, list[Path], bool]:
    """The shipment, the files other than links that it left in `folder`, and whether the route raised."""
    earlier, has_raised = set(folder.iterdir()), False
    try:
        shipment = route.write(winners, folder)
    except (GemmtuneError, OSError) as error:
        shipment, has_raised = Shipment(notes=[str(error)]), True
    written = sorted(set(folder.iterdir()) - earlier)
    if not shipment.shipped:
        for path in written:
            (shutil.rmtree if path.is_dir() else Path.unlink)(path)
    files = (file for path in written for file in (path, *sorted(path.rglob("*"))))
    return shipment, [file for file in files if file.is_file() and not file.is_symlink()], has_raised


def _record(route: Route, shipment: Shipment, files: list[Path], has_failed: bool) -> dict[str, Any]:
    return {
        "name": route.name,
        "title": route.title,
        "shipped": shipment.shipped,
        "failed": has_failed,
        "hazard": shipment.hazard,
        "problems": len(shipment.served),
        "verified": shipment.verified,
        "files": [str(published(file).relative_to(RESULTS.absolute())) for file in files],
        "lines": list(shipment.lines),
        "notes": [*shipment.notes, *describe_left_out(shipment.left_out)] or ["No winner to ship."],
    }


def _notes(run: Run, wins: int, shipments: dict[str, Shipment]) -> list[str]:
    notes = []
    if not wins:
        notes.append("No solution was shown to beat the library's pick, so there is no winner to ship.")
    elif sum(each.shipped for each in shipments.values()) > 1:
        notes.append("One route is enough. coverage.csv lists what each carries.")
    if run.provenance.replayed:
        notes.append("These timings were replayed from a recording, so nothing was checked on a device.")
    variables = [f"{name}={value}" for name, value in run.provenance.settings.items() if name.isupper()]
    if variables:
        notes.append(f"Timed with {', '.join(variables)}; the application should run with the same.")
    return notes


def _write_coverage(run: Run, shipments: dict[str, Shipment], path: Path) -> None:
    """One row for each winner, one column for each route."""
    cells = [
        {**route.left_out, **{each.problem: SHIPPED_CELL for each in route.served}}
        for route in shipments.values()
    ]
    rows = (
        [*each.problem, winner_of(each).name, *(column.get(each.problem, "not shipped") for column in cells)]
        for each in run.outcomes
        if each.ships
    )
    write_csv(path, [*PROBLEM_COLUMNS, "winner", *shipments], rows)
