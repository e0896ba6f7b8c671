"""GEMM problems, and the readers that find them in users' files."""

from gemmtune.problems.entries import load_workload
from gemmtune.problems.problem import Problem
from gemmtune.problems.workload import Workload

__all__ = ["Problem", "Workload", "load_workload"]
