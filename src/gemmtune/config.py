"""A run's settings, typed. `config_file` checks what the user wrote and resolves its paths."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gemmtune.errors import GemmtuneError

PATH_KEYS = ("replay", "library", "logic", "previous", "tunableop_validators")

_BYTE_UNITS = {"": 1, "b": 1, "kib": 2**10, "mib": 2**20, "gib": 2**30, "kb": 10**3, "mb": 10**6, "gb": 10**9}
_SECOND_UNITS = {"s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600}


@dataclass(frozen=True)
class Config:
    backend: str = "auto"  # by the time a step runs, `auto` has been resolved
    problems: list[Any] = field(default_factory=list)
    filter: dict[str, Any] | None = None
    replay: Path | None = None  # a file, a folder or a glob
    device: dict[str, Any] = field(default_factory=dict)
    library: Path | None = None
    logic: Path | None = None
    search: str = "auto"
    min_gain: float = 0.02
    workspace_bytes: int | None = None
    cache: str = "cold"
    budget_s: float | None = None
    max_kernels: int | None = None
    previous: Path | None = None
    tunableop_validators: Path | None = None  # a TunableOp results file that the user's PyTorch wrote

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> "Config":
        fields = {key: Path(value) if key in PATH_KEYS else value for key, value in settings.items()}
        if "workspace" in fields:
            fields["workspace_bytes"] = round(
                _quantity("workspace", fields.pop("workspace"), _BYTE_UNITS, "32MiB")
            )
        if "budget" in fields:
            fields["budget_s"] = _quantity("budget", fields.pop("budget"), _SECOND_UNITS, "90s, 30min or 2h")
        return cls(**fields)


def _quantity(key: str, value: object, units: Mapping[str, int], example: str) -> float:
    match = re.fullmatch(r"(\d+(?:\.\d+)?)\s*([a-z]*)", str(value).strip().lower())
    if not match or match[2] not in units:
        raise GemmtuneError(f"{key}: cannot read {value!r}; write it like {example}")
    return float(match[1]) * units[match[2]]
