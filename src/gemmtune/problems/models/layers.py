"""A model's matrices as an engine holds them on one rank: their roles, split, joined and counted."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator

from gemmtune.io.errors import GemmtuneError
from gemmtune.problems.models.inventory import Inventory, Layer
from gemmtune.problems.models.quantization import Precision

_ROUTER = re.compile(r"(?:^|\.)(?:gate|router|shared_expert_gate)(?:\.(?:layer|wg|proj|classifier|weight))?$")
_ONE_EXPERT = re.compile(r"(?<=\.experts\.)(?:expert_)?\d+(?=\.)")
_KEYS = re.compile(r"\.(?:[kv]_proj|w[kv]|key|value)$")
# Engines split these whether or not the library's plan does.
_BLOCK = (
    r"(?i)(?:^|\.)\w*(?:attn\d?|attention|mlp|ffn?|feed_forward|dense|experts?|mixer|mamba|merger|self|\d)\."
)
_BY_OUTPUT = re.compile(
    _BLOCK + r"(?:(?:q|k|v|qkv|gate|up|gate_up|q_b|kv_b|o_a|query|key|value)_proj|in_proj\w*|(?:to_|w)?[qkv]"
    r"|w?qkv|query|key|value|query_key_value|w[13]|wi(?:_\d)?|(?:linear_)?fc1|c_attn|c_fc|dense_h_to_4h"
    r"|net\.0\.proj|intermediate[._]dense|input_linear)$"
)
_BY_INPUT = re.compile(
    _BLOCK + r"(?:(?:o|out|down|o_b|c)_proj|proj|to_out\.0|w?o|w2|(?:linear_)?fc2|dense(?:_4h_to_h)?|net\.2"
    r"|output[._](?:dense|linear))$"
)
# Projections that read the same input.
_JOINED = (
    *("q_proj k_proj v_proj", "query key value", "wq wk wv", "q k v", "to_q to_k to_v"),
    *("add_q_proj add_k_proj add_v_proj", "gate_proj up_proj", "w1 w3", "wi_0 wi_1"),
    *("q_a_proj kv_a_proj_with_mqa kv_proj", "in_proj_qkv in_proj_z", "in_proj_b in_proj_a"),
)
_JOINED_WITH = {name: group for group in _JOINED for name in group.split()}
_CROSS_KEYS = r"(?:attn2|encoder_attn|cross_attn|EncDecAttention)\.(?:to_[kv]|[kv]_proj|[kv])$"
_DOWN = re.compile(r"down_blocks\.(\d+)")
_UNET_LEVEL = re.compile(rf"(down|mid|up)_blocks?\.(\d*)\.?attentions(?!.*{_CROSS_KEYS})")
_STAGE = re.compile(r"encoder\.(?:layers|stages)\.(\d+)\.(?:blocks|layers|(downsample))\.")  # Swin, ConvNeXt
_DIFFUSION_ROLES = {
    "sample": re.compile(
        r"time(?!.*\.caption_)|^t_embed|guidance|norm\w*\.linear|_mod\.|modulation|(?i:adaln)|add_embedding"
    ),
    "context": re.compile(rf"add_[qkv]_proj|to_add_out|context|txt_|text_|cap(?:tion|_)|{_CROSS_KEYS}"),
    "joint": re.compile("^single_transformer_blocks"),
}


def layers_of(
    inventory: Inventory, ranks: int, fused: bool, padding: int, precision_of: Callable[[str, str], Precision]
) -> Counter[Layer]:
    """How many times a forward pass meets each layer. The vocabulary is padded to a multiple of `padding`."""
    if not inventory.layers:
        raise GemmtuneError(f"{inventory.name} has no linear layer")
    tower_rows = max(layer.fixed_rows for layer in inventory.layers)
    depth = max(int(found[1]) if (found := _DOWN.match(layer.name)) else 0 for layer in inventory.layers)
    layers = []
    for layer in _with_experts_stacked(inventory.layers):
        role = _role(layer, inventory)
        placed = layer._replace(
            outputs=layer.outputs + -layer.outputs % padding * layer.is_vocabulary,
            role=role,
            fixed_rows=layer.fixed_rows if layer.in_tower else tower_rows * (role == "context"),
            halvings=_halvings(layer.name, depth),
            precision=Precision() if layer.in_fp32 else precision_of(layer.name, role),
        )
        layers.append(_on_one_rank(placed, ranks))
    return Counter(
        layer._replace(name=re.sub(r"(?<=\.)\d+(?=\.)", "*", layer.name, count=1))
        for layer in (_joined(layers) if fused else layers)
    )


def _with_experts_stacked(layers: list[Layer]) -> Iterator[Layer]:
    """Some models keep their experts in a list of modules, and not in one tensor."""
    names = [_ONE_EXPERT.sub("0", layer.name) for layer in layers]
    copies = Counter(names)
    for name, layer in dict(zip(names, layers, strict=True)).items():
        if _ONE_EXPERT.search(name):
            layer = layer._replace(name=name.replace(".experts.0", ".experts"), experts=copies[name])
        yield layer


def _role(layer: Layer, inventory: Inventory) -> str:
    """Its rows are tokens, unless it is one of these.

    vocabulary: the sampled tokens. expert: its share of the tokens. sample: one row for the whole input.
    context: an image's patches, a sound's frames or a prompt. joint: the tokens and the context.
    Engines treat a router, a hyper-connection and a latent expansion in their own ways.
    """
    name = layer.name
    if layer.experts:
        return "expert"
    if layer.is_vocabulary:
        return "vocabulary"
    if inventory.is_diffusion:
        by_name = (role for role, pattern in _DIFFUSION_ROLES.items() if pattern.search(name))
        return next(by_name, "joint" if layer.is_joint else "plain")
    if _ROUTER.search(name):
        return "router"
    if re.search("(?:^|[._])hc[._]", name):
        return "hyper-connection"
    is_classifier = (
        re.search("(?:Sequence|Image|Audio|Video)Classification", inventory.name) and "classifi" in name
    )
    is_pooled = layer.runs == (0,) and not re.search(r"\.\d+\.", name)
    if is_classifier or is_pooled or re.search("pooler|^(?:visual|text)_projection$", name):
        return "sample"
    if re.search("merger|adapter|projector", name):  # what leaves a tower becomes tokens
        return "plain"
    if layer.in_tower or re.search(_CROSS_KEYS, name):
        return "context"
    return "latent" if name.endswith("kv_b_proj") else "plain"


def _halvings(name: str, unet_depth: int) -> int:
    if level := _UNET_LEVEL.match(name):
        number = int(level[2] or 0)
        return number if level[1] == "down" else unet_depth - number
    return int(level[1]) + bool(level[2]) if (level := _STAGE.search(name)) else 0


def _on_one_rank(layer: Layer, ranks: int) -> Layer:
    if ranks == 1 or layer.role == "router":
        return layer
    if layer.is_vocabulary:
        return layer._replace(outputs=-(-layer.outputs // ranks))
    name, plan = layer.name, layer.plan.lower()
    if plan not in ("colwise", "rowwise") or layer.experts:
        plan = "colwise" if _BY_OUTPUT.search(name) else "rowwise" if _BY_INPUT.search(name) else plan
    if "rowwise" in plan:
        size = layer.inputs
        # Ranks sum their partial outputs first, and add the bias after.
        split = layer._replace(inputs=size // ranks, bias=False)
    elif "colwise" not in plan:
        return layer
    elif _KEYS.search(name) and layer.heads and ranks % layer.heads == 0:
        # With fewer key heads than ranks, each rank holds a copy of one.
        return layer._replace(outputs=layer.outputs // layer.heads)
    else:
        size = (re.search(r"\.[qkv]_proj$", name) and layer.heads) or layer.outputs
        split = layer._replace(outputs=layer.outputs // ranks, groups=max(layer.groups // ranks, 1))
    if size % ranks and not layer.in_tower:
        what = f"{size} heads" if size == layer.heads else f"width of {size}"
        raise GemmtuneError(f"{name}: its {what} cannot be split over tensor_parallel {ranks}")
    return layer if size % ranks else split


def _joined(layers: Iterable[Layer]) -> Iterator[Layer]:
    groups = defaultdict(list)
    for layer in (each._replace(name=each.name.replace("_proj.linear", "_proj")) for each in layers):
        block, _, name = layer.name.rpartition(".")
        groups[block, _JOINED_WITH.get(name, name), layer.inputs, layer.role, layer.precision].append(layer)
    for (block, *_), parts in groups.items():
        yield parts[0]._replace(
            name=f"{block}.{'+'.join(part.name.rpartition('.')[2] for part in parts)}".lstrip("."),
            outputs=sum(part.outputs for part in parts),
            bias=any(part.bias for part in parts),
            by_input=False,  # engines load every weight as a linear layer's
        )
