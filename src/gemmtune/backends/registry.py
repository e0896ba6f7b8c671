"""The backends by name, and what `backend: auto` means on this machine."""

import os
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import NamedTuple

from gemmtune.backends.devices import visible_gpus
from gemmtune.backends.protocol import Backend
from gemmtune.errors import GemmtuneError


class Extra(NamedTuple):
    name: str
    vendor: str
    modules: tuple[str, ...]


# In the order that `auto` tries them.
GPU_BACKENDS = {
    "hipblaslt": Extra("rocm", "AMD", ("rocm.bindings.hipblaslt",)),
    "cublaslt": Extra("cuda", "NVIDIA", ("nvmath", "cuda.bindings", "pynvml")),
}


def choose_backend(configured: str) -> str:
    """Never falls back to the CPU when a GPU is there: that would tune the wrong thing."""
    backend, found = configured, ""
    if configured == "auto":
        backend = next((name for name in GPU_BACKENDS if visible_gpus(name, os.environ)), "cpu")
    extra = GPU_BACKENDS.get(backend)
    if extra and not all(map(_installed, extra.modules)):
        if configured == "auto":
            found = f"an {extra.vendor} GPU is here, but "
        raise GemmtuneError(
            f"{found}the {backend} backend is not installed. In gemmtune's folder, run "
            f"pip install '.[{extra.name}]' (or set `backend: cpu` to tune the CPU)"
        )
    return backend


def _installed(module: str) -> bool:
    try:
        return find_spec(module) is not None
    except ModuleNotFoundError:
        return False


def backend_module(backend: str) -> ModuleType:
    """It has `open_library`, `worker_environment` and `installation_stamp`, and imports without its extra."""
    return import_module(f"gemmtune.backends.{backend}")


def open_backend(backend: str, library_folder: str | None, cache: str) -> Backend:
    from gemmtune.backends.harness import Harness

    return Harness(backend_module(backend).open_library(library_folder), cache)
