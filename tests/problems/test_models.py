"""Models, as their own libraries build them. One process builds them all."""

import json
import sys
from collections import Counter
from pathlib import Path

import pytest

from gemmtune.cli.main import main
from gemmtune.io.errors import GemmtuneError
from gemmtune.problems import load_workload
from gemmtune.problems.entries import entry_files
from gemmtune.problems.models.quantization import quantization_of
from gemmtune.problems.models.tokens import parse_tokens

# The products that transformers 5.27 ran for tiny models with weights, with tokens sent to experts in turn.
SEEN = {
    record["config"]["model_type"]: record
    for record in json.loads(Path(__file__).with_name("transformers_shapes.json").read_text())
}
LLAMA_70B = {
    "model_type": "llama",
    "hidden_size": 8192,
    "intermediate_size": 28672,
    "num_hidden_layers": 80,
    "num_attention_heads": 64,
    "num_key_value_heads": 8,
    "vocab_size": 128256,
    "torch_dtype": "float16",
}
TINY = SEEN["qwen3"]["config"]


@pytest.fixture
def model(tmp_path, extra):
    def model(config, tokens=4, **options):
        (tmp_path / "config.json").write_text(config if isinstance(config, str) else json.dumps(config))
        return load_workload([{"model": tmp_path, "tokens": tokens, **options}])

    return model


def weights(workload):
    return {(problem.m, problem.k): count for problem, count in workload.calls.items()}


def named(workload, ending):
    return [problem for problem, layers in workload.layers.items() if layers.endswith(ending)]


def test_shapes_are_those_that_transformers_runs(model):
    for name, record in SEEN.items():
        for passes in "forward", "training":
            workload = model(record["config"], record["tokens"], experts=True, backward=passes == "training")
            found = Counter()
            for p, calls in workload.calls.items():
                transposes = "" if 1 in (p.m, p.n, p.k) else f" {p.trans_a}{p.trans_b}"
                found[f"{p.m}x{p.n}x{p.k}{transposes} {p.a_type}{' bias' * p.bias}"] += calls
            assert found == record[passes], name


