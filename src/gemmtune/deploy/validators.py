"""The validators that head a TunableOp file. PyTorch ignores a file unless they all equal its own."""

import importlib.util
import io
import json
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from gemmtune.csvio import open_bytes
from gemmtune.errors import GemmtuneError
from gemmtune.problems.entries import entry_files
from gemmtune.records import Provenance
from gemmtune.run import Run

PYTORCH_TIMEOUT_S = 120
_SNIFFED_BYTES = 4096
_ASK_PYTORCH = "import json, torch; print(json.dumps(dict(torch.cuda.tunable.get_validators())))"
_REMEDY = "set `tunableop_validators` to a results file that the application's PyTorch wrote"


class Validators(NamedTuple):
    source: str
    values: dict[str, str]

    @property
    def pytorch_version(self) -> tuple[int, int]:
        if not (match := re.match(r"(\d+)\.(\d+)", self.values.get("PT_VERSION", ""))):
            raise GemmtuneError(f"{self.source}: no `Validator,PT_VERSION,...` line; {_REMEDY}")
        return int(match[1]), int(match[2])


def find_validators(run: Run) -> Validators:
    """From the configured file; else from a results file among the problems, or the PyTorch beside us."""
    refusals = []
    for validators in _candidates(run):
        if not (refusal := mismatch(validators, run.provenance)):
            return validators
        refusals.append(f"{validators.source}: {refusal}")
    raise GemmtuneError(refusals[0] if refusals else f"no validators to head the file with: {_REMEDY}")


def _candidates(run: Run) -> Iterator[Validators]:
    if run.config.tunableop_validators:
        yield read_validators(run.config.tunableop_validators)
        return
    yield from (found for path in tunableop_inputs(run) if (found := read_validators(path)).values)
    if not run.provenance.replayed and importlib.util.find_spec("torch"):
        yield _ask_pytorch()


def tunableop_inputs(run: Run) -> list[Path]:
    """The TunableOp files among the run's problems."""
    paths = []
    for path in entry_files(run.config.problems):
        with open_bytes(path) as stream:
            if re.search(rb"TunableOp_|PT_VERSION", stream.read(_SNIFFED_BYTES)):
                paths.append(path)
    return paths


def read_cells(path: Path) -> Iterator[list[str]]:
    """Each line's cells, also after a trip through a spreadsheet."""
    with open_bytes(path) as stream:
        for line in io.TextIOWrapper(stream, encoding="utf-8-sig", errors="replace"):
            yield [cell.strip().strip('"') for cell in re.split(r"[,;\t]", line)]


def read_validators(path: Path) -> Validators:
    rows = (cells for cells in read_cells(path) if len(cells) >= 3 and cells[0].lower() == "validator")
    return Validators(str(path), {cells[1].upper(): cells[2] for cells in rows})


def _ask_pytorch() -> Validators:
    source = "the installed PyTorch"
    try:
        asked = subprocess.run(
            [sys.executable, "-P", "-c", _ASK_PYTORCH],
            capture_output=True,
            text=True,
            timeout=PYTORCH_TIMEOUT_S,
        )
    except subprocess.TimeoutExpired:
        raise GemmtuneError(f"{source} gave no answer in {PYTORCH_TIMEOUT_S} s; {_REMEDY}") from None
    answers = [line for line in asked.stdout.splitlines() if line.startswith('{"')]
    if asked.returncode or not answers:
        cause = (asked.stderr.strip().splitlines() or ["no output"])[-1][:200]
        raise GemmtuneError(f"{source} gave no validators ({cause}); {_REMEDY}")
    return Validators(source, json.loads(answers[-1]))


def mismatch(validators: Validators, tuned: Provenance) -> str | None:
    """Why a file with these validators would make wrong solutions look valid, or be of no use."""
    values, version = validators.values, validators.pytorch_version
    if tuned.library_version == "unknown":
        return (
            "the recording does not name its library build, so these validators cannot be checked against it"
        )
    if tuned.backend == "cublaslt":
        if version < (2, 14):
            return f"PyTorch {values['PT_VERSION']} cannot be given a cuBLASLt solution; that needs 2.14"
        if (theirs := values.get("CUBLASLT_VERSION", "absent")) != tuned.library_version:
            return f"its CUBLASLT_VERSION is {theirs}, but version {tuned.library_version} was tuned"
        if (device := values.get("CUDA_DEVICE")) and device.partition(":")[2] != tuned.device:
            return f"its CUDA_DEVICE is {device}, but {tuned.device} was tuned"
        return None
    theirs = values.get("HIPBLASLT_VERSION", "absent")
    number, _, revision = theirs.partition("-")
    if dotted := re.fullmatch(r"(\d+)\.(\d+)\.(\d+)", number):
        number = str(int(dotted[1]) * 100_000 + int(dotted[2]) * 100 + int(dotted[3]))
    if (number, revision) != (tuned.library_version, tuned.library_build):
        return (
            f"its HIPBLASLT_VERSION is {theirs}, but {tuned.library_version}-{tuned.library_build} was tuned"
        )
    if (arch := values.get("GCN_ARCH_NAME", "absent")).partition(":")[0] != tuned.arch:
        return f"its GCN_ARCH_NAME is {arch}, but {tuned.arch} was tuned"
    return None
