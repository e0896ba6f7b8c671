"""TensileLite's selection library: read it, write it, and ask it what it would select."""

from gemmtune.library import nodes, predicates, records_for  # noqa: F401 (these register their types)
from gemmtune.library.compiled import CompiledFile, read_compiled, read_mapping, write_compiled
from gemmtune.library.device import Device
from gemmtune.library.encodings import split_name
from gemmtune.library.library import Library, library_from_logic, load_library
from gemmtune.library.logic import LogicFile, LogicRow, logic_file_name, read_logic, write_logic
from gemmtune.library.logic_folder import outline_logic_folder
from gemmtune.library.nodes.mlp import mlp_inputs
from gemmtune.library.problem_type import compiled_problem_type, problem_type_for
from gemmtune.library.query import Choice, Mode, Options, operation_identifier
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
    "compiled_problem_type",
    "library_from_logic",
    "load_library",
    "logic_file_name",
    "mlp_inputs",
    "operation_identifier",
    "outline_logic_folder",
    "problem_type_for",
    "read_compiled",
    "read_logic",
    "read_mapping",
    "records_for",
    "split_name",
    "write_compiled",
    "write_logic",
]
