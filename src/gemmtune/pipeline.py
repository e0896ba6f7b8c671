"""What the Snakefile needs to know before any rule runs."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from gemmtune.backends.devices import visible_gpus
from gemmtune.backends.registry import GPU_BACKENDS, backend_module, choose_backend
from gemmtune.config_file import DEFAULT_CONFIG, read_settings
from gemmtune.errors import GemmtuneError
from gemmtune.lifetime import STARTED_VARIABLE, owner_variables, show_sign_of_life
from gemmtune.problems import entry_files
from gemmtune.run import FAILURE


class Pipeline:
    def __init__(self, workflow: Any) -> None:
        given = workflow.config_settings
        files = [Path(path) for path in given.configfiles]
        is_main = bool(workflow.is_main_process)
        with _one_line_errors():
            self.settings = read_settings(files or [DEFAULT_CONFIG], given.config, Path.cwd())
            configured = self.settings.get("backend", "auto")
            backend = self.settings["backend"] = choose_backend(configured)
            self.input_files = entry_files(self.settings.get("problems", []))
            if backend == "replay":
                from gemmtune.backends.replay import recording_files

                self.input_files += recording_files(Path(self.settings["replay"]))
            # A new library or device makes a new plan, and so new timings.
            self.installation = (
                ""
                if backend == "replay"
                else backend_module(backend).installation_stamp(self.settings.get("library"))
            )
        self.uses_gpu = backend in GPU_BACKENDS
        self.workers = 0 if backend == "replay" else 1
        if self.uses_gpu:
            allowed = workflow.resource_settings.resources.get("gpu")
            self.workers = max(
                1, int(getattr(allowed, "value", allowed) or len(visible_gpus(backend, os.environ)))
            )
        os.environ.update(owner_variables())
        if is_main:
            show_sign_of_life()
            os.environ[STARTED_VARIABLE] = str(time.time())
            if configured == "auto":
                reason = "found a GPU for it" if self.uses_gpu else "found no GPU"
                print(f"backend: {backend} (auto {reason})", file=sys.stderr)


def last_words() -> str:
    """Why the run failed, if a step said so."""
    words = FAILURE.read_text() if FAILURE.exists() else ""
    FAILURE.unlink(missing_ok=True)
    return words


@contextmanager
def _one_line_errors() -> Iterator[None]:
    try:
        yield
    except (GemmtuneError, OSError) as error:
        print(f"gemmtune: {error}", file=sys.stderr, flush=True)
        # Snakemake would wrap even SystemExit in a traceback. Nothing is locked or open yet.
        os._exit(1)
