"""A run's settings, and how each key is read."""

import re
import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from reprlib import repr as brief
from typing import Any, NamedTuple

from gemmtune.io.errors import GemmtuneError
from gemmtune.problems.problem import Problem
from gemmtune.problems.values import (
    check_keys,
    expect,
    one_word_of,
    parse_bytes,
    parse_flag,
    parse_named,
    parse_positive,
    parse_share,
    parse_whole,
)
from gemmtune.results.metric import Metric

TABLE_KINDS = ("GridBased", "MLPClassification", "Prediction", "Range")
DEFAULT_RUNS = 6  # of the application, on each side

_UNITS = {"workspace": "_bytes", "budget": "_s", "capture_for": "_s"}  # a field's name ends in its unit
_SECONDS = {
    **dict.fromkeys(["s", "sec", "second", "seconds"], 1),
    **dict.fromkeys(["m", "min", "minute", "minutes"], 60),
    **dict.fromkeys(["h", "hour", "hours"], 3600),
}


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
    min_gain: float = 0.01
    workspace_bytes: int | None = None
    cache: str = "cold"
    budget_s: float | None = None
    max_kernels: int | None = None
    tables: frozenset[str] = frozenset()  # of TABLE_KINDS, or `none`; empty means the vendor's default
    prune: bool = False
    general_files: bool = False
    previous: Path | None = None
    tunableop_validators: Path | None = None  # a TunableOp results file that the user's PyTorch wrote
    command: list[str] = field(default_factory=list)  # the application, to capture and to verify
    command_folder: str = "."  # where it runs
    capture_for_s: float | None = None
    metric: Metric | None = None
    runs: int = DEFAULT_RUNS

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> "Config":
        fields = dict(settings)
        folder = fields.pop("command_folder", ".")  # no user writes this one
        fields = parse_settings(fields) | {"command_folder": folder}
        better = fields.pop("better", None)
        if "metric" in fields:
            fields["metric"] = Metric.create(fields["metric"], better)
        return cls(**{key + _UNITS.get(key, ""): value for key, value in fields.items()})

    def with_workspace(self, problem: Problem, usual_bytes: int) -> Problem:
        """A problem's own workspace wins, then the config's, then what applications usually offer."""
        offers = (problem.workspace, self.workspace_bytes, usual_bytes)
        return problem._replace(workspace=next(offer for offer in offers if offer is not None))


def parse_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    return _parse_mapping(settings, {name: key.parse for name, key in KEYS.items()})


def _as_mapping(value: object) -> dict[str, Any]:
    return expect(value, dict, "it")


def _parse_mapping(value: object, parsers: Mapping[str, Callable[[Any], Any]]) -> dict[str, Any]:
    mapping = _as_mapping(value)
    check_keys(mapping, required=(), optional=list(parsers))
    return {key: parse_named(key, each, parsers[key]) for key, each in mapping.items()}


def _parse_text(value: object) -> str:
    if not isinstance(value, str) or not value or "\0" in value:
        raise GemmtuneError(f"expected text, not {brief(value)}")
    return value


def _parse_path(value: object) -> Path:
    return Path(_parse_text(value))


def _parse_command(value: object) -> list[str]:
    try:
        words = shlex.split(value) if isinstance(value, str) else expect(value, list, "it")
    except ValueError as cause:
        raise GemmtuneError(str(cause).lower()) from None
    if not words:
        raise GemmtuneError("it is empty")
    for number, word in enumerate(words, 1):
        if not isinstance(word, str):
            raise GemmtuneError(f"entry {number}: write it in quotes, so that it stays text")
    return words


def _parse_entries(value: object) -> list[Any]:
    """The readers check the rest."""
    entries = value if isinstance(value, list) else [value]
    for number, entry in enumerate(entries, 1):
        name = entry.get("file", entry.get("model", "a grid")) if isinstance(entry, dict) else entry
        parse_named(f"entry {number}", name, _parse_text)
    return entries


def _parse_runs(value: object) -> int:
    if (runs := parse_whole(value)) in (1, 2):
        raise GemmtuneError("an interval takes at least 3, and 0 leaves the command unverified")
    return runs


def _parse_arch(value: object) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_]+", arch := _parse_text(value)):
        raise GemmtuneError(f"cannot read {arch!r}; write it like gfx942 or sm_90")
    return arch


def _parse_seconds(value: object) -> float:
    match = re.fullmatch(r"(\d+(?:\.\d+)?)\s*([a-z]+)", str(value).strip().lower())
    if not match or match[2] not in _SECONDS or not float(match[1]):
        raise GemmtuneError(f"cannot read {value!r}; write it like 90s, 30min or 2h")
    return float(match[1]) * _SECONDS[match[2]]


