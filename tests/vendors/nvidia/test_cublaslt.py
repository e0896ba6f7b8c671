from types import SimpleNamespace

import pytest

pytest.importorskip("nvmath", reason="needs the cuda extra")

from nvmath.bindings import cublas
from vendors.nvidia.fake_cublaslt import (
    PAIRED_CLUSTERS,
    PAIRED_TILE,
    PICK,
    SPLIT_WORKSPACE_BYTES,
    FakeCublasLt,
)

from gemmtune.measure.protocol import Extras, RefusedError, UnsupportedProblemError
from gemmtune.problems import Problem
from gemmtune.vendors.nvidia.cublaslt.algos import Algos
from gemmtune.vendors.nvidia.cublaslt.classic import ClassicGemm
from gemmtune.vendors.nvidia.cublaslt.descriptors import CudaDescriptors
from gemmtune.vendors.nvidia.cublaslt.gemm import Context, CublasLtGemm
from gemmtune.vendors.nvidia.cublaslt.names import parse_name
from gemmtune.vendors.nvidia.cublaslt.runtime import Queued
from gemmtune.vendors.nvidia.cublaslt.space import GpuTraits
from gemmtune.vendors.nvidia.environment import worker_environment

EXTRAS = Extras._make(range(1000, 1000 * (len(Extras._fields) + 1), 1000))


@pytest.fixture
def library(monkeypatch):
    return FakeCublasLt(monkeypatch)


def pose(capability_major=9, **fields):
    problem = Problem.create(**{"m": 512, "n": 8, "k": 7168, "workspace": 32 * 2**20} | fields)
    descriptors = CudaDescriptors(problem, EXTRAS)
    context = Context(1, 7, EXTRAS.workspace, GpuTraits(132, capability_major))
    return CublasLtGemm(problem, descriptors, Algos(1, descriptors.types), context)


def configs(solutions):
    return [parse_name(solution.name) for solution in solutions]


def test_the_pick_has_pytorchs_name_and_its_sizes(library):
    pick = pose().pick()
    assert pick.name == "id_66_tile_10_stages_35_splitk_5_red_2_swizzle_0_custom_1_inner_0_cluster_4"
    assert pick[2:] == (64, 8, 64, 5, 4, 1, 5 * SPLIT_WORKSPACE_BYTES)


def test_every_kernel_is_listed_beside_the_heuristics_answers_or_is_a_sibling_of_one(library):
    gemm = pose()
    listed = configs(gemm.kernels())
    assert listed[0] == PICK
    assert len(set(listed)) == len(listed)
    assert sum(config.id == 66 and config.splitk == 1 for config in listed) == 212
    siblings = configs(gemm.siblings([config.name for config in listed]))
    assert {each.splitk for each in siblings} == {each.splitk for each in listed if each.id == 66}
    unsplit = [config for config in {*listed, *siblings} if config.splitk == 1]
    assert [sum(config.id == family for config in unsplit) for family in (21, 41, 66, 67)] == [
        4,
        1,
        212 * 2,
        0,
    ]
    assert {config.cluster for config in unsplit if config.id == 21} == {0}
    assert library.checks[67] <= 1000


def test_a_kernel_that_leaves_the_device_idle_is_also_listed_split(library):
    # Tile 10 is 64 by 8, so 24 tiles cover the output, and a split of 5 fills 120 of 132 multiprocessors.
    listed = configs(pose(m=1536).kernels())
    assert {config.splitk for config in listed if config.tile == 10 and config.cluster == 2} == {1, 5}


def test_variants_cross_clusters_with_the_splits_that_fit_the_workspace(library):
    variants = configs(pose(workspace=4 * SPLIT_WORKSPACE_BYTES).variants(PICK.name))
    assert sorted((config.cluster, config.splitk, config.red) for config in variants) == [
        (cluster, split, 2 * (split > 1)) for cluster in range(2, 10) for split in (1, 2, 3, 4)
    ]


