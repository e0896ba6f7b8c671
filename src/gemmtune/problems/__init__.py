"""GEMM problems, and the readers that find them in users' files."""

from gemmtune.problems.entries import entry_files, load_workload, resolve_entries
from gemmtune.problems.problem import Problem
from gemmtune.problems.workload import Workload

__all__ = ["Problem", "Workload", "entry_files", "load_workload", "resolve_entries"]
