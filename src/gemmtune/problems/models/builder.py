"""A program that builds models without their weights, and lists their matrices.

It reads one config a line as JSON, and answers each with a line. It runs apart from gemmtune, so that
PyTorch is not loaded beside the library being tuned, and so that a config cannot reach the network or
use up the machine.
"""

import inspect
import json
import os
import re
import resource
import runpy
import signal
import sys
from collections import defaultdict
from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import Any

MAX_CPU_S = 60
MAX_MEMORY_BYTES = 16 << 30
MAX_REPEATS = 10_000

# These name code to fetch or to import. The caller reads the quantization itself.
_LEFT_OUT = re.compile(
    r"auto_map|custom_pipelines|.*_implementation.*|.*kernels|(quantization|compression)_config"
)
_HEADS = ("CAUSAL_LM", "IMAGE_TEXT_TO_TEXT", "SEQ_TO_SEQ_CAUSAL_LM", "SPEECH_SEQ_2_SEQ", "MULTIMODAL_LM")
_WEIGHT_TO_FP32 = re.compile(r"linear\(.*(weight|self\.\w+)\.(float\(\)|type\(torch\.float32\))")
_JOINS_PROMPT = re.compile(r"torch\.cat\(\s*[\[(][^\])]*encoder_hidden_states")
_MATRIX_HOLDER = re.compile("Linear|Conv1D|Router|Gate|Gating|Dense")
_NETWORK_EVENTS = ("socket.connect", "socket.send", "socket.getaddr", "socket.gethostby", "socket.getname")
_LANGUAGE_KEYS = ("text_config", "llm_config", "language_config")


def describe(config: dict[str, Any]) -> dict[str, Any]:
    import torch

    is_diffusion = "_class_name" in config
    with torch.device("meta"):
        model, part = (_diffusion_model(config), "") if is_diffusion else _language_model(config)
    text = dict(model.config) if is_diffusion else model.config.get_text_config(decoder=True).to_dict()
    head = None if is_diffusion else model.get_output_embeddings()
    towers = {} if is_diffusion else dict(_towers(model))
    plan = getattr(model, "_tp_plan", None) or {}
    uses = (
        {} if is_diffusion else runpy.run_path(str(Path(__file__).with_name("forward.py")))["uses_of"](model)
    )
    matrices, by_weight = [], defaultdict(list)
    for name, module in model.named_modules(remove_duplicate=False):
        for weight, matrix in _matrices(name, module, uses):
            parent = model.get_submodule(name.rpartition(".")[0])
            tower = next((tower for tower in towers if name.startswith(tower + ".")), None)
            styles = (style for pattern, style in plan.items() if fnmatchcase(matrix["name"], pattern))
            matrix |= {
                "plan": style if isinstance(style := next(styles, ""), str) else type(style).__name__,
                "is_vocabulary": module is head,
                "in_tower": tower is not None,
                "in_fp32": _says(type(module).forward, _WEIGHT_TO_FP32),
                "is_joint": is_diffusion and _sees_prompt_too(model, name),
            }
            matrix |= {"fixed_rows": towers.get(tower or "", 0), "heads": _heads(parent, matrix["outputs"])}
            matrices.append(matrix)
            by_weight[id(weight)].append(matrix)
    for weight, sharing in by_weight.items():  # layers with one weight take turns
        for turn, matrix in enumerate(sharing):
            matrix["runs"] = [use.rows_per_token for use in uses.get(weight, [])[turn :: len(sharing)]] or [1]
    return {
        "name": type(model).__name__,
        "part": part,
        "is_diffusion": is_diffusion,
        "generates": not is_diffusion and model.can_generate(),
        "settings": {key: value for key, value in text.items() if type(value) is int},
        "layers": matrices,
    }


