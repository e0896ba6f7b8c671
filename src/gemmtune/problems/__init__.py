"""GEMM problems, and the readers that find them in users' files."""

from gemmtune.problems.problem import Problem

__all__ = ["Problem"]
