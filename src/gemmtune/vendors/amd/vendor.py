"""The hipblaslt backend. This module imports without the `rocm` extra."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gemmtune.io.errors import GemmtuneError
from gemmtune.library.selection.device import AMD_WORKSPACE_BYTES
from gemmtune.measure.driver import Gpu, RecordedLibrary
from gemmtune.measure.protocol import LoadedLibrary
from gemmtune.problems.problem import Problem
from gemmtune.results.config import Config
from gemmtune.results.forecasts import Predictor
from gemmtune.results.records import Candidate, Provenance
from gemmtune.results.run import Run
from gemmtune.vendors.amd import gpus
from gemmtune.vendors.amd.datasheets import DATASHEETS
from gemmtune.vendors.amd.hipblaslt import environment, installation
from gemmtune.vendors.amd.recordings import bench_log, tensile_csv
from gemmtune.vendors.calls import CallLog
from gemmtune.vendors.finding import Finding
from gemmtune.vendors.vendor import Extra, Vendor

if TYPE_CHECKING:
    from gemmtune.ship.route import Route
    from gemmtune.tables.target import Target


class Amd(Vendor):
    backend = "hipblaslt"
    title = "hipBLASLt"
    datasheets = DATASHEETS
    extra = Extra("rocm", "AMD", ("rocm.bindings.hipblaslt",))
    attributes = frozenset(
        {"api", "scale_ab", "mixed_scales", "scale_cd", "amax_d"}
        | {"aux", "aux_type", "ld_aux", "gradient", "bias_gradient"}
    )
    config_keys = frozenset({"library", "logic", "general_files", "prune"})
    usual_workspace_bytes = AMD_WORKSPACE_BYTES
    recording_formats = (bench_log, tensile_csv)

    def open_library(self, library_folder: str | None) -> LoadedLibrary:
        from gemmtune.vendors.amd.hipblaslt.library import HipblasLtLibrary

        return HipblasLtLibrary(library_folder)

    def worker_environment(self, environ: Mapping[str, str], library_folder: str | None) -> dict[str, str]:
        return environment.worker_environment(environ, library_folder)

    def visible_gpus(self, environ: Mapping[str, str]) -> list[Gpu]:
        return gpus.visible_gpus(environ)

    def candidate_count(self, exhaustive: bool) -> int:
        return 2400

    def recorded_library(self, folder: Path, known: Provenance) -> RecordedLibrary:
        from gemmtune.vendors.amd.recordings.library import RecordedHipblasLt

        return RecordedHipblasLt(folder, known)

    def installation_stamp(self, library_folder: str | None) -> str:
        return installation.installation_stamp(library_folder)

    def content_digest(self, provenance: Provenance) -> str:
        return installation.content_digest(provenance)

    def plan_warnings(
        self, config: Config, provenance: Provenance, problems: Sequence[Problem]
    ) -> Sequence[str]:
        from gemmtune.vendors.amd.tables.unknowns import describe_unknowns

        return list(dict.fromkeys(describe_unknowns(config, provenance, problems)))

    def call_log(self) -> CallLog:
        from gemmtune.vendors.amd.calls import BenchLogs

        return BenchLogs()

    def target(self, run: Run) -> "Target":
        """hipBLASLt's own tables where its compiled library is at hand, and can be read."""
        from gemmtune.vendors.amd.emulation import readable_emulation
        from gemmtune.vendors.amd.tables.tables import HipblasltTables

        return HipblasltTables(run) if readable_emulation(run) else super().target(run)

    def routes(self, run: Run) -> Sequence["Route"]:
        from gemmtune.vendors.amd.emulation import readable_emulation
        from gemmtune.vendors.amd.routes import overlay, override, tunableop
        from gemmtune.vendors.amd.tables.logic import LogicRoute

        return [
            *overlay.overlay_routes(),
            override.OverrideRoute(),
            tunableop.RocmTunableOpRoute(),
            *([LogicRoute()] if readable_emulation(run) else super().routes(run)),
        ]

    def pick_emulation(self, run: Run) -> dict[str, Any]:
        from gemmtune.vendors.amd.agreement import pick_disagreements

        return pick_disagreements(run)

    def predictors(self, run: Run) -> Sequence[Predictor | str]:
        from gemmtune.vendors.amd.prediction import origami_predictors

        return origami_predictors(run)

    def hidden_gpu_hint(self, library_folder: Path | None) -> str | None:
        with suppress(GemmtuneError):
            installation.find_installation(str(library_folder) if library_folder else None)
            return "hipBLASLt is installed, but /dev/kfd and /dev/dri show no GPU"
        return None

    def examine(
        self, library_folder: Path | None, problem: Problem, pick: Candidate, other: Candidate | None
    ) -> Iterator[Finding]:
        from gemmtune.vendors.amd.doctor import examine

        return examine(library_folder, problem, pick, other)
