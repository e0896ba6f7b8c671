"""Which GPUs a process may use, found without a vendor package, and a lease on one of them."""

import itertools
import logging
import os
import re
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

# The innermost first: HIP's variables index into what ROCR_VISIBLE_DEVICES leaves.
_VISIBILITY = {
    "hipblaslt": ("HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"),
    "cublaslt": ("CUDA_VISIBLE_DEVICES",),
}
SYSTEM_ROOT = Path("/")


def visible_gpus(backend: str, environ: Mapping[str, str]) -> list[dict[str, str]]:
    """For each GPU that the backend could use, the variables that leave only that one visible."""
    present = _count_present(backend)
    if not present:
        return []
    given = [name for name in _VISIBILITY[backend] if name in environ]
    if not given:
        return [{_VISIBILITY[backend][-1]: str(number)} for number in range(present)]
    # Narrowing the list that a scheduler set keeps us inside it.
    entries = [entry.strip() for entry in environ[given[0]].split(",")]
    aliases = [name for name in given if name == given[0] or name != "ROCR_VISIBLE_DEVICES"]
    return [dict.fromkeys(aliases, entry) for entry in entries if re.fullmatch(r"\d+|(GPU|MIG)-.+", entry)]


def _count_present(backend: str) -> int:
    if backend == "cublaslt":
        return len(list(SYSTEM_ROOT.glob("dev/nvidia[0-9]*")))
    if backend != "hipblaslt" or not (SYSTEM_ROOT / "dev/kfd").exists():
        return 0
    # A container sees every node of the topology, but only the render devices that it was given.
    count = 0
    for node in SYSTEM_ROOT.glob("sys/class/kfd/kfd/topology/nodes/*/properties"):
        try:
            minor = re.search(r"^drm_render_minor (\d+)$", node.read_text(), re.MULTILINE)
        except PermissionError:
            continue
        count += bool(minor and (SYSTEM_ROOT / f"dev/dri/renderD{minor[1]}").exists())
    return count


@contextmanager
def lease(backend: str, environ: Mapping[str, str]) -> Iterator[dict[str, str]]:
    """Hold a GPU that none of this user's other jobs is timing on, and yield the variables that select it.

    The lock dies with the process, so a killed job leaves nothing behind.
    """
    gpus = visible_gpus(backend, environ)
    if not gpus:
        yield {}
        return
    # SLURM numbers each job's GPUs from 0, and ROCR_VISIBLE_DEVICES does so for HIP's variables.
    scope = environ.get("SLURM_JOB_ID", "")
    if "ROCR_VISIBLE_DEVICES" not in gpus[0]:
        scope += environ.get("ROCR_VISIBLE_DEVICES", "")
    for attempt in itertools.count():
        if attempt == 1:
            logging.getLogger(__name__).info(
                "waiting for a GPU: other gemmtune jobs hold all the visible ones"
            )
        for gpu in gpus:
            name = re.sub(r"\W", "_", f"{os.getuid()}-{backend}-{scope}-{next(iter(gpu.values()))}")
            lock = FileLock(Path(tempfile.gettempdir()) / f"gemmtune-{name}.lock")
            try:
                lock.acquire(blocking=False)
            except Timeout:
                continue
            try:
                yield gpu
            finally:
                lock.release()
            return
        time.sleep(0.5)
