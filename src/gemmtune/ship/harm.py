"""Verdicts against a result. They lie in deploy/, so that every copy of it stays off too."""

from collections.abc import Sequence
from pathlib import Path

from gemmtune.io.digests import HARM_FILE, digest_of
from gemmtune.io.files import write_text


def harms_in(deploy: Path) -> list[str]:
    """A verdict and a command's digest on each line. The command itself may hold a secret."""
    path = deploy / HARM_FILE
    return path.read_text(errors="replace").splitlines() if path.is_file() else []


def record_verdict(deploy: Path, command: Sequence[str], harm: str | None) -> None:
    """It replaces that command's earlier verdict, and no other's."""
    name = f", command {digest_of(list(command))[:12]}"
    lines = [line for line in harms_in(deploy) if not line.endswith(name)] + ([harm + name] if harm else [])
    if lines:
        write_text(deploy / HARM_FILE, "".join(f"{line}\n" for line in lines))
    elif harms_in(deploy):
        (deploy / HARM_FILE).unlink()
