"""A model's layers as problems, for given token counts."""

import json
import logging
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from gemmtune.io.errors import GemmtuneError, at
from gemmtune.problems.dtypes import ELEMENT_BYTES, parse_dtype
from gemmtune.problems.formats.reading import Reading, read_whole
from gemmtune.problems.models.inventory import Inventory, Layer, inventory_of
from gemmtune.problems.models.layers import layers_of
from gemmtune.problems.models.quantization import Precision, quantization_of
from gemmtune.problems.models.tokens import ENGINE_TYPES, engine_of, parse_tokens
from gemmtune.problems.problem import FIELD_PARSERS, Problem
from gemmtune.problems.values import (
    check_keys,
    expect,
    is_blocked,
    parse_flag,
    parse_named,
    parse_positive,
    part,
)
from gemmtune.problems.workload import Workload, check_count, tunable

logger = logging.getLogger(__name__)

MAX_CONFIG_BYTES = 16 << 20

_PROMPT_TOKENS, _UNET_PROMPT_TOKENS = 512, 77  # what FLUX and Wan pad a prompt to, and Stable Diffusion
_VOCABULARY_PADDING = 64  # in vLLM and SGLang
_CHOSEN_EXPERTS = "num_experts_per_tok num_experts_per_token top_k_experts moe_topk moe_k top_k"
_GRADIENT_TYPES = {"fp8": "bf8", "fp8_fnuz": "bf8_fnuz"}
_USUAL_SCALES = {"int8": "none", "fp4": "1x16"}


class ModelOptions(NamedTuple):
    """The keys of a model's entry, besides `model` and `tokens`."""

    tensor_parallel: int = 1
    fused: bool = False
    backward: bool = False
    experts: bool = False
    fast_accum: bool = False
    sequences: int = 512
    context: int = 0
    dtype: str = ""
    scale_ab: str = ""


def model_files(path: Path) -> list[Path]:
    """The config, and the file beside it in which ModelOpt's checkpoints keep their quantization."""
    beside = path.with_name(path.name.replace("config.json", "hf_quant_config.json"))
    return [path, beside] if beside != path and beside.is_file() else [path]


def read_model(path: Path, entry: Mapping[str, Any], default_dtype: str) -> Reading:
    """Calls are those of one forward pass for each token count, on one rank."""
    config, *beside = map(_read_config, model_files(path))
    with at(path):
        options = _options(entry)
        token_counts = parse_named("tokens", entry["tokens"], parse_tokens)
        engine = engine_of(entry["tokens"])
        wide = _own_type(config, options, default_dtype)
        if engine and wide == "fp32" and options.dtype != "fp32":
            wide = ENGINE_TYPES[engine]
        quantized = quantization_of(config, *beside or [{}])
        inventory = inventory_of(config)

        def precision_of(name: str, role: str) -> Precision:
            if role in ("router", "vocabulary"):  # quantization leaves these alone
                return Precision()
            if not options.dtype:
                return quantized(name)
            if ELEMENT_BYTES[options.dtype] > 1 or role in ("context", "sample"):
                return Precision()
            return Precision(options.dtype, options.scale_ab or _USUAL_SCALES.get(options.dtype, "scalar"))

        padding = _VOCABULARY_PADDING if engine else 1
        layers = layers_of(inventory, options.tensor_parallel, options.fused, padding, precision_of)
        check_count(len(token_counts) * len(layers) * (3 if options.backward else 1), "tokens")
        workload = Workload()
        for index, tokens in enumerate(token_counts):
            for layer, repeats in layers.items():
                if index and layer.fixed_rows and layer.role == "context":
                    continue  # an image goes through its tower once, however many token counts follow
                dtype = "fp32" if layer.in_fp32 and not engine else wide
                for rows, copies in _rows(layer, tokens, inventory, options):
                    _add(workload, layer, rows, copies * repeats, dtype, options)
    if inventory.part:
        logger.warning("%s: warning: left out all but its %s, which transformers knows", path, inventory.part)
    types = " and ".join(dict.fromkeys(problem.a_type for problem in workload.calls))
    projections = "fused" if options.fused else "separate"
    how = f"{inventory.name}; {types}; tensor_parallel {options.tensor_parallel}; {projections} projections"
    return Reading(f"{how}; layout linear, so n = tokens", workload)


def _options(entry: Mapping[str, Any]) -> ModelOptions:
    check_keys(entry, required=("model", "tokens"), optional=ModelOptions._fields)
    parsers = {int: parse_positive, bool: parse_flag}
    given = {
        key: parse_named(key, entry[key], FIELD_PARSERS.get(key) or parsers[type(default)])
        for key, default in ModelOptions._field_defaults.items()
        if key in entry
    }
    if "scale_ab" in given and ELEMENT_BYTES[given.get("dtype", "bf16")] > 1:
        raise GemmtuneError("scale_ab needs a dtype of 8 bits or fewer, such as fp8")
    implied = {"fused": bool(engine_of(entry["tokens"])), "experts": given.get("backward", False)}
    return ModelOptions(**implied | given)


