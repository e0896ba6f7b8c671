"""A small GEMM library of our own, so that the whole pipeline runs on any machine."""

from collections.abc import Mapping

from gemmtune.backends.cpu.kernels import build_digest
from gemmtune.backends.protocol import Library


def open_library(library_folder: str | None) -> Library:
    from gemmtune.backends.cpu.library import CpuLibrary

    return CpuLibrary()


def worker_environment(environ: Mapping[str, str], library_folder: str | None) -> dict[str, str]:
    return dict(environ)


def installation_stamp(library_folder: str | None) -> str:
    return build_digest()
