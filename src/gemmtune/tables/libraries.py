"""Whose tables a run regenerates."""

from gemmtune.backends.hipblaslt.emulation import library_folder
from gemmtune.run import Run
from gemmtune.tables.own_logic import OwnLogic
from gemmtune.tables.target import Target


def target_for(run: Run) -> Target:
    """hipBLASLt's own where its compiled library is at hand. Anything else gets logic of our own."""
    if run.provenance.backend == "hipblaslt" and library_folder(run):
        from gemmtune.tables.hipblaslt.tables import HipblasltTables  # with much of the deploy package

        return HipblasltTables(run)
    return OwnLogic(run)
