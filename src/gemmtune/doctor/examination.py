"""The checks that every backend gets, through the worker that a run would use."""

import os
import platform
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, replace
from importlib.metadata import distributions
from statistics import median
from typing import Any

from gemmtune.backends.hipblaslt.installation import find_installation
from gemmtune.backends.protocol import RefusedError, UnsupportedProblemError
from gemmtune.backends.registry import backend_module, choose_backend
from gemmtune.config import Config, default_dtype
from gemmtune.doctor import hipblaslt
from gemmtune.doctor.finding import CHECK_TIMEOUT_S, Finding, Grade, judged
from gemmtune.errors import GemmtuneError
from gemmtune.measure.statistics import robust_spread
from gemmtune.measure.worker import Worker, WorkerFaultError, leased_worker
from gemmtune.problems.problem import Problem
from gemmtune.records import Solution

_PACKAGES = "gemmtune snakemake numpy torch rocm rocm-bindings-libraries rocm-origami nvmath-python"
_VARIABLES = ("ROCM_", "ROCR_", "HIP_", "HIPBLASLT_", "HSA_", "TENSILE_", "CUDA_VISIBLE", "CUBLAS", "LD_")
_SIZES: dict[str, Any] = {"m": 256, "n": 64, "k": 384, "trans_a": "T"}
_FP8: dict[str, Any] = {"a_type": "fp8", "b_type": "fp8"}
_CALLS: dict[str, dict[str, Any]] = {
    "plain": {},
    "batched, padded": {"batch": 3, "lda": 400, "ldc": 272, "alpha": 0.5, "beta": 2},
    "bias and gelu": {"bias": True, "activation": "gelu"},
    "fp16": {"dtype": "fp16", "trans_a": "N"},
    "fp8, scalars": _FP8 | {"scale_ab": "scalar"},
    "fp8, vectors": _FP8 | {"scale_ab": "vector"},
}
_ROUNDS = 15
_NOISY_SPREAD = 0.1
_TRIED_SOLUTIONS = 8


def examine(config: Config) -> Iterator[Finding]:
    """Uses `backend` and `library` of the config. Findings come as they are made."""
    versions = {each.name: each.version for name in _PACKAGES.split() for each in distributions(name=name)}
    yield Finding(Grade.NOTE, "system", f"{platform.platform()}, Python {platform.python_version()}")
    yield Finding(Grade.NOTE, "packages", ", ".join(map(" ".join, versions.items())))
    for name in sorted(name for name in os.environ if name.startswith(_VARIABLES)):
        yield Finding(Grade.NOTE, "variable", f"{name}={os.environ[name]}")
    try:
        backend = choose_backend(config.backend)
        if config.backend == "auto" and backend == "cpu" and _has_rocm(config):
            yield Finding(
                Grade.WARN,
                "backend",
                "hipBLASLt is installed, but /dev/kfd and /dev/dri show no GPU, so `auto` means the CPU; "
                "`--backend hipblaslt` tries it anyway",
            )
        yield from _examine_backend(replace(config, backend=backend))
    except GemmtuneError as error:
        yield Finding(Grade.FAIL, "backend", str(error))


def _has_rocm(config: Config) -> bool:
    with suppress(GemmtuneError):
        return bool(find_installation(str(config.library) if config.library else None))
    return False


def _examine_backend(config: Config) -> Iterator[Finding]:
    kept = backend_module(config.backend).worker_environment(os.environ, None)
    if changed := [name for name, value in os.environ.items() if kept.get(name) != value]:
        yield Finding(Grade.NOTE, "environment", f"set aside while timing: {', '.join(sorted(changed))}")
    types: dict[str, Any] = {"dtype": default_dtype(config.backend)}
    problems = {
        topic: config.with_workspace(Problem.create(**_SIZES | types | fields), config.backend)
        for topic, fields in _CALLS.items()
    }
    plain = problems.pop("plain")
    with leased_worker(config) as worker:
        provenance = asdict(worker.provenance)
        yield Finding(Grade.OK, "backend", "{backend} on {device} ({arch}, {cus} units)".format(**provenance))
        yield Finding(
            Grade.NOTE, "library", "version {library_version}, build {library_build}".format(**provenance)
        )
        for key, value in (provenance["details"] | provenance["settings"]).items():
            yield Finding(Grade.NOTE, key, value)
        pick, finding = _product(worker, "plain", plain)
        yield finding if pick else finding._replace(grade=Grade.FAIL)
        for topic, problem in problems.items():
            yield _product(worker, topic, problem)[1]
        if not pick:
            return
        try:
            other = _another(worker, plain, pick)
            yield from _timing(worker, plain, pick)
        except WorkerFaultError as fault:
            yield Finding(Grade.FAIL, "timing", f"{fault.status}: {fault}")
            return
    if config.backend == "hipblaslt":
        yield from hipblaslt.examine(config.library, plain, pick, other)


def _product(worker: Worker, topic: str, problem: Problem) -> tuple[Solution | None, Finding]:
    """The library's pick, if its output matches the reference."""
    try:
        pick = worker.call(problem, "gemm.pick", timeout_s=CHECK_TIMEOUT_S)
        if pick is None:
            return None, Finding(Grade.NOTE, topic, "the library has no solution")
        wrong = worker.call(problem, "check", pick.name, timeout_s=CHECK_TIMEOUT_S)
    except UnsupportedProblemError as reason:
        return None, Finding(Grade.NOTE, topic, f"skipped: {reason}")
    except RefusedError as refusal:
        return None, Finding(Grade.FAIL, topic, f"the library refused its own pick: {refusal}")
    except WorkerFaultError as fault:
        return None, Finding(Grade.FAIL, topic, f"{fault.status}: {fault}")
    finding = judged(topic, not wrong, "the pick's product is right", f"{wrong}, from {pick.name}")
    return (None if wrong else pick), finding


def _another(worker: Worker, problem: Problem, pick: Solution) -> Solution | None:
    """A second solution that works. Some are expected not to, and index 0 cannot be overridden to."""
    kernels: list[Solution] = worker.call(problem, "gemm.kernels", timeout_s=CHECK_TIMEOUT_S)
    for solution in [each for each in kernels if each != pick and each.solution_index != 0][
        :_TRIED_SOLUTIONS
    ]:
        with suppress(RefusedError, WorkerFaultError):
            if worker.call(problem, "check", solution.name, timeout_s=CHECK_TIMEOUT_S) is None:
                return solution
    return None


def _timing(worker: Worker, problem: Problem, pick: Solution) -> Iterator[Finding]:
    (samples_us,) = worker.call(problem, "compare", [pick.name], _ROUNDS, timeout_s=CHECK_TIMEOUT_S)
    if not samples_us or min(samples_us) <= 0:
        yield Finding(Grade.FAIL, "timing", f"the device's events gave {samples_us}")
        return
    spread = robust_spread(samples_us) / median(samples_us)
    text = f"{median(samples_us):.1f} us for {problem.label}, spread {spread:.1%}"
    yield judged(
        "timing", spread < _NOISY_SPREAD, text, f"{text}: small gains will count as ties", Grade.WARN
    )
    conditions = worker.call(None, "conditions", timeout_s=CHECK_TIMEOUT_S)
    clock = f"{conditions.clock_mhz} MHz" if conditions.clock_mhz else "the driver does not tell its clock"
    yield Finding(Grade.WARN if conditions.warning else Grade.NOTE, "device", conditions.warning or clock)
