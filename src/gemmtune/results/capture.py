"""What a run keeps of the application's calls."""

from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from gemmtune.io.digests import Digests
from gemmtune.io.files import write_json, write_text
from gemmtune.results.config import Config
from gemmtune.results.run import RESULTS, read_record

CAPTURED_CALLS = RESULTS / "capture" / "calls.csv"
CAPTURE = RESULTS / "capture" / "capture.json"
CAPTURE_IN_USE = RESULTS / "capture" / ".in-use"  # from a capture until the report on it
_STAMPED_BYTES = 16 << 20  # a model's weights may be among the inputs


@dataclass(frozen=True)
class Capture:
    library: str | None  # the copy that the application loaded, if that was seen
    was_stopped: bool  # as a server has to be
    inputs: dict[str, str] = field(default_factory=dict)  # the `input_stamp` of files that it may have read


def input_stamp(path: Path, digests: Digests) -> str:
    size = path.stat().st_size if path.is_file() else 0
    return f"{size} {digests.content(path, min(size, _STAMPED_BYTES))}"


def write_capture(capture: Capture) -> None:
    write_json(CAPTURE, asdict(capture))
    write_text(CAPTURE_IN_USE, "")


def read_capture() -> Capture:
    return read_record(CAPTURE, Capture)


def with_capture(config: Config) -> Config:
    """The captured calls join the config's problems. The config's own `library` wins."""
    if not (config.command and CAPTURE.exists()):
        return config
    loaded = read_capture().library
    return replace(
        config,
        problems=[str(CAPTURED_CALLS.absolute()), *config.problems],
        library=config.library or (Path(loaded) if loaded else None),
    )