def test_blackwells_two_block_kernels_and_rarer_clusters_are_found_and_cost_hopper_nothing(library):
    hopper = pose()
    assert PAIRED_TILE not in {config.tile for config in configs(hopper.kernels())}
    hopper.variants(PICK.name)
    assert library.clusters[66] == set(range(2, 11))
    blackwell = pose(capability_major=10)
    paired = next(each for each in configs(blackwell.kernels()) if each.tile == PAIRED_TILE)
    assert {config.cluster for config in configs(blackwell.variants(paired.name))} == set(PAIRED_CLUSTERS)


@pytest.fixture
def classic(library, monkeypatch):
    """Poses a problem to a classic cuBLAS that queues the given kernel."""

    def queued_by(launch):
        launch()
        return (Queued(str(library.launches.pop()[0])),)

    def pose_classic(kernel, **fields):
        monkeypatch.setattr(
            cublas, "gemm_ex", lambda *arguments: library.launches.append((kernel, arguments))
        )
        monkeypatch.setattr(cublas, "set_workspace", lambda handle, *workspace: workspaces.append(workspace))
        monkeypatch.setattr(cublas, "set_math_mode", lambda handle, mode: math_modes.append(mode))
        problem = Problem.create(
            **{"m": 512, "n": 8, "k": 7168, "workspace": 32 << 20} | fields, api="classic"
        )
        descriptors = CudaDescriptors(problem, EXTRAS)
        handle = SimpleNamespace(handle=2, pool=(5000, 4 << 20), runtime=SimpleNamespace(queued_by=queued_by))
        context = Context(1, 7, EXTRAS.workspace, GpuTraits(132, 9))
        return ClassicGemm(problem, descriptors, Algos(1, descriptors.types), context, handle)

    workspaces = pose_classic.workspaces = []
    math_modes = pose_classic.math_modes = []
    return pose_classic


def test_a_classic_pick_is_the_solution_that_queues_the_same_kernels(classic):
    gemm = classic(PICK)
    assert gemm.pick() == pose().pick()
    assert not gemm.is_default(PICK._replace(cluster=3).name)


def test_any_other_classic_pick_is_named_by_its_kernels_and_launched_by_classic_cublas(classic, library):
    other = classic("another kernel").pick().name
    gemm = classic("gemv", workspace=0)
    pick = gemm.pick().name
    assert pick.startswith("classic_") and pick != other
    assert (gemm.ranking()[0].name, gemm.is_default(pick), gemm.resolve(other)) == (pick, True, None)
    gemm.launcher(pick)(10, 20, 40, 40)
    ((kernel, arguments),) = library.launches
    assert (kernel, arguments[3:6], arguments[7:13]) == ("gemv", (512, 8, 7168), (10, 14, 512, 20, 14, 7168))
    assert classic.workspaces[-1] == (5000, 4 << 20)  # as cuBLAS's own pool would be


def test_only_the_reductions_that_the_caller_allows_are_tried_or_compared_with(classic):
    assert {config.splitk for config in configs(pose(reduction_mask=5).kernels())} == {1}
    for mask in (2, 7):
        assert classic(PICK, reduction_mask=mask).pick().name == PICK.name
    assert classic.math_modes == [16, 0]


def test_without_workspace_nothing_splits(library):
    gemm = pose(workspace=0)
    assert {config.splitk for config in configs(gemm.kernels())} == {1}
    assert gemm.resolve(PICK.name) is None
    with pytest.raises(RefusedError):
        gemm.launcher(PICK.name)


def test_a_launcher_is_rebuilt_from_a_name_and_keeps_its_own_settings(library):
    gemm = pose(alpha=0.5, beta=2)
    launch = gemm.launcher(PICK.name)
    gemm.kernels()
    launch(10, 20, 30, 40)
    assert library.launches == [(PICK, (10, 20, 30, 40), [0.5, 2], (EXTRAS.workspace, 32 * 2**20, 7))]


