"""TensileLite's selection library: read it, write it, and ask it what it would select."""

from gemmtune.library import nodes, predicates  # noqa: F401 (these register their types)
from gemmtune.library.compiled import CompiledFile, read_compiled, write_compiled
from gemmtune.library.device import Device
from gemmtune.library.library import Library, library_from_logic, load_library
from gemmtune.library.logic import LogicFile, LogicRow, read_logic, write_logic
from gemmtune.library.query import Choice, Mode, Options
from gemmtune.library.rankers import Ranker
from gemmtune.library.selector import Selector
from gemmtune.library.solution import Solution

__all__ = [
    "Choice",
    "CompiledFile",
    "Device",
    "Library",
    "LogicFile",
    "LogicRow",
    "Mode",
    "Options",
    "Ranker",
    "Selector",
    "Solution",
    "library_from_logic",
    "load_library",
    "read_compiled",
    "read_logic",
    "write_compiled",
    "write_logic",
]
