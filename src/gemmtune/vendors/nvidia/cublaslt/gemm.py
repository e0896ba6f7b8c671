"""One problem posed to cuBLASLt: its pick, its candidates and their launches."""

import ctypes
import math
from collections.abc import Sequence
from typing import NamedTuple

from nvmath.bindings import cublasLt as lt

from gemmtune.measure.protocol import Launch, RefusedError
from gemmtune.problems.problem import Problem
from gemmtune.results.records import Candidate
from gemmtune.vendors.nvidia.cublaslt.algos import (
    CLUSTER_SIZES,
    STAGE_SIZES,
    TILE_SIZES,
    Algo,
    Algos,
    config_of,
)
from gemmtune.vendors.nvidia.cublaslt.descriptors import CudaDescriptors
from gemmtune.vendors.nvidia.cublaslt.names import AlgoConfig, parse_name
from gemmtune.vendors.nvidia.cublaslt.space import GpuTraits, KernelSpace

_HEURISTIC_RESULTS = 32


class HeuristicResult(ctypes.Structure):
    _fields_ = (
        ("algo", Algo),
        ("workspace_bytes", ctypes.c_size_t),
        ("state", ctypes.c_int),
        ("waves", ctypes.c_float),
        ("reserved", ctypes.c_int * 4),
    )


class Context(NamedTuple):
    """What a problem is run with."""

    handle: int
    stream: int
    workspace: int
    device: GpuTraits


class CublasLtGemm:
    def __init__(
        self, problem: Problem, descriptors: CudaDescriptors, algos: Algos, context: Context
    ) -> None:
        self._problem = problem
        self._descriptors = descriptors
        self._algos = algos
        self._posed = (context.handle, descriptors.operation, *descriptors.layouts)
        self._launch_context = (context.workspace, problem.workspace or 0, context.stream)
        self._space = KernelSpace(algos.families, self._runs, self._tile_count, context.device)
        self._result = HeuristicResult()
        self._workspace_bytes: dict[AlgoConfig, int] = {}

    def pick(self) -> Candidate | None:
        return next(iter(self._heuristic(1)), None)

    def is_default(self, name: str) -> bool:
        """Whether a caller that leaves the choice to the library gets this solution."""
        pick = self.pick()
        return pick is not None and pick.name == name

    def ranking(self) -> list[Candidate]:
        return self._heuristic(_HEURISTIC_RESULTS)

    def kernels(self) -> list[Candidate]:
        """The heuristic's answers come first: they have split-K factors that no list would guess."""
        return list(dict.fromkeys([*self.ranking(), *map(self._solution, self._space.kernels())]))

    def siblings(self, names: Sequence[str]) -> list[Candidate]:
        configs = filter(None, map(parse_name, names))
        return [self._solution(sibling) for config in configs for sibling in self._space.siblings(config)]

    def variants(self, name: str) -> list[Candidate]:
        config = parse_name(name)
        return [self._solution(variant) for variant in self._space.variants(config)] if config else []

    def resolve(self, name: str) -> Candidate | None:
        config = parse_name(name)
        return self._solution(config) if config and self._runs(config) else None

    def counterparts(self, name: str) -> list[Candidate]:
        solution = self.resolve(name)
        return [solution] if solution else []

    def launcher(self, name: str) -> Launch:
        config = parse_name(name)
        address = self._algos.draft(config) if config and self._runs(config) else None
        if address is None:
            raise RefusedError(f"cuBLASLt cannot run {name} on this problem")
        algo = Algo.from_buffer_copy(Algo.from_address(address))
        handle, operation, a_layout, b_layout, c_layout, d_layout = self._posed
        alpha, beta = self._descriptors.alpha_address, self._descriptors.beta_address

        def launch(a: int, b: int, c: int, d: int) -> None:
            operands = (alpha, a, a_layout, b, b_layout, beta, c, c_layout, d, d_layout)
            try:
                lt.matmul(handle, operation, *operands, ctypes.addressof(algo), *self._launch_context)
            except lt.cuBLASLtError as error:
                raise RefusedError(str(error)) from error

        return launch

    def close(self) -> None:
        self._descriptors.close()

    def _heuristic(self, count: int) -> list[Candidate]:
        results, returned = (HeuristicResult * count)(), ctypes.c_int()
        preference = self._descriptors.preference
        try:
            lt.matmul_algo_get_heuristic(
                *self._posed, preference, count, ctypes.addressof(results), ctypes.addressof(returned)
            )
        except lt.cuBLASLtError:
            return []
        configs = [config_of(ctypes.addressof(result.algo)) for result in results[: returned.value]]
        return [self._solution(config) for config in dict.fromkeys(configs) if self._runs(config)]

    def _runs(self, config: AlgoConfig) -> bool:
        if config in self._workspace_bytes:
            return True
        address = None if config.red & ~self._problem.reduction_mask else self._algos.draft(config)
        if address is None:
            return False
        try:
            lt.matmul_algo_check(*self._posed, address, ctypes.addressof(self._result))
        except lt.cuBLASLtError:
            return False
        if self._result.workspace_bytes > (self._problem.workspace or 0):
            return False
        self._workspace_bytes[config] = self._result.workspace_bytes
        return True

    def _tile_count(self, tile: int) -> int | None:
        if not TILE_SIZES.get(tile):
            return None
        problem, (rows, columns) = self._problem, TILE_SIZES[tile]
        return math.ceil(problem.m / rows) * math.ceil(problem.n / columns) * problem.batch

    def _solution(self, config: AlgoConfig) -> Candidate:
        tile = TILE_SIZES.get(config.tile) or (None, None)
        depth = STAGE_SIZES.get(config.stages) or (None,)
        cluster = CLUSTER_SIZES.get(config.cluster) or (None, None)
        return Candidate(
            config.name,
            tile_m=tile[0],
            tile_n=tile[1],
            tile_k=depth[0],
            split_k=config.splitk,
            cluster_m=cluster[0],
            cluster_n=cluster[1],
            workspace_bytes=self._workspace_bytes[config],
        )
