"""What the example runs: models, by their published dimensions, at decode and prefill token counts."""

from typing import NamedTuple

GEMM_NAMES = ("qkv", "out", "gate_up", "down")  # in the order in which a layer runs them


class Model(NamedTuple):
    """One GPU's share of a model."""

    hidden: int
    heads: int
    kv_heads: int
    head_size: int
    intermediate: int
    layers: int
    qkv_bias: bool = False

    @property
    def weight_shapes(self) -> dict[str, tuple[int, int]]:
        """Output and input features, which are cuBLASLt's m and k."""
        return {
            "qkv": ((self.heads + 2 * self.kv_heads) * self.head_size, self.hidden),
            "out": (self.hidden, self.heads * self.head_size),
            "gate_up": (2 * self.intermediate, self.hidden),
            "down": (self.hidden, self.intermediate),
        }


# The large models are cut to 16 layers: gigabytes of weights, so none is still in L2 on its next use.
MODELS = {
    "llama-3.1-70b-tp8": Model(8192, 64 // 8, 8 // 8, 128, 28672 // 8, layers=16),
    "llama-3.1-8b": Model(4096, 32, 8, 128, 14336, layers=16),
    "qwen3-32b-tp4": Model(5120, 64 // 4, 8 // 4, 128, 25600 // 4, layers=16),
    "qwen2.5-0.5b": Model(896, 14, 2, 64, 4864, layers=24, qkv_bias=True),
}


class Case(NamedTuple):
    """One step: `decode` adds a token to each of `tokens` sequences, and `prefill` reads one prompt."""

    model: str
    phase: str
    tokens: int

    @property
    def label(self) -> str:
        return f"{self.model} {self.phase} {self.tokens}"
