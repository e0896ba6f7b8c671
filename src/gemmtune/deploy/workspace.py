"""The workspace that a route's winners need, and the settings that make PyTorch offer it."""

from collections.abc import Sequence
from typing import NamedTuple

from gemmtune.deploy.route import export
from gemmtune.deploy.rows import winner_of
from gemmtune.outcome import Outcome
from gemmtune.run import Run

MIB = 1 << 20
ROCM_PYTORCH_BYTES = 76 * MIB
CUDA_PYTORCH_BYTES = 1 * MIB
CUBLAS_PYTORCH_BYTES = 8 * MIB  # the least among devices; it caps cuBLASLt's where the two are shared


class WorkspaceNeed(NamedTuple):
    sentence: str
    lines: list[str]


def workspace_need(run: Run, served: Sequence[Outcome]) -> WorkspaceNeed:
    known = [winner_of(outcome).workspace_bytes for outcome in served]
    offered = max((outcome.problem.workspace or 0 for outcome in run.outcomes), default=0)
    need = offered if None in known else max(filter(None, known), default=0)
    amount = f"{need / MIB:.3g} MiB ({need} bytes) of workspace"
    if None in known:
        sentence = f"The winners were timed with {amount} on offer; what they need was not recorded."
    else:
        sentence = f"The winners need up to {amount}." if need else "The winners need no workspace."

    # Offering what was offered while tuning also keeps the picks that the winners were compared with.
    setting_kib = -(-max(need, offered) // 1024)
    if run.provenance.backend == "hipblaslt":
        if need < ROCM_PYTORCH_BYTES:
            return WorkspaceNeed(
                f"{sentence} PyTorch's 76 MiB (HIPBLASLT_WORKSPACE_SIZE, in KiB) is enough.", []
            )
        lines = [export("HIPBLASLT_WORKSPACE_SIZE", setting_kib + 1)]  # TunableOp wants strictly less
    elif run.provenance.backend == "cublaslt" and setting_kib * 1024 > CUDA_PYTORCH_BYTES:
        lines = [export("CUBLASLT_WORKSPACE_SIZE", setting_kib)]
        if setting_kib * 1024 > CUBLAS_PYTORCH_BYTES:
            lines.append(export("CUBLAS_WORKSPACE_CONFIG", f":4096:{-(-setting_kib // 4096)}"))
    else:
        return WorkspaceNeed(sentence, [])
    return WorkspaceNeed(f"{sentence} `{lines[0]}` makes PyTorch offer what was offered while tuning.", lines)
