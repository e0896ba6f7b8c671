"""`gemmtune problems`: the distinct problems in users' files, as CSV."""

import io
import logging
import sys
from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from collections.abc import Mapping
from typing import Any

from gemmtune.io.csvio import write_rows
from gemmtune.io.errors import GemmtuneError
from gemmtune.problems import load_workload
from gemmtune.problems.columns import PROBLEM_COLUMNS
from gemmtune.problems.entries import entry_files
from gemmtune.problems.filters import SIZES
from gemmtune.problems.formats.recognise import is_model

logger = logging.getLogger(__name__)

_MODEL_NUMBERS = {
    "tensor_parallel": "ranks that share each layer (default: 1)",
    "sequences": "the largest decoding batch; more tokens are one prompt's prefill (default: 512)",
    "context": "rows of an image, a sound or a diffusion model's prompt (default: the model's)",
}
_MODEL_SWITCHES = {
    "fused": "join q, k and v, and gate and up (default: only with an engine's tokens)",
    "backward": "add the two backward products",
    "experts": "list routed experts, which serving engines run themselves (default: only with --backward)",
    "fast_accum": "fp8 forward products use fast accumulation, as TransformerEngine's do",
}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "files", nargs="+", metavar="FILE", help="a log, trace, table or model config, or a quoted glob"
    )
    parser.add_argument(
        "--layout",
        type=str.lower,
        choices=["blas", "linear"],
        help="a table's sizes: column-major (blas, the default), or those of x[M,K] @ W[N,K].T (linear)",
    )
    parser.add_argument("--dtype", help="the type of a model, and of a table that gives none (default: bf16)")
    model = parser.add_argument_group("for a model's config.json")
    model.add_argument(
        "--tokens",
        type=_tokens,
        metavar="LIST",
        help="tokens in one forward pass: counts, START:STOP[:STEP], vllm or sglang, separated by commas",
    )
    model.add_argument(
        "--scale-ab",
        metavar="MODE",
        help="of a narrow --dtype: vector, 128x128/1x128, mx, nvfp4 or scalar (default; nvfp4 for fp4)",
    )
    for name, text in _MODEL_NUMBERS.items():
        model.add_argument(_flag(name), metavar="N", help=text)
    for name, text in _MODEL_SWITCHES.items():
        model.add_argument(_flag(name), action=BooleanOptionalAction, help=text)
    keep = parser.add_argument_group("filters")
    keep.add_argument(
        "--top-share", metavar="SHARE", help="keep what makes up this share of the time, as in 0.95"
    )
    keep.add_argument("--only-dtype", type=_commas, metavar="TYPE,...", help="keep these input types")
    for size in SIZES:
        keep.add_argument(
            f"--only-{size}",
            type=_bounds,
            metavar="MIN:MAX",
            help="keep these sizes; either end may be left out",
        )


def main(arguments: Namespace) -> None:
    options = vars(arguments)
    model = _given(
        {name: options[name] for name in ("tokens", "scale_ab", *_MODEL_NUMBERS, *_MODEL_SWITCHES)}
    )
    entries = [
        _given({"model": path, "dtype": arguments.dtype, **model})
        if model and is_model(path)
        else _given({"file": path, "layout": arguments.layout})
        for name in arguments.files
        for path in entry_files([name])
    ]
    if model and not any("model" in entry for entry in entries):
        raise GemmtuneError(f"{_flag(next(iter(model)))} needs a model's config.json among the files")
    keep = {"top_share": arguments.top_share} | {name: options[f"only_{name}"] for name in ("dtype", *SIZES)}
    workload = load_workload(entries, default_dtype=arguments.dtype or "bf16", filter=_given(keep))
    if not workload.calls and not workload.skipped:
        raise GemmtuneError(f"{', '.join(arguments.files)}: found no problems")
    for line in workload.describe_skipped():
        logger.warning("%s", line)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # as it is read back
    names = ["layer"] if workload.layers else []
    rows = (
        [*problem, calls, *(workload.layers.get(problem) for _ in names)]
        for problem, calls in workload.calls.items()
    )
    write_rows(sys.stdout, [*PROBLEM_COLUMNS, "calls", *names], rows)


def _given(options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _commas(text: str) -> list[str]:
    return text.split(",")


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _tokens(text: str) -> list[object]:
    return [
        dict(zip(("start", "stop", "step"), item.split(":", 2), strict=False)) if ":" in item else item
        for item in text.split(",")
    ]


def _bounds(text: str) -> dict[str, str]:
    low, colon, high = text.partition(":")
    return _given({"min": low or None, "max": (high if colon else low) or None})