def test_a_problem_is_described_in_full_and_released(library):
    types = {"dtype": "fp8", "c_type": "bf16", "d_type": "bf16", "scale_ab": "vector", "fast_accum": True}
    gemm = pose(trans_a="T", lda=7200, batch=3, stride_b=57352, bias=True, activation="gelu", **types)
    operation, a, b, _, d, preference = library.objects.values()
    assert operation == {
        "created": (68, 0),
        "TRANSA": 1,
        "TRANSB": 0,
        "EPILOGUE": 36,
        "BIAS_POINTER": 2000,
        "BIAS_DATA_TYPE": 14,
        "A_SCALE_POINTER": 3000,
        "B_SCALE_POINTER": 4000,
        "FAST_ACCUM": 1,
        "SM_COUNT_TARGET": 0,
        "POINTER_MODE": 0,
        "A_SCALE_MODE": 3,
        "B_SCALE_MODE": 3,
    }
    assert a == {"created": (28, 7168, 512, 7200), "BATCH_COUNT": 3, "STRIDED_BATCH_OFFSET": 7200 * 512}
    assert (b["STRIDED_BATCH_OFFSET"], d["created"]) == (57352, (14, 512, 8, 512))
    assert (preference["MIN_ALIGNMENT_A_BYTES"], preference["MIN_ALIGNMENT_B_BYTES"]) == (256, 8)
    gemm.close()
    assert not library.objects


def test_each_further_buffer_goes_to_its_own_attribute(library):
    training = {"activation": "gelu", "gradient": True, "bias_gradient": "d", "device_scalars": True}
    gemm = pose(dtype="fp8", c_type="bf16", d_type="fp8", scale_cd=True, amax_d=True, **training)
    pointers = {name: value for name, value in library.objects[1].items() if name.endswith("_POINTER")}
    assert pointers == {
        "BIAS_POINTER": EXTRAS.bias,
        "EPILOGUE_AUX_POINTER": EXTRAS.aux,
        "D_SCALE_POINTER": EXTRAS.scale_d,
        "AMAX_D_POINTER": EXTRAS.amax_d,
    }
    assert (gemm._descriptors.alpha_address, gemm._descriptors.beta_address) == (EXTRAS.alpha, EXTRAS.beta)


@pytest.mark.parametrize(
    ("fields", "types"),
    [
        ({"dtype": "tf32"}, (77, 0, 0, 0, 0, 0)),
        ({"dtype": "fp16"}, (68, 0, 2, 2, 2, 2)),
        ({"dtype": "int8", "c_type": "int32", "d_type": "int32"}, (72, 10, 3, 3, 10, 10)),
    ],
)
def test_compute_types(library, fields, types):
    assert CudaDescriptors(Problem.create(m=8, n=8, k=8, **fields), EXTRAS).types == types


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"dtype": "fp8_fnuz"}, "no fp8_fnuz"),
        ({"activation": "silu"}, "no silu epilogue"),
        ({"aux": True}, "no aux epilogue"),
        ({"aux": True, "activation": "relu"}, "bit mask"),
        ({"activation": "gelu", "bias_gradient": "b"}, "no gelu_bgradb epilogue"),
        ({"api": "classic", "bias": True}, "classic"),
        ({"api": "classic", "sm_count": 100}, "classic"),
        ({"scale_cd": True}, "only where they are fp8"),
        ({"reduction_mask": 0}, "do not depend on n"),
    ],
)
def test_what_cublaslt_lacks_is_named(library, fields, reason):
    with pytest.raises(UnsupportedProblemError, match=reason):
        pose(**fields)
    assert not library.objects


def test_the_worker_runs_without_logging_or_our_own_preload():
    environ = {"CUBLASLT_LOG_LEVEL": "2", "LD_PRELOAD": "/a/libgemmtune_preload.so:/b/other.so", "HOME": "/h"}
    assert worker_environment(environ, None) == {"HOME": "/h", "LD_PRELOAD": "/b/other.so"}
