from contextlib import closing
from itertools import product

import numpy as np
import pytest

from gemmtune import GemmtuneError
from gemmtune.measure.harness import Harness
from gemmtune.measure.protocol import UnsupportedProblemError
from gemmtune.measure.regimes import FreshInput, SustainedLoad
from gemmtune.problems import Problem
from gemmtune.vendors.cpu import kernels
from gemmtune.vendors.registry import vendor_of


@pytest.fixture(scope="module")
def backend():
    return Harness(vendor_of("cpu").open_library(None), "hot")


def test_every_kernel_matches_numpy(backend):
    m, n, k = 203, 101, 300
    a, b = (np.random.default_rng(0).standard_normal(shape, np.float32) for shape in ((k, m), (n, k)))
    with closing(backend.open(Problem.create(m=m, n=n, k=k, dtype="fp32"))) as bench:
        names = [solution.name for solution in bench.gemm.kernels()]
        assert len(set(names)) >= 24
        for name in names:
            d = np.full((n, m), np.nan, np.float32)
            bench.gemm.launcher(name)(a.ctypes.data, b.ctypes.data, d.ctypes.data, d.ctypes.data)
            np.testing.assert_allclose(d, b @ a, atol=1e-3)


@pytest.mark.parametrize(
    ("trans_a", "trans_b", "activation"),
    [(*trans, act) for trans, act in zip(product("NT", "NT"), ["none", "relu", "gelu", "silu"], strict=True)],
)
def test_every_kernel_passes_the_check_on_awkward_layouts(backend, trans_a, trans_b, activation):
    fields = {"lda": 301, "ldb": 290, "ldc": 111, "batch": 2, "alpha": 0.5, "beta": -1.5, "bias": True}
    problem = Problem.create(m=99, n=53, k=270, trans_a=trans_a, trans_b=trans_b, dtype="fp32", **fields)
    with closing(backend.open(problem._replace(activation=activation))) as bench:
        assert {bench.check(solution.name) for solution in bench.gemm.kernels()} == {None}


@pytest.mark.parametrize(
    ("cache", "cache_bytes", "applies"), [("cold", 2**20, True), ("cold", 1000, False), ("hot", 2**20, False)]
)
def test_fresh_input_is_what_was_just_written_if_that_leaves_it_cached(
    monkeypatch, cache, cache_bytes, applies
):
    library = vendor_of("cpu").open_library(None)
    library.runtime.cache_bytes = cache_bytes
    written, read = [], []
    with closing(Harness(library, cache).open(Problem.create(m=8, n=16, k=32, dtype="fp32"))) as bench:
        monkeypatch.setattr(library.runtime, "copy", lambda to, source, size: written.append((to, size)))
        monkeypatch.setattr(bench, "_launcher", lambda name: lambda a, b, c, d: read.append((b, 16 * 32 * 4)))
        samples_us = bench.compare(["one", "other"], 3, FreshInput())
    assert list(map(len, samples_us)) == ([3, 3] if applies else [])
    assert len(set(written)) == (8 if applies else 0)
    assert written == read[2:]  # after the two launches that load them


@pytest.mark.parametrize("is_dense", [False, True])
def test_a_race_on_a_dense_product_pauses_before_each_look(backend, monkeypatch, is_dense):
    pauses_us = []
    monkeypatch.setattr(SustainedLoad, "applies_on", lambda rig: is_dense)
    with closing(backend.open(Problem.create(m=64, n=64, k=64, dtype="fp32"))) as bench:
        names = [solution.name for solution in bench.gemm.kernels()[:3]]
        bench.screen(names)
        monkeypatch.setattr(bench.runtime, "stall", pauses_us.append)
        assert all(bench.screen(names))
    assert len(pauses_us) == len(names) * is_dense


def test_the_pick_heads_a_ranking_that_depends_on_the_size(backend):
    picks = set()
    for m, n in ((512, 1), (8, 512), (512, 512)):
        with closing(backend.open(Problem.create(m=m, n=n, k=256, dtype="fp32"))) as bench:
            assert bench.gemm.ranking()[0] == bench.gemm.pick()
            picks.add(bench.gemm.pick())
    assert len(picks) > 1


def test_an_unknown_name_is_refused_and_the_rest_are_timed(backend):
    with closing(backend.open(Problem.create(m=32, n=32, k=32, dtype="fp32"))) as bench:
        names = [bench.gemm.pick().name, "unknown"]
        assert [time_us is None for time_us in bench.screen(names)] == [False, True]
        assert [samples and len(samples) for samples in bench.compare(names, 4)] == [4, None]


def test_what_cannot_run_is_named(backend):
    assert "only fp32" in backend.objection(Problem.create(m=8, n=8, k=8, dtype="bf16"))
    with pytest.raises(UnsupportedProblemError, match="too large for the device"):
        backend.open(Problem.create(m=2**20, n=2**20, k=2**20, dtype="fp32"))
    with pytest.raises(UnsupportedProblemError, match=r"a workspace of 65536\.0 GiB"):
        backend.open(Problem.create(m=8, n=8, k=8, dtype="fp32", workspace=2**46))
    with closing(backend.open(Problem.create(m=8, n=8, k=8, dtype="fp32"))) as bench:
        assert bench.check(bench.gemm.pick().name) is None


def test_a_missing_compiler_names_the_package(monkeypatch):
    monkeypatch.setenv("CC", "no-such-compiler")
    with pytest.raises(GemmtuneError, match="build-essential"):
        kernels.build_digest.__wrapped__()
