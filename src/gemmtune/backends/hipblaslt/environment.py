"""The environment variables that hipBLASLt reads: which to remove for timing, and which to record."""

from collections.abc import Mapping

TABLES_VARIABLE = "HIPBLASLT_TENSILE_LIBPATH"
OVERRIDE_VARIABLE = "HIPBLASLT_TUNING_OVERRIDE_FILE"
SELECTION_METHOD_VARIABLE = "TENSILE_SOLUTION_SELECTION_METHOD"

# Earlier tuning would pose as the library's own pick. The rest add work to every call.
_REMOVED_PREFIXES = (
    "HIPBLASLT_TUNING_",
    "HIPBLASLT_LOG_",
    "HIPBLASLT_BENCH_",
    "HIPBLASLT_CHECK_NUMERICS",
    "HIPBLASLT_ENABLE_MARKER",
    "TENSILE_DB",
    "AMD_LOG_",
    "AMD_SERIALIZE_",
    "HIP_LAUNCH_BLOCKING",
)
# These change the candidates, the pick or how a kernel runs, so the application must use the same.
_RECORDED_PREFIXES = (
    SELECTION_METHOD_VARIABLE,
    "TENSILE_STREAMK_",
    "TENSILE_GRIDBASED_",
    "TENSILE_PREDICTION_LIB",
    "TENSILE_METRIC",
    "TENSILE_NAIVE_SEARCH",
    "HIPBLASLT_OVERRIDE_COMPUTE_TYPE_XF32",
    "HSA_OVERRIDE_GFX_VERSION",
    "HIP_FORCE_DEV_KERNARG",
)


def worker_environment(environ: Mapping[str, str], library_folder: str | None) -> dict[str, str]:
    """Without what would distort the pick or the times. A chosen library wins over the variable."""
    removed = (*_REMOVED_PREFIXES, TABLES_VARIABLE) if library_folder else _REMOVED_PREFIXES
    return {key: value for key, value in environ.items() if not key.startswith(removed)}


def recorded_settings(environ: Mapping[str, str]) -> dict[str, str]:
    return {key: environ[key] for key in sorted(environ) if key.startswith(_RECORDED_PREFIXES)}
