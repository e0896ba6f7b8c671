"""The cublaslt backend. This module imports without the `cuda` extra."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from gemmtune.measure.driver import Gpu
from gemmtune.measure.protocol import LoadedLibrary
from gemmtune.results.run import Run
from gemmtune.vendors.calls import CallLog
from gemmtune.vendors.nvidia import environment, gpus
from gemmtune.vendors.nvidia.apis import ATTRIBUTES
from gemmtune.vendors.nvidia.cublaslt.names import CLASSIC_PREFIX, parse_name
from gemmtune.vendors.nvidia.datasheets import DATASHEETS
from gemmtune.vendors.vendor import Extra, Vendor

if TYPE_CHECKING:
    from gemmtune.ship.route import Route
    from gemmtune.tables.target import Target


class Nvidia(Vendor):
    backend = "cublaslt"
    title = "cuBLASLt"
    datasheets = DATASHEETS
    extra = Extra("cuda", "NVIDIA", ("nvmath", "cuda.bindings", "pynvml"))
    attributes = ATTRIBUTES
    config_keys = frozenset({"library"})
    default_tables = frozenset({"Prediction", "Range"})

    def open_library(self, library_folder: str | None) -> LoadedLibrary:
        from gemmtune.vendors.nvidia.cublaslt.library import CublasLtLibrary

        return CublasLtLibrary()

    def worker_environment(self, environ: Mapping[str, str], library_folder: str | None) -> dict[str, str]:
        return environment.worker_environment(environ, library_folder)

    def visible_gpus(self, environ: Mapping[str, str]) -> list[Gpu]:
        return gpus.visible_gpus(environ)

    def candidate_count(self, exhaustive: bool) -> int:
        return 50_000 if exhaustive else 2000

    def owns_name(self, solution: str) -> bool:
        return parse_name(solution) is not None or solution.startswith(CLASSIC_PREFIX)

    def installation_stamp(self, library_folder: str | None) -> str:
        return environment.installation_stamp(library_folder)

    def call_log(self) -> CallLog:
        from gemmtune.vendors.nvidia.calls import PreloadReports

        return PreloadReports()

    def target(self, run: Run) -> "Target":
        from gemmtune.tables.own_logic import OwnLogic

        return OwnLogic(run, needs_alignment=True)

    def routes(self, run: Run) -> Sequence["Route"]:
        from gemmtune.vendors.nvidia.preload.writer import PreloadRoute

        return [PreloadRoute(self), *super().routes(run)]