def _read_config(path: Path) -> dict[str, Any]:
    data = read_whole(path, MAX_CONFIG_BYTES)
    with at(path):
        try:
            return expect(json.loads(data), dict, "the config")
        except (ValueError, RecursionError) as error:
            raise GemmtuneError(f"not valid JSON: {error}") from None


def _own_type(config: Mapping[str, Any], options: ModelOptions, default_dtype: str) -> str:
    """The type of what is not quantized. As in the engines, the whole model's goes before its text part's."""
    sections = (config, part(config, "text_config", dict))
    named = [section.get(key) for section in sections for key in ("dtype", "torch_dtype")]
    for name in options.dtype, *named, default_dtype:
        if name and name != "auto" and ELEMENT_BYTES[dtype := parse_named("dtype", name, parse_dtype)] > 1:
            return str(dtype)
    return "bf16"


def _rows(layer: Layer, tokens: int, inventory: Inventory, options: ModelOptions) -> list[tuple[int, int]]:
    """Row counts, and how many copies of the layer see each."""
    if layer.role == "expert":  # they share the tokens evenly
        chosen = next(filter(None, map(inventory.settings.get, _CHOSEN_EXPERTS.split())), 1)
        rows, fuller = divmod(tokens * chosen, layer.experts)
        return [share for share in [(rows, layer.experts - fuller), (rows + 1, fuller)] if all(share)]
    usual = _UNET_PROMPT_TOKENS if inventory.name.startswith("UNet") else _PROMPT_TOKENS
    prompt = inventory.settings.get("max_text_seq_length", usual)
    context = options.context or layer.fixed_rows or (prompt if inventory.is_diffusion else tokens)
    is_prefill = inventory.generates and not options.backward and tokens > options.sequences
    by_role = {
        "sample": 1,
        "context": context,
        "joint": tokens + context,
        "vocabulary": 1 if is_prefill else tokens,
    }
    rows = max(by_role.get(layer.role, tokens) // 4**layer.halvings, 1)
    runs = layer.runs if any(layer.runs) else [1] * len(layer.runs)  # the role has spoken for those
    return [(rows * per_token or 1, 1) for per_token in runs]


def _add(workload: Workload, layer: Layer, rows: int, calls: int, wide: str, options: ModelOptions) -> None:
    is_serving = options.fused and not options.backward
    if layer.role == "expert" and not options.experts:
        reason = "routed experts, which serving engines run in their own kernels (see `experts`)"
    elif layer.role == "latent" and is_serving and rows <= options.sequences:
        reason = "latent attention's kv_b_proj, which engines fold into attention while decoding"
    elif layer.role == "hyper-connection" and is_serving:
        reason = "hyper-connections, which engines run in their own kernels"
    else:  # TransformerEngine trains with block scales through the library
        reason = "" if options.backward and layer.precision.dtype else layer.precision.not_served
    for direction, problem in _products(layer, rows, wide, options):
        if reason:
            workload.add(reason, calls)
        else:
            workload.add(problem := tunable(problem), calls)
            workload.name(problem, layer.name + direction)


def _products(layer: Layer, rows: int, wide: str, options: ModelOptions) -> Iterator[tuple[str, Problem]]:
    outputs, inputs, narrow = layer.outputs // layer.groups, layer.inputs, layer.precision.dtype
    plain: dict[str, Any] = {"dtype": wide, "batch": layer.groups}
    types = plain | {"trans_a": "N" if layer.by_input else "T"}
    if narrow:  # 8-bit kernels take only T, N
        output = "int32" if narrow == "int8" else wide if ELEMENT_BYTES[wide] == 2 else "bf16"
        types |= {"dtype": narrow, "d_type": output, "scale_ab": layer.precision.scale_ab, "trans_a": "T"}
    fast = options.fast_accum and narrow not in ("", "int8") and not is_blocked(layer.precision.scale_ab)
    forward = Problem.create(m=outputs, n=rows, k=inputs, bias=layer.bias, fast_accum=fast, **types)
    yield "", forward
    if not options.backward:
        return
    weight_sides = (outputs, inputs) if layer.by_input else (inputs, outputs)
    to_input, to_weight = plain | {"trans_a": "T" if layer.by_input else "N"}, plain | {"trans_b": "T"}
    if narrow not in ("", "int8"):  # training keeps transposed copies
        # With one scale for a whole gradient, it needs the wider exponent.
        gradient_type = _GRADIENT_TYPES.get(narrow, narrow) if forward.scale_ab == "scalar" else narrow
        to_input = types | {"b_type": gradient_type}
        to_weight = to_input | {"scale_ab": forward.scales[1]}  # neither operand is a weight
    yield " (input gradient)", Problem.create(m=inputs, n=rows, k=outputs, **to_input)
    yield " (weight gradient)", Problem.create(m=weight_sides[0], n=weight_sides[1], k=rows, **to_weight)
