"""The built kernels as a library, whose own pick comes from an untuned Prediction table."""

import ctypes
import platform
import re
from collections.abc import Sequence
from functools import partial
from importlib.metadata import version
from pathlib import Path

from gemmtune.library import LogicFile, library_from_logic
from gemmtune.library.files.problem_type import problem_type_for
from gemmtune.measure.protocol import Extras, Launch, RefusedError, Runtime, UnsupportedProblemError
from gemmtune.problems.problem import Problem
from gemmtune.results.records import Candidate, Provenance
from gemmtune.vendors.cpu.kernels import KERNELS, build_digest, built_library
from gemmtune.vendors.cpu.runtime import HostRuntime

_ACTIVATIONS = ("none", "relu", "gelu", "silu")
_SOLUTIONS = {
    kernel.name: Candidate(
        kernel.name, index, kernel.tile_m, kernel.tile_n, kernel.depth, 1, workspace_bytes=0
    )
    for index, kernel in enumerate(KERNELS)
}


class _Call(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_int64) for name in ("m", "n", "k", "batch")),
        *(
            (name, ctypes.c_int64)
            for name in ("a_row", "a_depth", "stride_a", "b_column", "b_depth", "stride_b")
        ),
        *((name, ctypes.c_int64) for name in ("ldc", "stride_c", "ldd", "stride_d", "activation")),
        ("bias", ctypes.c_void_p),
        ("alpha", ctypes.c_float),
        ("beta", ctypes.c_float),
    )


class CpuLibrary:
    scales_wide_outputs = False

    def __init__(self) -> None:
        self.runtime: Runtime = HostRuntime()
        self._kernels = ctypes.CDLL(str(built_library()))
        self.provenance = Provenance(
            backend="cpu",
            device=_processor_name(),
            arch=platform.machine(),
            cus=1,
            library_version="1",
            library_build=build_digest(),
            details={"gemmtune": version("gemmtune")},
        )

    def pose(self, problem: Problem, extras: Extras) -> "CpuGemm":
        types = {problem.a_type, problem.b_type, problem.c_type, problem.d_type, problem.bias_type}
        if types | {problem.compute_type, problem.compute_input_type, problem.f32_xdl_math_op} != {"fp32"}:
            raise UnsupportedProblemError("the cpu backend has only fp32")
        return CpuGemm(self._kernels, problem, extras)


class CpuGemm:
    def __init__(self, kernels: ctypes.CDLL, problem: Problem, extras: Extras) -> None:
        self._kernels = kernels
        self._problem = problem
        a_row, a_depth = (1, problem.lda) if problem.trans_a == "N" else (problem.lda, 1)
        b_column, b_depth = (problem.ldb, 1) if problem.trans_b == "N" else (1, problem.ldb)
        self._call = _Call(
            *(problem.m, problem.n, problem.k, problem.batch),
            *(a_row, a_depth, problem.stride_a, b_column, b_depth, problem.stride_b),
            *(problem.ldc, problem.stride_c, problem.ldd, problem.stride_d),
            _ACTIVATIONS.index(problem.activation),
            extras.bias if problem.bias else None,
            *(problem.alpha, problem.beta),
        )

    def pick(self) -> Candidate | None:
        return next(iter(self.ranking()), None)

    def ranking(self) -> list[Candidate]:
        lanes = ctypes.c_int64.in_dll(self._kernels, "vector_lanes").value
        entries = [
            {
                "SolutionNameMin": kernel.name,
                "MacroTile0": kernel.tile_m,
                "MacroTile1": kernel.tile_n,
                "DepthU": kernel.depth,
                "ThreadTile": [kernel.vectors * lanes, kernel.columns],
            }
            for kernel in KERNELS
        ]
        logic = LogicFile.create(
            architecture=platform.machine(),
            cu_count=1,
            kind="Prediction",
            problem_type=problem_type_for(self._problem),
            solutions=entries,
        )
        ranked = library_from_logic([logic]).selector().top(self._problem, len(entries))
        return [_SOLUTIONS[solution.name] for solution in ranked]

    def kernels(self) -> list[Candidate]:
        return list(_SOLUTIONS.values())

    def siblings(self, names: Sequence[str]) -> list[Candidate]:
        return []

    def variants(self, name: str) -> list[Candidate]:
        return []

    def resolve(self, name: str) -> Candidate | None:
        return _SOLUTIONS.get(name)

    def counterparts(self, name: str) -> list[Candidate]:
        return [_SOLUTIONS[name]] if name in _SOLUTIONS else []

    def launcher(self, name: str) -> Launch:
        if name not in _SOLUTIONS:
            raise RefusedError(f"no kernel is named {name}")
        kernel = getattr(self._kernels, name)
        kernel.argtypes, kernel.restype = [ctypes.c_void_p] * 5, None
        return partial(kernel, ctypes.byref(self._call))

    def close(self) -> None:
        """Nothing was allocated."""


def _processor_name() -> str:
    found = re.search(r"^model name\s*: (.+)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return found[1] if found else platform.machine()
