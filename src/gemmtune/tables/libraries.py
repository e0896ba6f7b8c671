"""Whose tables a run regenerates."""

from gemmtune.run import Run
from gemmtune.tables.own_logic import OwnLogic
from gemmtune.tables.target import Target


def target_for(run: Run) -> Target:
    return OwnLogic(run)