def _parse_gain(value: object) -> float:
    gain = parse_share(value)
    if not 0 <= gain <= 1:
        raise GemmtuneError(f"{value} is not a share from 0 to 1, such as 0.02 or 2%")
    return gain


def _parse_table_kinds(value: Any) -> frozenset[str]:
    spellings = {kind.lower(): kind for kind in (*TABLE_KINDS, "none")}
    names = [str(name).strip() for name in (value if isinstance(value, list) else str(value).split(","))]
    for name in names:
        if name.lower() not in spellings:
            raise GemmtuneError(f"{name!r} is not one of {', '.join(spellings.values())}")
    return frozenset(spellings[name.lower()] for name in names)


def _parse_chip_id(value: object) -> int:
    """Text is hexadecimal, as `lspci` and upstream's files write it, unless it could be a plain number."""
    text = str(value).strip().lower()
    if (
        re.fullmatch(r"\d{1,5}|(0x)?[0-9a-f]{1,4}", text)
        and (number := int(text, 10 if text.isdigit() else 16)) < 1 << 16
    ):
        return number
    raise GemmtuneError(f"cannot read {value!r}; write it like 0x75a3")


def _parse_device(value: object) -> dict[str, Any]:
    return _parse_mapping(value, {"arch": _parse_arch, "cus": parse_positive, "chip_id": _parse_chip_id})


class ConfigKey(NamedTuple):
    parse: Callable[[Any], Any]
    description: str  # for config/README.md, which takes the default from `Config`


KEYS = {
    "backend": ConfigKey(
        lambda value: _parse_text(value).strip().lower(),
        "`hipblaslt`, `cublaslt`, `cpu` or `replay`. `auto` takes `replay` if that key is set, "
        "else the first with a device",
    ),
    "command": ConfigKey(
        _parse_command,
        "The application, as a string or a list of words, run in the config's folder without a shell. "
        "Its GEMMs join `problems`",
    ),
    "capture_for": ConfigKey(_parse_seconds, "As `tune --capture-for`"),
    "metric": ConfigKey(_parse_text, "As `tune --metric`"),
    "better": ConfigKey(one_word_of("higher", "lower"), "As `tune --better`"),
    "runs": ConfigKey(_parse_runs, "As `tune --runs`"),
    "problems": ConfigKey(
        _parse_entries,
        "Logs, traces, tables, grids and models. With `replay` or `previous`, all of theirs by default",
    ),
    "filter": ConfigKey(_as_mapping, "Keeps some sizes or types, or the top share of time"),
    "budget": ConfigKey(
        _parse_seconds, "Wall time for the run, less a `command`'s own, such as `90s`, `30min` or `2h`"
    ),
    "min_gain": ConfigKey(_parse_gain, "A smaller gain is a tie. `2%` works too"),
    "workspace": ConfigKey(
        parse_bytes,
        "What the application offers, where a problem does not say: `76MiB` on hipBLASLt, else `32MiB`",
    ),
    "search": ConfigKey(
        one_word_of("auto", "exhaustive"),
        "On cuBLASLt, `exhaustive` tries every launch setting of every kernel",
    ),
    "cache": ConfigKey(one_word_of("cold", "hot"), "`hot` leaves the operands in the cache between launches"),
    "tables": ConfigKey(
        _parse_table_kinds,
        "Which of `Range`, `Prediction`, `GridBased` and `MLPClassification` to fit: on cuBLASLt the "
        "first two, else all. Without `Range`, no token ranges are timed. `none` ships only exact sizes",
    ),
    "max_kernels": ConfigKey(parse_positive, "The most kernels that a family's tables may use"),
    "prune": ConfigKey(
        parse_flag,
        "Removes the overrated members of hipBLASLt's Prediction tables, which changes unmeasured picks",
    ),
    "general_files": ConfigKey(
        parse_flag,
        "Edits the `logic` files that have no CU count, which changes the picks of GPUs that were not timed",
    ),
    "library": ConfigKey(_parse_path, "The copy of hipBLASLt or cuBLAS to tune"),
    "logic": ConfigKey(_parse_path, "Upstream's logic folder, to regenerate"),
    "previous": ConfigKey(_parse_path, "Another run's folder, whose winners are tried first"),
    "tunableop_validators": ConfigKey(_parse_path, "A TunableOp results file from your PyTorch"),
    "replay": ConfigKey(_parse_path, "A recording: a file, a glob or a folder"),
    "device": ConfigKey(
        _parse_device, "`{arch: gfx950, cus: 256, chip_id: 0x75a3}`, for a recording that does not say"
    ),
}
