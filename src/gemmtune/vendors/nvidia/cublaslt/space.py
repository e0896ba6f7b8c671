"""Listing the configurations that cuBLASLt can run, far beyond the eight that its heuristic offers."""

import math
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, product
from typing import NamedTuple

from gemmtune.vendors.nvidia.apis import COMPUTE_TYPE_REDUCTION
from gemmtune.vendors.nvidia.cublaslt.names import AlgoConfig

SPLIT_FACTORS = (1, 2, 3, 4, 6, 8, 16)
CLUSTERS = tuple(range(2, 11))  # 1x1, 2x1, and on to 4x4
_RARE_CLUSTERS = tuple(range(11, 52))  # every other shape of up to 16 blocks
_BLACKWELL_MAJOR = 10
_NO_CLUSTER = 0
# Earlier families accept every cluster shape and ignore it.
_FIRST_CLUSTERED_FAMILY = 39
# Some families declare millions of combinations and run none, so a large one is sampled first.
_LARGE_FAMILY_KERNELS = 2000
_HUGE_FAMILY_KERNELS = 50_000
_PROBE_KERNELS = 1000


class GpuTraits(NamedTuple):
    multiprocessors: int
    capability_major: int

    @property
    def pairs_blocks(self) -> bool:
        """Whether two blocks can share one matrix instruction. Such a kernel has no 1x1 cluster."""
        return self.capability_major >= _BLACKWELL_MAJOR


@dataclass(frozen=True)
class Family:
    """What one algorithm id says it can do."""

    id: int
    tiles: Sequence[int]
    stages: Sequence[int]
    customs: Sequence[int]
    swizzles: Sequence[int]
    reduction_mask: int  # 0 without split-K

    @property
    def size(self) -> int:
        return len(self.tiles) * len(self.stages) * len(self.customs)

    @property
    def has_siblings(self) -> bool:
        """In a generated family the custom option only fine-tunes a tile. Elsewhere it can be any kernel."""
        return self.size > _LARGE_FAMILY_KERNELS

    @property
    def clusters(self) -> Sequence[int]:
        return (*CLUSTERS, _NO_CLUSTER) if self.id >= _FIRST_CLUSTERED_FAMILY else (_NO_CLUSTER,)


@dataclass(frozen=True)
class KernelSpace:
    """The space of one problem."""

    families: dict[int, Family]
    runs: Callable[[AlgoConfig], bool]  # the library's check, with the workspace limit
    tile_count: Callable[[int], int | None]  # how many tiles of this id cover the output
    device: GpuTraits

    def kernels(self) -> Iterator[AlgoConfig]:
        """One of each set of siblings, unsplit and, where that leaves the device idle, split to fill it."""
        for family in self.families.values():
            if family.size > _HUGE_FAMILY_KERNELS and not self._probe(family):
                continue
            for tile, stages in product(family.tiles, family.stages):
                most = 1 if family.has_siblings and self.tile_count(tile) else None
                for factor in dict.fromkeys([1, self._filling_factor(tile)]):
                    yield from islice(self._of_tile(family, tile, stages, factor), most)

    def siblings(self, config: AlgoConfig) -> Iterator[AlgoConfig]:
        """The kernels that differ from it in their custom option."""
        if (family := self.families.get(config.id)) and family.has_siblings:
            yield from self._of_tile(family, config.tile, config.stages, config.splitk)

    def variants(self, config: AlgoConfig) -> Iterator[AlgoConfig]:
        """The kernel under every cluster shape, split-K factor and swizzle."""
        family = self.families.get(config.id)
        if family is None:
            return
        factors = sorted({*SPLIT_FACTORS, self._filling_factor(config.tile)})
        for cluster, swizzle in product(family.clusters, family.swizzles):
            # Shape 0 lets the library choose one of the others.
            if cluster == _NO_CLUSTER and config.cluster != _NO_CLUSTER and len(family.clusters) > 1:
                continue
            for factor in factors:
                variant = self._split(family, config._replace(cluster=cluster, swizzle=swizzle), factor)
                if variant and self.runs(variant):
                    yield variant
        # Crossing these with the splits too would make the search five times as long.
        if self.device.pairs_blocks and len(family.clusters) > 1:
            yield from filter(self.runs, (config._replace(cluster=cluster) for cluster in _RARE_CLUSTERS))

    def _of_tile(self, family: Family, tile: int, stages: int, factor: int) -> Iterator[AlgoConfig]:
        for custom in family.customs:
            kernel = self._first_that_runs(family, tile, stages, custom)
            if kernel and (split := self._split(family, kernel, factor)) and self.runs(split):
                yield split

    def _first_that_runs(self, family: Family, tile: int, stages: int, custom: int) -> AlgoConfig | None:
        # Large families are generated for every cluster shape, so the smallest one speaks for all.
        smallest = family.clusters[: 2 if self.device.pairs_blocks else 1]
        clusters = smallest if family.size > _LARGE_FAMILY_KERNELS else family.clusters
        for cluster in clusters:
            config = AlgoConfig(family.id, tile, stages, custom=custom, cluster=cluster)
            if self.runs(config):
                return config
        return None

    def _probe(self, family: Family) -> bool:
        choose = random.Random(0).choice
        return any(
            self._first_that_runs(family, choose(family.tiles), choose(family.stages), choose(family.customs))
            for _ in range(_PROBE_KERNELS)
        )

    def _filling_factor(self, tile: int) -> int:
        tiles = self.tile_count(tile) or math.inf
        return int(min(max(self.device.multiprocessors // tiles, 1), SPLIT_FACTORS[-1]))

    @staticmethod
    def _split(family: Family, config: AlgoConfig, factor: int) -> AlgoConfig | None:
        if factor == 1:
            return config._replace(splitk=1, red=0)
        # The other schemes round partial sums to the output's type.
        if family.reduction_mask & COMPUTE_TYPE_REDUCTION:
            return config._replace(splitk=factor, red=COMPUTE_TYPE_REDUCTION)
        return None
