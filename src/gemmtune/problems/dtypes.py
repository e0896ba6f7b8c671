"""Element types: one spelling inside gemmtune, any common spelling outside."""

from gemmtune.errors import GemmtuneError

# `fp8` and `bf8` are the device's own encoding: FNUZ on gfx942, OCP elsewhere.
_SPELLINGS = {
    "fp64": "f64 float64 double d",
    "fp32": "f32 float32 float single s",
    "tf32": "xf32 xfloat32 tfloat32 x",
    "fp16": "f16 float16 half h",
    "bf16": "bfloat16 b",
    "fp8": "f8 float8 e4m3 fp8e4m3 float8e4m3 float8e4m3fn",
    "bf8": "b8 bfloat8 e5m2 fp8e5m2 float8e5m2",
    "fp8_fnuz": "f8fnuz f8n float8fnuz e4m3fnuz float8e4m3fnuz",
    "bf8_fnuz": "b8n bfloat8fnuz e5m2fnuz float8e5m2fnuz",
    "int8": "i8",
    "int32": "i32 int i",
}
_NAMES = {
    spelling: name for name, others in _SPELLINGS.items() for spelling in [name.replace("_", ""), *others.split()]
}

ELEMENT_BYTES = {
    **dict.fromkeys(["fp8", "bf8", "fp8_fnuz", "bf8_fnuz", "int8"], 1),
    **dict.fromkeys(["fp16", "bf16"], 2),
    **dict.fromkeys(["fp32", "tf32", "int32"], 4),
    "fp64": 8,
}


def parse_dtype(text: str) -> str:
    """Turn `bf16_r`, `BFloat16` or `torch.bfloat16` into `bf16`."""
    bare = text.strip().lower().removeprefix("torch.").removesuffix("_r").replace("_", "")
    if bare not in _NAMES:
        raise GemmtuneError(f"unknown type {text!r}; use one of {', '.join(_SPELLINGS)}")
    return _NAMES[bare]
