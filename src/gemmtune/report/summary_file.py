"""`summary.json` on disk."""

import json
from pathlib import Path
from typing import Any

from gemmtune.errors import GemmtuneError
from gemmtune.files import write_json

FORMAT_VERSION = 1

Summary = dict[str, Any]


def write_summary(path: Path, summary: Summary) -> None:
    write_json(path, {"format_version": FORMAT_VERSION} | summary)


def read_summary(path: Path) -> Summary:
    try:
        summary: Summary = json.loads(path.read_bytes())
        newer = summary["format_version"] > FORMAT_VERSION
    except (ValueError, KeyError, TypeError, RecursionError):
        raise GemmtuneError(f"{path}: not the summary of a gemmtune run") from None
    if newer:
        raise GemmtuneError(f"{path}: summary format {summary['format_version']} needs a newer gemmtune")
    return summary
