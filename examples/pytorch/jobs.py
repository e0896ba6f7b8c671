"""The jobs: stock models with random weights, called as their own documentation does. None knows gemmtune."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import timm
import torch
from generate import LLAMA_3_2_1B
from transformers import AutoModelForCausalLM, LlamaConfig, StaticCache

DEVICE = "cuda"
# No length of a timed prompt was captured. Batch sizes are the application's settings, and stay.
PROMPT_TOKENS = {"captured": 128, "timed": 173}
PREFILL_TOKENS = {"captured": (128, 700, 1900, 4000), "timed": (211, 563, 1034, 1677, 2391, 2950, 3718)}
NEW_TOKENS = 24
DECODE_BATCH, DECODE_STEPS, DECODE_CACHE_TOKENS = 16, 48, 256
TRAINING_BATCH, TRAINING_TOKENS = 4, 512
IMAGES, IMAGE_BATCHES = 64, 10  # with 32 images an H100 waits for the host


class Job(NamedTuple):
    run: Callable[[], object]
    output: Callable[[], torch.Tensor]  # the same on every side, up to rounding
    is_large: bool = False  # its memory has to be given back between turns


@cache
def llama() -> torch.nn.Module:
    torch.manual_seed(0)
    with torch.device(DEVICE):
        return AutoModelForCausalLM.from_config(LlamaConfig(**LLAMA_3_2_1B), dtype=torch.bfloat16).eval()


def _generator(inputs: str) -> torch.Generator:
    return torch.Generator().manual_seed(list(PROMPT_TOKENS).index(inputs))


def _tokens(inputs: str, *shape: int) -> torch.Tensor:
    return torch.randint(LLAMA_3_2_1B["vocab_size"], shape, generator=_generator(inputs)).to(DEVICE)


def generate(inputs: str) -> Job:
    model, prompt = llama(), _tokens(inputs, 1, PROMPT_TOKENS[inputs])
    lengths = {"min_new_tokens": NEW_TOKENS, "max_new_tokens": NEW_TOKENS}

    def output() -> torch.Tensor:
        """With the next token given, since rounding can change the likeliest one."""
        past = model(prompt, logits_to_keep=1).past_key_values
        return model(prompt[:, :1], past_key_values=past).logits

    return Job(lambda: model.generate(prompt, do_sample=False, pad_token_id=0, **lengths), output)


def graphed_decode(inputs: str) -> Job:
    model, tokens = llama(), _tokens(inputs, DECODE_STEPS, DECODE_BATCH, 1)
    past, token = StaticCache(model.config, max_cache_len=DECODE_CACHE_TOKENS), tokens[0].clone()
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        for _ in range(2):
            model(token, past_key_values=past)
    with torch.cuda.graph(graph, stream=stream):
        logits = model(token, past_key_values=past).logits

    def run() -> torch.Tensor:
        past.reset()
        for step in tokens:
            token.copy_(step)
            graph.replay()
        return logits

    return Job(run, run)


def prefill(inputs: str) -> Job:
    model, prompts = llama(), [_tokens(inputs, 1, length) for length in PREFILL_TOKENS[inputs]]

    def run() -> torch.Tensor:
        return torch.cat([model(prompt, logits_to_keep=1).logits for prompt in prompts])

    return Job(run, run)


def training_step(inputs: str) -> Job:
    model, batch = llama(), _tokens(inputs, TRAINING_BATCH, TRAINING_TOKENS)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.0)  # all the work, and every side keeps its weights

    def run() -> torch.Tensor:
        with torch.enable_grad():
            model(batch, labels=batch, use_cache=False).loss.backward()
        optimizer.step()
        gradient = model.model.layers[0].mlp.up_proj.weight.grad
        optimizer.zero_grad()
        return gradient

    return Job(run, run, is_large=True)


def vit(inputs: str) -> Job:
    torch.manual_seed(0)
    with torch.device(DEVICE):
        model = timm.create_model("vit_base_patch16_224").to(torch.bfloat16).eval()
    images = torch.randn(IMAGES, 3, 224, 224, generator=_generator(inputs)).to(DEVICE, torch.bfloat16)
    return Job(lambda: [model(images) for _ in range(IMAGE_BATCHES)], lambda: model(images))
