"""Check the model reader against the matrix products that transformers really runs.

    pip install '.[models]'
    python benchmarks/workload_models.py [MODEL_TYPE...]

Takes every language model's default config, cut to four layers if it allows, and runs it without weights.
Routed experts are left out on both sides, and so are towers, since there is no image.
"""

import sys
import tempfile
import warnings
from collections import Counter
from contextlib import suppress

import torch
import transformers
from torch.utils._python_dispatch import TorchDispatchMode
from transformers.models.auto import modeling_auto

from gemmtune import GemmtuneError
from gemmtune.problems import load_workload

TOKENS = 7
CLASSES = dict(modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES)
CLASSES |= modeling_auto.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES


class Products(TorchDispatchMode):
    """Counts products of matrices by m, n and k. Attention's and the experts' are batched, so not seen."""

    def __init__(self):
        super().__init__()
        self.calls = Counter()

    def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
        if function in (torch.ops.aten.addmm.default, torch.ops.aten.mm.default):
            left, right = arguments[-2:]
            self.calls[right.shape[1], *left.shape] += 1
        return function(*arguments, **(keywords or {}))


def build(model_type, most_layers):
    config = transformers.AutoConfig.for_model(model_type, architectures=[CLASSES[model_type]])
    text = config.get_text_config()
    settings = text.to_dict()
    if (layers := settings.get("num_hidden_layers") or 0) > most_layers:
        for key, value in settings.items():
            if isinstance(value, list) and len(value) == layers:
                setattr(text, key, value[:most_layers])
        text.num_hidden_layers = most_layers
    kind = getattr(transformers, CLASSES[model_type])
    experts = {"experts_implementation": "batched_mm"} if kind._can_set_experts_implementation() else {}
    with torch.device("meta"):
        config = kind.config_class.from_dict(config.to_dict())
        return kind._from_config(config, attn_implementation="eager", **experts).eval()


def observe(model):
    with torch.device("meta"), torch.no_grad(), Products() as products:
        model(input_ids=torch.zeros(1, TOKENS, dtype=torch.long))
    return products.calls


def predict(config):
    with tempfile.TemporaryDirectory() as folder:
        config.to_json_file(f"{folder}/config.json")
        workload = load_workload(
            [{"model": folder, "tokens": TOKENS, "context": TOKENS + 1, "dtype": "bf16"}]
        )
    calls = Counter()
    for problem, count in workload.calls.items():
        calls[problem.m, problem.n, problem.k] += count * (problem.n == 1 or problem.n % TOKENS == 0)
    return +calls, workload


def compare(model_type):
    for most_layers in 4, 1000:
        with suppress(Exception):
            model = build(model_type, most_layers)
            break
    else:
        return "transformers cannot build its default", ""
    try:
        listed, workload = predict(model.config)
    except GemmtuneError as error:
        return "refused", str(error).partition("config.json: ")[2]
    try:
        seen = observe(model)
    except Exception as error:
        return "read, but does not run without weights", repr(error)[:100]
    if missing := seen - listed:
        return "misses products", f"{dict(missing)} of {seen.total()}"
    extra = {workload.layers[each] for each in workload.calls if (each.m, each.n, each.k) in listed - seen}
    return ("lists layers that text alone does not reach", sorted(extra)[:3]) if extra else ("same", "")


def main():
    warnings.simplefilter("ignore")
    transformers.logging.set_verbosity_error()
    print(f"transformers {transformers.__version__}, torch {torch.__version__}")
    verdicts = Counter()
    for model_type in sys.argv[1:] or CLASSES:
        verdict, detail = compare(model_type)
        verdicts[verdict] += 1
        if verdict != "same":
            print(f"{model_type}: {verdict}: {detail}", flush=True)
    print(dict(verdicts))


if __name__ == "__main__":
    main()