def _diffusion_model(config: dict[str, Any]) -> Any:
    import diffusers

    name = str(config["_class_name"])
    if not (kind := _class_named(diffusers, name, diffusers.ModelMixin)):
        raise LookupError(
            f"diffusers {diffusers.__version__} has no model {name[:60]!r}; "
            "give a pipeline's part, such as transformer/config.json, or upgrade diffusers"
        )
    return kind.from_config(config)


def _language_model(config: dict[str, Any]) -> tuple[Any, str]:
    """The model, and the config's key if only that part of it is known."""
    import transformers
    from transformers.models.auto import modeling_auto

    model_type = str(
        config.get("model_type", "llama" if "hidden_size" in config and "architectures" not in config else "")
    )
    tables = [getattr(modeling_auto, f"MODEL_FOR_{head}_MAPPING_NAMES", {}) for head in _HEADS]
    usual = [table.get(model_type) for table in [*tables, modeling_auto.MODEL_MAPPING_NAMES]]
    # A multimodal type is also listed with its language model alone.
    usual.sort(key=lambda name: "text_config" in config and str(name).endswith("ForCausalLM"))
    for name in [*(config.get("architectures") or []), *usual]:
        name = name[0] if isinstance(name, tuple) else str(name)
        if kind := _class_named(transformers, name, transformers.PreTrainedModel):
            return kind._from_config(kind.config_class.from_dict(config), attn_implementation="eager"), ""
    for key in _LANGUAGE_KEYS:
        if isinstance(config.get(key), dict):
            return _language_model(config[key])[0], key
    raise LookupError(
        f"transformers {transformers.__version__} does not know the model {model_type[:60]!r}, and code that "
        "a config names is never run; upgrade transformers, or record a log of the model"
    )


def _class_named(library: Any, name: str, base: type) -> Any:
    found = getattr(library, name, None) if re.fullmatch(r"[a-z]?[A-Z]\w*", name) else None
    return found if isinstance(found, type) and issubclass(found, base) else None


def _towers(model: Any) -> Iterator[tuple[str, int]]:
    """The parts that read images or sound for a language model, with the positions that each embeds, or 0."""
    import transformers

    try:
        embedding = getattr(model, "text_model", model).get_input_embeddings()
    except NotImplementedError:
        return
    for name, part in model.named_modules():
        if not isinstance(part, transformers.PreTrainedModel) or embedding in part.modules():
            continue
        inner = (f"{path} {type(each).__name__}".lower() for path, each in part.named_modules())
        if name and any(re.search("patch|conv[123]d", each) for each in inner):
            tables = (
                each for path, each in part.named_parameters() if re.search("pos.*embed|embed_pos", path)
            )
            yield (
                name,
                next(
                    (each.shape[-2] for each in tables if each.shape[:-2] in ((), (1,)) and each.dim() > 1), 0
                ),
            )


def _matrices(name: str, module: Any, uses: dict[int, Any]) -> Iterator[tuple[Any, dict[str, Any]]]:
    kinds = " ".join(kind.__name__ for kind in type(module).__mro__)
    parameters = dict(module.named_parameters(recurse=False))
    for key, parameter in parameters.items():
        shape, full_name = list(parameter.shape), name if key == "weight" else f"{name}.{key}".lstrip(".")
        if len(shape) == 3 and re.search("Expert|Moe|MoE", kinds) and "bias" not in key:
            experts, by_input = shape.pop(0), getattr(module, "is_transposed", None)
            if by_input is None:  # told by which side faces the hidden state
                hidden = getattr(module, "hidden_size", None)
                by_input = shape[0] != shape[1] and shape["down" in key] == hidden
        elif id(parameter) in uses and not re.search("Linear|Conv1D|Embedding", kinds):
            experts, by_input = 0, uses[id(parameter)][0].by_input
        elif len(shape) == 2 and (_MATRIX_HOLDER.search(kinds) if key == "weight" else "proj" in key):
            if "bias" in key or "Embedding" in kinds:
                continue
            experts, by_input = 0, "Conv1D" in kinds or "projection" in key
        else:
            continue
        outputs, inputs = reversed(shape) if by_input else shape
        yield (
            parameter,
            {
                "name": full_name,
                "outputs": outputs,
                "inputs": inputs,
                "bias": f"{key.removesuffix('weight').rstrip('_')}_bias".lstrip("_") in parameters,
                "by_input": bool(by_input) and not experts,
                "groups": getattr(module, "n_groups", 1) if "Linear" in kinds else 1,
                "experts": experts,
            },
        )


