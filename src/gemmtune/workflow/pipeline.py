"""What is decided once, where the run is started, and handed to its jobs."""

import json
import os
import socket
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

from gemmtune.io.digests import Digests, digest_of
from gemmtune.io.errors import GemmtuneError
from gemmtune.io.files import write_json
from gemmtune.problems.entries import entry_files
from gemmtune.results.capture import with_capture
from gemmtune.results.config import Config
from gemmtune.results.run import RESULTS, SELECTION, STARTED_VARIABLE, results_folder
from gemmtune.vendors.registry import VENDORS, choose_backend, vendor_of
from gemmtune.workflow.application.variables import application_variables
from gemmtune.workflow.chain import STEPS, Step
from gemmtune.workflow.lifetime import HANDOVERS, follow_run
from gemmtune.workflow.ownership import refuse_own_outputs

FAILURE = HANDOVERS / "failure.txt"  # Snakemake's own report would bury the cause, so it is printed last
_EXTRAS = ("rocm-origami", "torch", "transformers", "diffusers")  # a step does more when it finds these
_PACKAGE = Path(__file__).parents[1]


@dataclass(frozen=True)
class Pipeline:
    """A cluster's jobs start later, on a host that shows them one GPU or none. They must not decide again."""

    settings: dict[str, Any]
    workers: int  # none for a recording
    digests: dict[str, str]  # of all that comes from outside the run
    forced: list[str] = field(default_factory=list)  # steps that run even if nothing has changed

    @property
    def uses_gpu(self) -> bool:
        return vendor_of(self.settings["backend"]).extra is not None

    @property
    def steps(self) -> list[Step]:
        return [step for step in STEPS.values() if self.shards(step)]

    def config(self) -> Config:
        return with_capture(Config.from_settings(self.settings))

    def shards(self, step: Step) -> int:
        if step.runs_command:
            return int("command" in self.settings)
        return self.workers if step.is_timing else 1

    def markers(self, step: Step) -> list[Path]:
        return [step.marker(shard) for shard in range(self.shards(step))]

    def markers_before(self, step: Step) -> list[Path]:
        earlier = list(STEPS.values())[: list(STEPS).index(step.name)]
        return next(filter(None, map(self.markers, reversed(earlier))), [])

    def resources(self, step: Step) -> dict[str, int]:
        return {"gpu": 1} if step.on_device and self.uses_gpu else {}

    def hand_over(self) -> None:
        write_json(handover_path(), asdict(self))


def handover_path() -> Path:
    """Jobs end when this file is deleted."""
    return HANDOVERS.absolute() / f"{os.environ.get(STARTED_VARIABLE)}.json"


def take_over() -> Pipeline:
    path = handover_path()
    if not path.exists():
        raise GemmtuneError(
            f"{path} is missing: a later run has taken over the directory, or this job was started "
            "with --no-hooks or without the run's environment variables"
        )
    follow_run(path)
    return Pipeline(**json.loads(path.read_bytes()))


def decide(settings: Mapping[str, Any], gpus: int | None = None) -> Pipeline:
    """`gpus` is how many may time at once, if not all that are visible."""
    settings = {**settings, "backend": choose_backend(settings.get("backend", "auto"))}
    config, vendor, digests = Config.from_settings(settings), vendor_of(settings["backend"]), Digests()
    if config.command and not vendor.call_log():
        gpu_backends = " or ".join(each.backend for each in VENDORS if each.call_log())
        raise GemmtuneError(
            f"tuning a command takes a GPU's library, and the backend here is {config.backend}. "
            f"Run `gemmtune doctor`, or set `backend:` to {gpu_backends}"
        )
    if os.path.lexists(RESULTS) and not RESULTS.is_dir():
        raise GemmtuneError(f"{RESULTS.absolute()} is not a folder. Give the run another --directory")
    inputs, visible = _input_files(config), vendor.visible_gpus(os.environ)
    if config.replay:
        workers, installation = 0, _recorded_library(inputs["replay"], digests)
    else:
        workers = max(1, gpus or len(visible)) if vendor.extra else 1
        installation = vendor.installation_stamp(settings.get("library"))
    values = vars(config) | {
        "installation": installation,
        "GPUs": [f"{socket.gethostname()} {gpu.identity}" for gpu in visible],  # they may differ in model
        "directory": Path.cwd(),  # the lines that turn a route on name it
        "the environment": application_variables(os.environ),
        "extras": [each.version for name in _EXTRAS for each in distributions(name=name)],
        "gemmtune": digests.tree(_PACKAGE),
    }
    for key, paths in inputs.items():
        refuse_own_outputs(key, paths)
        values[key] = [values[key], *(digests.tree(path, without=RESULTS.resolve()) for path in paths)]
    digests.save()
    return Pipeline(settings, workers, {key: digest_of(value) for key, value in values.items()})


def _input_files(config: Config) -> dict[str, list[Path]]:
    """By the key that names them. A folder stands for all that is in it."""
    inputs = {key: [path] for key, path in vars(config).items() if isinstance(path, Path)}
    inputs["problems"] = entry_files(config.problems)
    if config.previous:
        inputs["previous"] = [results_folder(config.previous) / SELECTION.name]
    if config.replay:
        from gemmtune.measure.recordings import recording_files  # pandas is slow to import

        inputs["replay"] = recording_files(config.replay)
    return inputs


def _recorded_library(recording: Sequence[Path], digests: Digests) -> str:
    """An earlier run's timings name its library's folder, which a replay reads if it is still there."""
    from gemmtune.results.timings import read_provenance

    provenance = read_provenance(recording[0]) if recording[0].suffix == ".parquet" else None
    folder = provenance and provenance.details.get("library_folder")
    return digests.tree(Path(folder)) if folder else ""
