"""The workspace that a route's winners need, and the settings that make PyTorch offer it."""

from collections.abc import Sequence
from typing import NamedTuple

from gemmtune.backends.hipblaslt.emulation import Emulation
from gemmtune.deploy.route import export
from gemmtune.deploy.rows import winner_of
from gemmtune.outcome import Outcome
from gemmtune.problems.problem import usual_workspace_bytes
from gemmtune.run import Run

MIB = 1 << 20
ROCM_PYTORCH_BYTES = usual_workspace_bytes(is_hipblaslt=True)
CUDA_PYTORCH_BYTES = 1 * MIB
CUBLAS_PYTORCH_BYTES = 8 * MIB  # the least among devices; it caps cuBLASLt's where the two are shared


class WorkspaceNeed(NamedTuple):
    amount: str  # a sentence, as is the setting
    setting: str
    lines: list[str]


def _needed_bytes(outcome: Outcome, emulation: Emulation | None) -> int | None:
    winner = winner_of(outcome)
    if winner.workspace_bytes is None and emulation:
        return emulation.workspace_bytes(winner, outcome.problem)
    return winner.workspace_bytes


def workspace_need(run: Run, served: Sequence[Outcome], emulation: Emulation | None) -> WorkspaceNeed:
    known = [_needed_bytes(outcome, emulation) for outcome in served]
    offered = max((outcome.problem.workspace or 0 for outcome in run.outcomes), default=0)
    need = offered if None in known else max(filter(None, known), default=0)
    size = f"{need / MIB:.4g} MiB ({need} bytes) of workspace"
    if None in known:
        amount = f"The winners were timed with {size} on offer; what they need was not recorded."
    else:
        amount = f"The winners need up to {size}." if need else "The winners need no workspace."

    # Offering what was offered while tuning also keeps the picks that the winners were compared with.
    setting_kib = -(-max(need, offered) // 1024)
    if run.provenance.backend == "hipblaslt":
        if need < ROCM_PYTORCH_BYTES:
            default_mib = ROCM_PYTORCH_BYTES // MIB
            enough = f"PyTorch's default of {default_mib} MiB (HIPBLASLT_WORKSPACE_SIZE, in KiB) is enough."
            return WorkspaceNeed(amount, enough if need else "", [])
        lines = [export("HIPBLASLT_WORKSPACE_SIZE", setting_kib + 1)]  # TunableOp wants strictly less
    elif run.provenance.backend == "cublaslt" and setting_kib * 1024 > CUDA_PYTORCH_BYTES:
        lines = [export("CUBLASLT_WORKSPACE_SIZE", setting_kib)]
        if setting_kib * 1024 > CUBLAS_PYTORCH_BYTES:
            lines.append(export("CUBLAS_WORKSPACE_CONFIG", f":4096:{-(-setting_kib // 4096)}"))
    else:
        return WorkspaceNeed(amount, "", [])
    return WorkspaceNeed(amount, f"`{lines[0]}` makes PyTorch offer as much as tuning did.", lines)
