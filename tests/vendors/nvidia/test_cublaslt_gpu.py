import ctypes
import random
from contextlib import closing
from pathlib import Path
from statistics import median

import pytest
from vendors.nvidia.preloading import GPU_KINDS, NEWER_GPU_KINDS

from gemmtune.measure.harness import Harness
from gemmtune.measure.regimes import FreshInput, SustainedLoad
from gemmtune.problems import Problem, load_workload
from gemmtune.results.config import Config
from gemmtune.vendors.nvidia.apis import fits_classic
from gemmtune.vendors.registry import vendor_of

pytestmark = pytest.mark.gpu
TYPES = list(load_workload([Path(__file__).with_name("gpu_problems.csv")]).calls)


@pytest.fixture(scope="module")
def backend():
    return Harness(vendor_of("cublaslt").open_library(None), "cold")


def bench_of(backend, problem):
    return closing(backend.open(Config().with_workspace(problem, 32 << 20)))


@pytest.mark.parametrize("problem", TYPES, ids=lambda problem: problem.label)
def test_the_pick_and_other_kernels_run_and_pass_the_check(backend, problem):
    with bench_of(backend, problem) as bench:
        kernels = bench.gemm.kernels()
        assert len(kernels) > len(bench.gemm.ranking())
        names = [solution.name for solution in (bench.gemm.pick(), *random.Random(0).sample(kernels, 5))]
        assert all(bench.screen(names))
        assert {bench.check(name) for name in names} == {None}


@pytest.mark.parametrize("name", GPU_KINDS | NEWER_GPU_KINDS)
def test_every_output_of_each_attribute_passes_the_check(backend, name):
    """The library's own pick is the judge of the reference, its scale layouts among it."""
    with bench_of(backend, (GPU_KINDS | NEWER_GPU_KINDS)[name]) as bench:
        pick = bench.gemm.pick()
        if not pick and name in NEWER_GPU_KINDS:
            pytest.skip("this GPU has no kernel for it")
        assert bench.check(pick.name) is None
        kernels = bench.gemm.kernels()
        others = [each.name for each in random.Random(0).sample(kernels, min(20, len(kernels)))]
        assert all(bench.screen(others))
        wrong = {other: fault for other in others if (fault := bench.check(other))}
        # With 128 x 128 scales, cuBLAS 13.1 accepts some kernels that are wrong. Its heuristic lists none.
        assert len(wrong) <= (len(others) // 3 if "128x128" in name else 0), wrong
        assert not wrong.keys() & {each.name for each in bench.gemm.ranking()}


@pytest.mark.parametrize(
    "problem", [*filter(fits_classic, [*TYPES, *GPU_KINDS.values()])], ids=lambda problem: problem.label
)
def test_classic_cublas_runs_its_pick_and_nothing_else(backend, problem):
    with bench_of(backend, problem._replace(api="classic")) as bench:
        pick, other = (solution.name for solution in bench.gemm.ranking()[:2])
        assert (bench.gemm.is_default(pick), bench.gemm.is_default(other)) == (True, False)
        assert bench.check(pick) is None
        assert bench.check(other) is None


@pytest.mark.parametrize("fields", [{}, {"batch": 3, "trans_b": "T", "beta": 1}, {"workspace": 0}])
def test_a_pick_that_cublaslt_does_not_offer_is_run_through_classic_cublas(backend, monkeypatch, fields):
    problem = Problem.create(m=512, n=24, k=4096, api="classic", **fields)
    with bench_of(backend, problem) as bench:
        monkeypatch.setattr(bench.gemm, "_heuristic", lambda count: [])
        pick = bench.gemm.pick().name
        assert pick.startswith("classic_")
        assert all(bench.screen([pick])) and bench.check(pick) is None


@pytest.mark.parametrize("batch", [1, 3])
@pytest.mark.parametrize("sizes", [(512, 1, 4096), (512, 24, 4096), (2048, 700, 1024)])
@pytest.mark.parametrize(
    ("single", "dtype"), [("cublasHgemm", "fp16"), ("cublasSgemm_v2", "fp32"), ("cublasDgemm_v2", "fp64")]
)
def test_a_typed_function_runs_the_pick_that_was_tuned_for_it(backend, single, dtype, sizes, batch):
    m, n, k = sizes
    problem = Problem.create(m=m, n=n, k=k, batch=batch, dtype=dtype, compute_type=dtype, api="classic")
    with bench_of(backend, problem) as bench:
        gemm = bench.gemm
        expected, major = gemm._default, int(backend.provenance.library_version) // 10_000
        name = single if batch == 1 else f"{single.removesuffix('_v2')}StridedBatched"
        function = ctypes.CDLL(f"libcublas.so.{major}")[name]
        handle, alpha, beta = map(
            ctypes.c_void_p,
            (gemm._classic.handle, gemm._descriptors.alpha_address, gemm._descriptors.beta_address),
        )

        def launch(*addresses):
            a, b, c = (
                [ctypes.c_void_p(address), layout.ld, *[ctypes.c_int64(layout.stride)] * (batch > 1)]
                for address, layout in zip(addresses, map(problem.layout, "abc"), strict=False)
            )
            transposes = problem.trans_a == "T", problem.trans_b == "T"
            assert not function(handle, *transposes, *sizes, alpha, *a, *b, beta, *c, *[batch] * (batch > 1))

        assert expected and gemm._queued_by(launch) == expected


def test_the_check_sees_a_kernel_that_was_given_another_alpha(backend):
    problem = Problem.create(m=512, n=64, k=512, workspace=0)
    with bench_of(backend, problem) as bench, bench_of(backend, problem._replace(alpha=1.1)) as other:
        bench.gemm, own = other.gemm, bench.gemm
        fault = bench.check(own.pick().name)
        bench.gemm = own
    assert fault


def test_a_kernel_beside_itself_times_alike(backend):
    with bench_of(backend, Problem.create(m=512, n=8, k=1024, trans_a="T")) as bench:
        (samples_us,) = bench.compare([bench.gemm.pick().name], 30)
    assert median(samples_us[::2]) == pytest.approx(median(samples_us[1::2]), rel=0.05)


def test_the_power_meter_reads_every_turn(backend):
    if not backend.library.runtime.meter:
        pytest.skip("this GPU is timed by the clock alone")
    with bench_of(backend, Problem.create(m=4096, n=2048, k=4096, trans_a="T", workspace=0)) as bench:
        (times_us,) = bench.compare([bench.gemm.pick().name], 16, SustainedLoad())
    assert len(times_us) == 8  # by the clock there would be 16


def test_fresh_input_is_timed_and_leaves_the_product_right(backend):
    with bench_of(backend, Problem.create(m=512, n=64, k=1024, trans_a="T")) as bench:
        names = [solution.name for solution in bench.gemm.ranking()[:2]]
        assert [len(samples_us) for samples_us in bench.compare(names, 10, FreshInput())] == [10, 10]
        assert bench.check(names[0]) is None
