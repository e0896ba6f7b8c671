"""What a model's own library says that its matrices are."""

import atexit
import json
import subprocess
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from gemmtune.io.errors import GemmtuneError
from gemmtune.problems.models.quantization import Precision

_EXTRA = ("torch", "transformers", "diffusers")


class Layer(NamedTuple):
    name: str
    outputs: int
    inputs: int
    bias: bool
    by_input: bool  # stored as W[K,N], and not as a linear layer's W[N,K]
    groups: int  # independent products, which share the outputs
    experts: int  # copies among which a router chooses, or 0
    plan: str  # the library's word for how ranks split it
    is_vocabulary: bool
    in_tower: bool  # it reads an image or sound
    in_fp32: bool  # in the model's library, though not in serving engines
    fixed_rows: int  # the positions that its tower embeds, or 0
    heads: int
    is_joint: bool  # its block joins the prompt to the tokens
    runs: tuple[int, ...]  # for each time that a pass meets it: its rows for a token, or 0 for one in all
    # `layers_of` works these out.
    role: str = "plain"
    halvings: int = 0  # of an image's sides, before it reaches this layer
    precision: Precision = Precision()


class Inventory(NamedTuple):
    name: str
    part: str  # the config's key, if the library knows only that part
    is_diffusion: bool
    generates: bool
    settings: dict[str, int]  # of the language or diffusion model, with the library's defaults
    layers: list[Layer]


def inventory_of(config: dict[str, Any]) -> Inventory:
    builder = _builder(sys.executable)
    assert builder.stdin and builder.stdout
    with suppress(BrokenPipeError):
        print(json.dumps(config), file=builder.stdin, flush=True)
    if not (line := builder.stdout.readline()):
        _builder.cache_clear()
        raise GemmtuneError(f"building the model crashed, or passed the limits (status {builder.wait()})")
    answer = json.loads(line)
    if answer.get("missing") in _EXTRA:
        raise GemmtuneError(
            "a model needs gemmtune's `models` extra. In a clone, run pip install '.[models]'"
        )
    if "missing" in answer:
        raise GemmtuneError(f"this model also needs the package {answer['missing']}")
    if "error" in answer:
        raise GemmtuneError(f"cannot build the model: {answer['error']}")
    return Inventory(
        **answer | {"layers": [Layer(**each | {"runs": tuple(each["runs"])}) for each in answer["layers"]]}
    )


@cache
def _builder(python: str) -> "subprocess.Popen[str]":
    """One process serves every config, since it takes seconds to start."""
    command = [python, "-P", str(Path(__file__).with_name("builder.py"))]
    process = subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    )
    atexit.register(process.__exit__, None, None, None)
    return process
