"""`gemmtune doctor`: check that this machine is ready for tuning."""

import argparse
from pathlib import Path

from gemmtune.backends.registry import GPU_BACKENDS
from gemmtune.config import Config
from gemmtune.doctor.examination import examine
from gemmtune.doctor.finding import Grade
from gemmtune.errors import GemmtuneError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--backend",
        choices=["auto", *GPU_BACKENDS, "cpu"],
        default="auto",
        help="as in the config (default: auto)",
    )
    parser.add_argument(
        "--library", type=Path, metavar="PATH", help="the hipBLASLt to check, as in the config"
    )


def main(arguments: argparse.Namespace) -> None:
    backend = "hipblaslt" if arguments.library and arguments.backend == "auto" else arguments.backend
    failed = []
    for finding in examine(Config(backend=backend, library=arguments.library)):
        print(finding, flush=True)
        failed += [finding.topic] * (finding.grade == Grade.FAIL)
    if failed:
        raise GemmtuneError(
            f"not ready to tune ({'; '.join(failed)}). In a bug report, include all of the above"
        )
    print("Ready to tune.")
