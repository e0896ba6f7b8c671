"""AMD's hipBLASLt, through hip-python. This module imports without the `rocm` extra."""

from gemmtune.backends.hipblaslt.environment import worker_environment
from gemmtune.backends.hipblaslt.installation import installation_stamp
from gemmtune.backends.protocol import Library

__all__ = ["installation_stamp", "open_library", "worker_environment"]


def open_library(library_folder: str | None) -> Library:
    from gemmtune.backends.hipblaslt.library import HipblasLtLibrary

    return HipblasLtLibrary(library_folder)