@cache
def _says(forward: Any, pattern: re.Pattern[str]) -> bool:
    """Only their code shows that DeepSeek's routers use fp32, or that CogVideoX's blocks join the prompt."""
    return bool(pattern.search(inspect.getsource(forward)))


def _sees_prompt_too(model: Any, name: str) -> bool:
    """Whether a diffusion model's layer is in a block or attention that joins the prompt to its input."""
    if not (found := re.match(r"(.*?\.\d+)\.\w+", name)):
        return False
    block, part = model.get_submodule(found[1]), model.get_submodule(found[0])
    has_one_stream = hasattr(part, "processor") and not getattr(part, "add_k_proj", None)
    if has_one_stream and _says(type(part.processor).__call__, _JOINS_PROMPT):
        return True
    is_after_refiners = name.startswith("layers.") and hasattr(model, "context_refiner")  # as in Lumina
    return is_after_refiners or _says(type(block).forward, _JOINS_PROMPT)


def _heads(attention: Any, outputs: int) -> int:
    """How many heads a projection of this attention block makes, or 0."""
    head_dim = getattr(attention, "head_dim", None)
    return outputs // head_dim if isinstance(head_dim, int) and head_dim and outputs % head_dim == 0 else 0


def _section(pairs: list[tuple[str, Any]]) -> object:
    if [key for key, _ in pairs] == ["__float__"]:  # as transformers saves infinity
        return float(pairs[0][1])
    for key, value in pairs:
        if (
            isinstance(value, int)
            and value > MAX_REPEATS
            and re.fullmatch("(.*_)?(layers?|depth|blocks)", key)
        ):
            raise ValueError(f"{key[:60]} passes the limit of {MAX_REPEATS:,}")
    return {key: value for key, value in pairs if not _LEFT_OUT.fullmatch(key)}


def _refuse_network(event: str, arguments: object) -> None:
    if event.startswith(_NETWORK_EVENTS):
        raise PermissionError("the config names something to download, which is never done")


def _serve() -> None:
    requests, answers = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w")
    nowhere = os.open(os.devnull, os.O_RDWR)
    os.dup2(nowhere, 0)  # a library that asks whether to trust some code gets no answer
    os.dup2(nowhere, 1)
    os.environ.update(HF_HUB_OFFLINE="1", USE_HUB_KERNELS="0", OMP_NUM_THREADS="1")
    os.environ.update(CUDA_VISIBLE_DEVICES="", HIP_VISIBLE_DEVICES="")
    sys.addaudithook(_refuse_network)
    hard_limit = resource.getrlimit(resource.RLIMIT_DATA)[1]
    if not 0 <= hard_limit < MAX_MEMORY_BYTES:
        resource.setrlimit(resource.RLIMIT_DATA, (MAX_MEMORY_BYTES, hard_limit))
    for line in requests:
        signal.setitimer(signal.ITIMER_PROF, MAX_CPU_S)
        try:
            answer = describe(json.loads(line, object_pairs_hook=_section))
        except ModuleNotFoundError as error:
            answer = {"missing": error.name or str(error)}
        except Exception as error:  # the libraries raise anything
            cause = f"unknown name {error}" if type(error) is KeyError else str(error) or repr(error)
            answer = {"error": " ".join(cause.split())[:300]}
        print(json.dumps(answer), file=answers, flush=True)
    os._exit(0)  # PyTorch takes seconds to tear down


if __name__ == "__main__":
    _serve()
