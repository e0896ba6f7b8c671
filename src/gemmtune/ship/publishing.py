"""Putting a staged set in the place of deploy/, which applications may be reading."""

import shlex
import shutil
from collections.abc import Iterable
from pathlib import Path

from gemmtune.io.digests import HARM_FILE, Digests, files_at
from gemmtune.io.files import exchange, write_text
from gemmtune.problems.columns import read_problem_rows
from gemmtune.problems.problem import Problem
from gemmtune.results.run import DEPLOY, PREVIOUS_DEPLOY, STAGING
from gemmtune.ship.env_script import ENV_SCRIPT

README = "README.md"
COVERAGE = "coverage.csv"
SHIPPED_CELL = "shipped"


def publish() -> None:
    """The set that is replaced becomes the previous one, unless it is empty or the same."""
    if not DEPLOY.exists():
        STAGING.rename(DEPLOY)
    elif (payload := _payload(DEPLOY)) in ({}, _payload(STAGING)):
        if payload and (DEPLOY / HARM_FILE).is_file():
            shutil.copy(DEPLOY / HARM_FILE, STAGING)
        exchange(STAGING, DEPLOY)
        shutil.rmtree(STAGING, ignore_errors=True)
    else:
        # In this order, a kill at any point leaves the old set under one of the two names.
        if PREVIOUS_DEPLOY.exists():
            shutil.rmtree(PREVIOUS_DEPLOY)
        STAGING.rename(PREVIOUS_DEPLOY)
        exchange(PREVIOUS_DEPLOY, DEPLOY)
        _point_lines_at_previous()


def no_longer_shipped(served: Iterable[Problem]) -> list[Problem]:
    """The problems that the previous set has a winner for, and that are not among `served`."""
    if not (coverage := PREVIOUS_DEPLOY / COVERAGE).is_file():
        return []
    kept = {problem.canonical()._replace(workspace=None) for problem in served}
    return [
        problem
        for problem, cells in read_problem_rows(coverage)
        if SHIPPED_CELL in cells.values() and problem.canonical()._replace(workspace=None) not in kept
    ]


def _payload(folder: Path) -> dict[Path, str]:
    files = set(files_at(folder)) - {folder / README, folder / ENV_SCRIPT}
    digests = Digests()
    return {file.relative_to(folder): digests.entry(file) for file in files}


def _point_lines_at_previous() -> None:
    def as_in_a_line(folder: Path) -> str:
        return shlex.quote(f"{folder.absolute()}/ ")[1:-2]

    for path in [*PREVIOUS_DEPLOY.glob(README), *PREVIOUS_DEPLOY.glob("*.sh")]:
        write_text(path, path.read_text().replace(as_in_a_line(DEPLOY), as_in_a_line(PREVIOUS_DEPLOY)))
