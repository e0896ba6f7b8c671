"""A finished result, wherever it has been copied, and the environment that turns it on."""

import os
import shutil
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from gemmtune.io.errors import GemmtuneError
from gemmtune.ship.env_script import BACKEND_MARK, ENV_SCRIPT

if TYPE_CHECKING:
    from gemmtune.vendors.calls import CallLog

_BEFORE_AND_AFTER = 'env -0 && printf "\\0" && . "$0" && env -0'


def deploy_folder(named: Path) -> Path:
    """Users name a run's directory, its `results/`, or a copy of its `deploy/`."""
    places = [named, named / "deploy", named / "results/deploy"]
    if found := next((each for each in places if (each / ENV_SCRIPT).is_file()), None):
        return found.absolute()
    if any(each.is_dir() for each in places[1:]):
        raise GemmtuneError(f"{named}: deploy/ has no {ENV_SCRIPT}. Run its config again to get one")
    raise GemmtuneError(f"{named} holds no result. Name a run's directory, its results/ or its deploy/")


def call_log_of(deploy: Path) -> "CallLog | None":
    from gemmtune.vendors.registry import vendor_of  # plain `exec` starts quicker without it

    return vendor_of((deploy / ENV_SCRIPT).read_text().partition(BACKEND_MARK)[2].split("\n")[0]).call_log()


def turned_on(deploy: Path, environ: Mapping[str, str], program: str) -> dict[str, str]:
    """The variables that env.sh sets. If the result does not hold here, it says why, and there are none."""
    # The script asks python3 for its packages, and the application's is the one beside its program.
    path = environ.get("PATH", os.defpath)
    beside = [Path(found).parent for found in [shutil.which(program, path=path)] if found]
    own = [
        each
        for each in beside
        if (each.parent / "pyvenv.cfg").exists() or (each.parent / "conda-meta").exists()
    ]
    search = ":".join(map(str, [*own, path, Path(sys.executable).parent, os.defpath]))
    done = subprocess.run(
        ["/bin/sh", "-c", _BEFORE_AND_AFTER, deploy / ENV_SCRIPT],
        env={**environ, "GEMMTUNE_DEPLOY": str(deploy), "PATH": search},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
    )
    if done.returncode:
        raise GemmtuneError(f"{deploy / ENV_SCRIPT} is damaged. Copy it again, or run its config again")
    before, after = (set(listed.split("\0")) for listed in os.fsdecode(done.stdout).split("\0\0"))
    return dict(pair.split("=", 1) for pair in sorted(after - before) if pair)
