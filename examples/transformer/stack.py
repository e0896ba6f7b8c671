"""A Llama-style stack of decoder layers with random weights. It knows nothing of gemmtune."""

from collections.abc import Callable

import torch
from cases import Case, Model
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

CONTEXT_TOKENS = 1024  # already in each sequence's cache when decoding
ROPE_BASE = 500_000


class Layer(nn.Module):
    def __init__(self, model: Model) -> None:
        super().__init__()
        self.model = model
        self.attention_norm = nn.RMSNorm(model.hidden, eps=1e-5)
        self.mlp_norm = nn.RMSNorm(model.hidden, eps=1e-5)
        for name, (outputs, inputs) in model.weight_shapes.items():
            self.add_module(name, nn.Linear(inputs, outputs, bias=model.qkv_bias and name == "qkv"))

    def forward(self, hidden: Tensor, rotation: Tensor, cache: Tensor | None) -> Tensor:
        heads, kv_heads, tokens = self.model.heads, self.model.kv_heads, len(hidden)
        qkv = self.qkv(self.attention_norm(hidden)).view(tokens, -1, self.model.head_size)
        query, key = rotate(qkv[:, :-kv_heads], rotation).split([heads, kv_heads], dim=1)
        value = qkv[:, -kv_heads:]
        attended = prefill(query, key, value) if cache is None else decode(query, key, value, cache)
        hidden = hidden + self.out(attended.reshape(tokens, -1))
        gate, up = self.gate_up(self.mlp_norm(hidden)).chunk(2, dim=1)
        return hidden + self.down(functional.silu(gate) * up)


def rotate(heads: Tensor, rotation: Tensor) -> Tensor:
    pairs = torch.view_as_complex(heads.float().contiguous().unflatten(2, (-1, 2)))
    return torch.view_as_real(pairs * rotation).flatten(2).to(heads.dtype)


def prefill(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    by_head = (part.transpose(0, 1)[None] for part in (query, key, value))
    return functional.scaled_dot_product_attention(*by_head, is_causal=True, enable_gqa=True)[0].transpose(
        0, 1
    )


def decode(query: Tensor, key: Tensor, value: Tensor, cache: Tensor) -> Tensor:
    keys, values = cache
    keys[:, :, -1] = key
    values[:, :, -1] = value
    # The query heads that share a key head attend as one short sequence.
    return functional.scaled_dot_product_attention(query.unflatten(1, (key.shape[1], -1)), keys, values)


def build_layers(model: Model) -> list[Layer]:
    torch.manual_seed(0)
    with torch.device("cuda"):
        return [Layer(model).bfloat16() for _ in range(model.layers)]


def build_step(layers: list[Layer], case: Case) -> Callable[[], Tensor]:
    """A step over fixed inputs, which are the same in every process."""
    model = layers[0].model
    torch.manual_seed(case.tokens)
    with torch.device("cuda"):
        # Small, so that the output is mostly made of the layers' products.
        inputs = torch.randn(case.tokens, model.hidden, dtype=torch.bfloat16) / 4
        if case.phase == "decode":
            positions = torch.full((case.tokens,), CONTEXT_TOKENS)
            shape = (2, case.tokens, model.kv_heads, CONTEXT_TOKENS, model.head_size)
            caches = [torch.randn(shape, dtype=torch.bfloat16) for _ in layers]
        else:
            positions = torch.arange(case.tokens)
            caches = [None] * len(layers)
        frequencies = ROPE_BASE ** (-torch.arange(0, model.head_size, 2) / model.head_size)
    angles = (positions[:, None] * frequencies)[:, None]
    rotation = torch.complex(angles.cos(), angles.sin())

    def step() -> Tensor:
        hidden = inputs
        with sdpa_kernel(SDPBackend.FLASH_ATTENTION):
            for layer, cache in zip(layers, caches, strict=True):
                hidden = layer(hidden, rotation, cache)
        return hidden

    return step
