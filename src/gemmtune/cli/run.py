"""`gemmtune run`: the workflow, from any folder."""

import argparse
import os
import sys
from pathlib import Path

from gemmtune.config_file import PIPELINE
from gemmtune.errors import GemmtuneError
from gemmtune.lifetime import clear_dead_lock

_PROFILES = PIPELINE / "workflow" / "profiles"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "gemmtune run [CONFIG] [--directory DIR] [Snakemake options]"
    parser.epilog = (
        "CONFIG is a YAML file; without it a small demonstration runs. "
        "Other options go to Snakemake, such as --dry-run, --config budget=10min or --profile slurm."
    )
    parser.add_argument(
        "-d", "--directory", type=Path, default=Path(), metavar="DIR", help="where results/ goes"
    )


def main(arguments: argparse.Namespace) -> None:
    options: list[str] = arguments.passed_on
    # Only the first word can be the config: any later one may be the value of an option of Snakemake's.
    if options and not options[0].startswith("-"):
        config = Path(options[0]).absolute()
        if not config.is_file():
            raise GemmtuneError(f"{options[0]}: no such config file")
        options = [*options[1:], "--configfile", str(config)]
    options = [
        _shipped_profile(word) if before == "--profile" else word
        for before, word in zip(["", *options], options, strict=False)
    ]
    if not any(word.startswith(("--cores", "-c")) for word in options):
        options += ["--cores", "all"]
    if not any(word.startswith("--workflow-profile") for word in options):
        options += ["--workflow-profile", str(_PROFILES / "default")]
    directory = arguments.directory.absolute()
    directory.mkdir(parents=True, exist_ok=True)
    clear_dead_lock(directory)
    command = [sys.executable, "-m", "snakemake", *options, "--snakefile", str(PIPELINE / "Snakefile")]
    os.execv(sys.executable, [*command, "--directory", str(directory)])


def _shipped_profile(name: str) -> str:
    shipped = _PROFILES / name
    return str(shipped) if shipped.is_dir() and not Path(name).exists() else name
