"""A plain transformers script: Llama 3.2 1B's shape with random weights answers a short and a long prompt.

gemmtune tune --metric '([0-9.]+) tokens/s' -- python generate.py
"""

import time

import torch
from transformers import AutoModelForCausalLM, LlamaConfig

LLAMA_3_2_1B = {
    "hidden_size": 2048,
    "intermediate_size": 8192,
    "num_hidden_layers": 16,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "vocab_size": 128_256,
    "max_position_embeddings": 131_072,
    "tie_word_embeddings": True,
}
PROMPT_TOKENS, NEW_TOKENS, ROUNDS = (128, 700), 24, 5

if __name__ == "__main__":
    with torch.device("cuda"):
        model = AutoModelForCausalLM.from_config(LlamaConfig(**LLAMA_3_2_1B), dtype=torch.bfloat16).eval()
        prompts = [torch.randint(model.config.vocab_size, (1, length)) for length in PROMPT_TOKENS]
    for _ in range(ROUNDS):
        start = time.perf_counter()
        for prompt in prompts:
            model.generate(prompt, min_new_tokens=NEW_TOKENS, max_new_tokens=NEW_TOKENS, pad_token_id=0)
        torch.cuda.synchronize()
        print(f"{len(prompts) * NEW_TOKENS / (time.perf_counter() - start):.2f} tokens/s")