# A layer, and its m, n and k at 888 tokens, fused, on four ranks, worked out from the config.
REAL = {
    "deepseek-v3.2": ("q_a_proj+kv_a_proj_with_mqa", 1536 + 512 + 64, 888, 7168),
    "deepseek-v4-flash": ("q_a_proj+kv_proj", 1024 + 512, 888, 4096),
    "flux.1-dev-transformer": ("proj_mlp", 4 * 24 * 128 // 4, 888 + 512, 24 * 128),
    "gemma-3-27b": ("mlp.fc1", 4304 // 4, (896 // 14) ** 2, 1152),
    "glm-5": ("kv_b_proj", 64 // 4 * (192 + 256), 888, 512),
    "gpt-oss-120b": ("q_proj+k_proj+v_proj", (64 + 2 * 8) // 4 * 64, 888, 2880),
    "kimi-k2-instruct": ("mlp.gate", 384, 888, 7168),
    "llama-4-scout": ("shared_expert.gate_proj+up_proj", 2 * 8192 // 4, 888, 5120),
    "qwen3-32b-fp8": ("lm_head", 151936 // 4, 1, 5120),
    "qwen3-next-80b-a3b": ("linear_attn.out_proj", 2048, 888, 32 * 128 // 4),
    "qwen3.5-397b-a17b": ("self_attn.q_proj+k_proj+v_proj", (2 * 32 // 4 + 2) * 256, 888, 4096),
    "vit-huge-patch14-224": ("mlp.fc2", 1280, 888, 5120 // 4),
    "wan2.2-t2v-a14b-transformer": ("ffn.net.0.proj", 13824 // 4, 888, 5120),
    "whisper-large-v3-turbo": ("encoder_attn.k_proj+v_proj", 2 * 1280 // 4, 1500, 1280),
}


def test_real_configs(corpus, extra):
    for name, (layer, *sizes) in REAL.items():
        entry = {"tokens": 888, "tensor_parallel": 4, "fused": True, "dtype": "bf16"}
        workload = load_workload([entry | {"model": corpus / f"models/{name}.json"}])
        assert sizes in [[p.m, p.n, p.k] for p, layers in workload.layers.items() if layer in layers], name


def test_fused_projections_on_eight_ranks(model):
    workload = model(LLAMA_70B, tensor_parallel=8, fused=True)
    expected = {(1280, 8192): 80, (8192, 1024): 80, (7168, 8192): 80, (8192, 3584): 80, (16032, 8192): 1}
    assert weights(workload) == expected
    assert {(p.n, p.trans_a, p.trans_b, p.a_type) for p in workload.calls} == {(4, "T", "N", "fp16")}
    assert weights(model(LLAMA_70B, tensor_parallel=16))[128, 8192] == 160  # each rank copies a key head


def test_latent_attention_splits_only_its_heads_and_expands_keys_only_in_prefill(model):
    config = SEEN["deepseek_v3"]["config"]
    found = weights(model(config, tensor_parallel=2))
    assert {(40, 96), (3 * 18, 40), (28, 96), (3 * 26, 24), (96, 3 * 12), (8, 96)} <= found.keys()
    assert [problem.n for problem in named(model(config, [4, 600], fused=True), "kv_b_proj")] == [600]


def test_routed_experts_are_listed_only_when_asked_for(model):
    config = SEEN["mixtral"]["config"]
    served = model(config, 1)
    assert (352, 96) not in weights(served) and served.skipped.total() == 2 * 3 * 3
    assert weights(model(config, 1, experts=True, tensor_parallel=2))[176, 96] == 3 * 3
    transposed = model(config | {"model_type": "gpt_oss", "head_dim": 16}, 1, experts=True)
    assert weights(transposed)[352, 96] == weights(transposed)[96, 176] == 3 * 3


def test_the_vocabulary_projection_has_the_sampled_rows(model):
    def rows(**options):
        return [problem.n for problem in named(model(TINY, [8, 64, 888], **options), "lm_head")]

    assert (rows(), rows(sequences=32), rows(backward=True)) == ([8, 64, 1], [8, 1], [8, 64, 888])


def test_a_tower_sees_its_patches_once(model):
    vision = {"hidden_size": 32, "intermediate_size": 40, "num_hidden_layers": 2, "num_attention_heads": 2}
    vision |= {"model_type": "clip_vision_model", "image_size": 28, "patch_size": 7}
    config = {"model_type": "llava", "text_config": TINY, "vision_config": vision}
    workload = model(config, [1, 8], dtype="fp8")
    (problem,) = named(workload, "fc1")
    assert (problem.size, problem.a_type, workload.calls[problem]) == ((40, 17, 1, 32), "bf16", 2)
    assert named(model(config, context=99), "fc1")[0].n == 99
    clip = {"model_type": "clip", "text_config": {"num_hidden_layers": 1}, "vision_config": vision}
    assert [problem.n for problem in named(model(clip, 9), "fc1")] == [9, 17]


def test_an_fp8_checkpoint_and_its_training_layouts(model):
    config = TINY | {"quantization_config": {"quant_method": "fp8", "ignored_layers": ["self_attn"]}}
    workload = model(config, 16, backward=True, fast_accum=True)
    found = [
        (p.size, p.trans_a + p.trans_b, p.a_type, p.b_type, p.d_type, p.scale_ab, p.fast_accum)
        for ending in ("", " (input gradient)", " (weight gradient)")
        for p in named(workload, f"down_proj{ending}")
    ]
    assert found == [
        ((96, 16, 1, 176), "TN", "fp8", "fp8", "bf16", "scalar", True),
        ((176, 16, 1, 96), "TN", "fp8", "bf8", "bf16", "scalar", False),
        ((176, 96, 1, 16), "TN", "fp8", "bf8", "bf16", "scalar", False),
    ]
    assert {p.a_type for p in named(workload, "o_proj") + named(workload, "lm_head")} == {"bf16"}


def test_layers_that_the_library_never_sees_are_skipped(model):
    config = TINY | {"quantization_config": {"quant_method": "fp8", "weight_block_size": [128, 128]}}
    assert weights(model(config)) == {(250, 96): 1}
    assert "skipped 21 calls (95.5% of all): block-scaled fp8" in model(config).describe_skipped()[0]
    assert not model(config, dtype="fp8").skipped


@pytest.mark.parametrize(
    ("quantization", "options", "dtype", "scales"),
    [
        ({"weight_block_size": [128, 128]}, {}, "fp8", ["128x128/1x128", "128x128/1x128", "1x128"]),
        ({}, {"dtype": "fp8", "scale_ab": "mx", "fast_accum": True}, "fp8", ["1x32"] * 3),
        ({}, {"dtype": "fp4"}, "fp4", ["1x16"] * 3),
    ],
)
def test_training_with_block_scales(model, quantization, options, dtype, scales):
    workload = model(TINY | {"quantization_config": quantization}, 16, backward=True, **options)
    endings = "", " (input gradient)", " (weight gradient)"
    found = [problem for ending in endings for problem in named(workload, f"down_proj{ending}")]
    assert [(p.a_type, p.b_type, p.scale_ab, p.fast_accum) for p in found] == [
        (dtype, dtype, each, False) for each in scales
    ]


def test_modelopts_file_beside_the_config_gives_the_quantization(model, tmp_path):
    layers = {"backbone.layers.0.mlp.down_proj": {"quant_algo": "FP8"}}
    layers["model.layers.1.mlp.down_proj"] = {"quant_algo": "NVFP4"}
    given = {"quantization": {"quant_algo": "MIXED_PRECISION", "quantized_layers": layers}}
    (beside := tmp_path / "hf_quant_config.json").write_text(json.dumps(given))
    workload = model(TINY)
    assert {p.a_type: workload.calls[p] for p in named(workload, "down_proj")} == {"fp8": 1, "bf16": 1}
    assert workload.skipped.total() == 1 and beside in entry_files([{"model": tmp_path}])


def test_a_language_models_quantization_leaves_the_towers_alone():
    precision_of = quantization_of({"text_config": {"quantization_config": {"quant_method": "fp8"}}}, {})
    names = "language_model.layers.0.mlp.up_proj", "vision_tower.blocks.0.mlp.fc1", "mm_projector.linear_1"
    assert [precision_of(name).dtype for name in names] == ["fp8", "", ""]


def test_engines_run_an_fp32_checkpoint_in_16_bits(model):
    def types(tokens, **options):
        return {problem.a_type for problem in model(TINY | {"dtype": "float32"}, tokens, **options).calls}

    assert [types(1), types("vllm"), types("sglang")] == [{"fp32"}, {"bf16"}, {"fp16"}]
    assert types("vllm", dtype="fp32") == {"fp32"}


def test_each_level_of_an_image_model_has_a_quarter_of_the_rows(model):
    unet = {"_class_name": "UNet2DConditionModel", "block_out_channels": [32, 64, 96], "layers_per_block": 1}
    unet |= {"down_block_types": ["CrossAttnDownBlock2D"] * 3, "up_block_types": ["CrossAttnUpBlock2D"] * 3}
    rows = {(p.k, p.n) for p in model(unet | {"cross_attention_dim": 40}, 1024).calls if p.m <= 96}
    assert {(32, 1024), (64, 256), (96, 64), (40, 77)} == {each for each in rows if each[0] <= 96}
    swin = {"model_type": "swin", "architectures": ["SwinForImageClassification"], "embed_dim": 24}
    workload = model(swin | {"depths": [1, 1], "num_heads": [3, 6]}, 3136)
    assert [p.n for name in ("fc1", "reduction", "classifier") for p in named(workload, name)] == [
        3136,
        784,
        784,
        1,
    ]


def test_rows_and_counts_follow_the_forward_pass(model):
    small = {"hidden_size": 32, "intermediate_size": 40, "num_attention_heads": 2, "num_hidden_layers": 5}
    albert = model(small | {"model_type": "albert"}, 9)  # one block runs five times
    assert [(p.size, albert.calls[p]) for p in named(albert, ".ffn")] == [((40, 9, 1, 32), 5)]
    heads = model(small | {"architectures": ["BertForPreTraining"], "model_type": "bert"}, 9)
    assert [p.n for name in ("seq_relationship", "transform.dense") for p in named(heads, name)] == [1, 9]
    assert [p.n for p in named(heads, "pooler.dense")] == [1]


def test_a_bare_matrix_is_listed_and_stays_unquantized(model):
    config = {"model_type": "deepseek_v4", "num_hidden_layers": 1, "hidden_size": 64, "hc_mult": 4}
    workload = model(config | {"quantization_config": {"quant_method": "fp8"}}, 9)
    assert [(p.size, p.a_type, workload.calls[p]) for p in named(workload, "_hc.fn")] == [
        (((2 + 4) * 4, 9, 1, 4 * 64), "fp32", 2)
    ]
    assert not named(model(config, fused=True), "_hc.fn")


@pytest.mark.parametrize(
    ("config", "layer", "rows"),
    [
        ({"_class_name": "CogVideoXTransformer3DModel"}, "ff.net.2", 1000 + 226),
        ({"_class_name": "CogView4Transformer2DModel"}, "to_out.0", 1000 + 512),
        ({"_class_name": "Lumina2Transformer2DModel"}, "layers.*.feed_forward.linear_2", 1000 + 512),
        ({"_class_name": "MochiTransformer3DModel"}, "to_out.0", 1000),
    ],
)
def test_a_block_that_joins_the_prompt_has_its_rows_too(model, config, layer, rows):
    assert {p.n for p in named(model(config | {"num_layers": 1}, 1000), layer)} == {rows}


def test_an_encoder_for_a_decoder_has_its_patches_and_the_whole_models_type(model):
    vit = {"model_type": "vit", "image_size": 32, "patch_size": 8, "num_hidden_layers": 1}
    parts = {"encoder": vit, "decoder": {"model_type": "trocr", "decoder_layers": 1}}
    workload = model({"model_type": "vision-encoder-decoder", **parts}, 9)
    assert {p.n for p in workload.calls if (p.m, p.k) == (3072, 768)} == {4 * 4 + 1}
    config = {"model_type": "llava", "dtype": "float16", "text_config": TINY | {"dtype": "float32"}}
    assert {problem.a_type for problem in model(config).calls} == {"fp16"}


def compressed(weights, inputs, **more):
    group = {"targets": ["Linear"], "weights": weights, "input_activations": inputs}
    return {"quant_method": "compressed-tensors", "config_groups": {"group_0": group}} | more


FP8 = {"num_bits": 8, "type": "float", "strategy": "tensor"}
QUARK = {"dtype": "fp8_e4m3", "qscheme": "per_tensor"}


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (compressed(FP8, FP8), "fp8 scalar"),
        (compressed(FP8 | {"strategy": "channel"}, FP8 | {"strategy": "token"}), "fp8 vector"),
        (compressed(FP8 | {"type": "int"}, FP8 | {"type": "int"}), "int8 none"),
        (compressed(FP8 | {"strategy": "block"}, FP8), "block-scaled"),
        (compressed(FP8, None), "weight-only"),
        (compressed(FP8, FP8, ignore=["re:.*mlp.up_proj$"]), "plain"),
        ({"quant_method": "modelopt", "quant_algo": "FP8", "ignore": ["model.layers.1.*"]}, "fp8 scalar"),
        ({"quant_method": "modelopt", "quant_algo": "NVFP4"}, "4-bit"),
        ({"quant_algo": None, "kv_cache_quant_algo": "FP8"}, "plain"),
        (
            {"quant_method": "quark", "global_quant_config": {"weight": QUARK, "input_tensors": QUARK}},
            "fp8 s",
        ),
        ({"quant_method": "mxfp4", "modules_to_not_convert": ["model.layers.*.mlp"]}, "plain"),
        ({"quant_method": "awq", "modules_to_not_convert": ["language_model.model.layers.12"]}, "plain"),
        ({"quant_method": "awq", "modules_to_not_convert": ["layers.1", "up"]}, "4-bit"),
    ],
)
def test_quantization_schemes(given, expected):
    found = quantization_of({"quantization_config": given}, {})("model.language_model.layers.12.mlp.up_proj")
    assert expected in (found.not_served or f"{found.dtype or 'plain'} {found.scale_ab}")


def test_a_pattern_that_could_hang_is_refused():
    with pytest.raises(GemmtuneError, match="could take too long"):
        quantization_of({"quantization_config": {"ignore": ["re:(.*)*x"]}}, {})


def test_engines_token_counts_mix_with_counts_and_ranges():
    vllm, sglang = set(parse_tokens("vLLM")), set(parse_tokens(["sglang"]))
    assert {1, 2, 4, 8, 248, 256, 272, 512, 2048, 8192, 16384} <= vllm and vllm.isdisjoint({12, 264})
    assert {12, 28, 248, 272, 576, 1280, 4608, 16384} <= sglang and sglang.isdisjoint({36, 264, 528})
    assert parse_tokens([3, {"start": 2, "stop": 8, "factor": 2}, "vllm"])[:6] == [3, 2, 4, 8, 1, 16]


def test_the_command_names_layers_and_reads_its_output_back(tmp_path, extra, capsys, read):
    (path := tmp_path / "config.json").write_text(json.dumps(TINY))
    main(["problems", str(path), "--tokens", "3,5:7:2,vllm", "--tensor-parallel", "2", "--only-n", "3:7"])
    workload = read(capsys.readouterr().out)
    assert [p.size for p in named(workload, "gate_proj+up_proj")] == [(176, n, 1, 96) for n in (3, 5, 7, 4)]
    assert named(workload, "lm_head")[0].m == 256 // 2


def test_code_that_a_config_names_is_never_run(model, tmp_path, caplog):
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    own = {"auto_map": {"AutoConfig": "own.Config", "AutoModel": "own.Model"}, "_name_or_path": str(tmp_path)}
    unknown = own | {"model_type": "own", "architectures": ["OwnForCausalLM", "pipeline"]}
    with pytest.raises(GemmtuneError, match="does not know the model 'own'"):
        model(unknown)
    kernel = {"attn_implementation": "someone/kernel", "_attn_implementation": "someone/kernel"}
    assert (
        model(TINY | own | kernel).calls == model(unknown | {"llm_config": TINY}).calls == model(TINY).calls
    )
    assert "all but its llm_config" in caplog.text and not (tmp_path / "ran").exists()


def test_an_infinite_setting_as_transformers_saves_it(model):
    config = {
        "model_type": "mamba2",
        "num_hidden_layers": 1,
        "time_step_limit": [0.0, {"__float__": "Infinity"}],
    }
    assert named(model(config), "mixer.out_proj")


def test_a_bad_model_names_the_cause(model):
    for config, options, message in [
        (TINY, {"tensor_parallel": 4}, "q_proj: its 6 heads cannot be split over tensor_parallel 4"),
        (TINY, {"tokens": [8, 0]}, "tokens: must be at least 1"),
        (TINY, {"tokens": {"start": 1, "stop": 10**9}}, "the limit of 1,000,000"),
        (TINY, {"tokens": [1, {"start": 1, "stop": 10**9}]}, "the limit of 1,000,000"),
        (TINY, {"tensor_paralel": 2}, "did you mean tensor_parallel"),
        (TINY, {"scale_ab": "vector"}, "scale_ab needs a dtype"),
        (TINY | {"hidden_act": "newest"}, {}, "unknown name 'newest'"),
        (TINY | {"vocab_size": "many"}, {}, "cannot build the model: .*vocab_size"),
        (TINY | {"num_hidden_layers": 10**12}, {}, "passes the limit"),
        ({"_class_name": "FluxPipeline"}, {}, "give a pipeline's part"),
        ({"name": "something else"}, {}, "does not know the model"),
        ('{"hidden_size": ', {}, "not valid JSON"),
        ("[" * 100_000, {}, "not valid JSON"),
    ]:
        with pytest.raises(GemmtuneError, match=f"config.json: .*{message}"):
            model(config, **options)


def test_without_the_extra_the_message_names_it(tmp_path, monkeypatch):
    (python := tmp_path / "python").write_text(f'#!/bin/sh\nexec "{sys.executable}" -S "$@"\n')
    python.chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(python))
    (tmp_path / "config.json").write_text(json.dumps(TINY))
    with pytest.raises(GemmtuneError, match=r"pip install '.\[models\]'"):
        load_workload([{"model": tmp_path, "tokens": 1}])


def test_a_model_given_as_a_plain_file_asks_for_tokens(read):
    with pytest.raises(GemmtuneError, match="needs token counts"):
        read(json.dumps(LLAMA_70B))
