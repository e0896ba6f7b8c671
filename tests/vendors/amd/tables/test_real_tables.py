"""Each compiled form of a refitted table, loaded by the real hipBLASLt. Its timings are invented."""

import random
import shutil

import pytest
from tables.scripted import Device, problem

from gemmtune.library import load_library, read_compiled, write_compiled
from gemmtune.results import run as paths
from gemmtune.results.config import Config
from gemmtune.results.records import Candidate, Provenance
from gemmtune.results.verified import TokenRange, verified_shards
from gemmtune.tables.measurements import read_measurements
from gemmtune.vendors.amd.vendor import Amd


def half(m, n, k):
    return problem(m, n, k, dtype="fp16")


TUNED = [half(m, n, k) for m in (256, 512, 1024) for n in (64, 256) for k in (256, 512)]
INSIDE = [half(264, 100, 504), half(1000, 255, 264)]
OUTSIDE = [half(4096, 1, 4096), half(512, 4096, 512), half(8192, 8192, 256)]
SAMPLE = [*(half(m, n, 400) for m in range(200, 1100, 96) for n in (50, 150, 250)), *OUTSIDE]


@pytest.fixture(params=["hipblaslt", "older_hipblaslt"])
def rocm(request):
    return request.getfixturevalue(request.param)


def linked(tables, folder, shards):
    folder.mkdir()
    for path in tables.iterdir():
        if "gfx1100" in path.name or "Mapping" in path.name:
            (folder / path.name).symlink_to(path)
    for path in shards:
        (folder / path.name).unlink()
        shutil.copyfile(path, folder / path.name)
    return folder


class Tuned:
    """A run on which a solution that the library never picks here is much the fastest."""

    def __init__(self, rocm, tables, other_us=lambda problem: 9, version="unknown"):
        self.rocm, self.tables = rocm, tables
        selector = load_library(tables).selector("gfx1100", 48)
        problems = [*TUNED, *INSIDE, *OUTSIDE]
        picks = {*map(selector.pick, problems)}
        self.best, other, *_ = (
            Candidate(each.name, each.index)
            for each in selector.supported(TUNED[0])
            if each.shard == selector.pick(TUNED[0]).shard and each not in picks
            if each.size_mapping["globalSplitU"] == 1 and all(selector.passes(each, p) for p in problems)
        )
        device = Device(
            [self.best, other],
            lambda problem, each: {self.best: 5, other: other_us(problem)}.get(each, 9),
            lambda each: Candidate(selector.pick(each).name, selector.pick(each).index),
        )
        provenance = Provenance("hipblaslt", "fake", "gfx1100", 48, version, "", replayed=True)
        paths.write_provenance(provenance)
        paths.write_outcomes([device.tune(each, True) for each in TUNED])
        device.store(paths.TUNED_TIMINGS, provenance)
        run = paths.Run(Config(library=tables))
        self.target = Amd().target(run)
        ((self.family, data),) = read_measurements(
            paths.TUNED_TIMINGS, run.outcomes, self.target.family_of
        ).items()
        self.data = self.target.usable(self.family, data)

    def picks(self, table, folder, problems, **variables):
        """The real library's answers, before and after. With another CU count, they stay as they are."""
        table.write(paths.LOGIC, True)
        self.target.finish(paths.LOGIC, {self.family: [table]}, {self.family: self.data})
        both = self.tables, linked(self.tables, folder, verified_shards())

        def picks(tables, cus):
            gpu = self.rocm.on(cus=cus, env={"HIPBLASLT_TENSILE_LIBPATH": tables} | variables)
            return [each.solution_index for each in gpu.picks(problems)]

        assert picks(both[0], 42) == picks(both[1], 42)
        return [picks(tables, 48) for tables in both]

    def assert_answers_inside_alone(self, table, folder):
        before, after = self.picks(table, folder, [*INSIDE, *OUTSIDE])
        assert self.best.solution_index not in before
        assert after == [self.best.solution_index] * len(INSIDE) + before[len(INSIDE) :]

    def changed_picks(self, table, folder, **variables):
        """They are the table's emulated answers, and none is far from the tuned sizes."""
        before, after = self.picks(table, folder, SAMPLE, **variables)
        answers = [table.answer(each) for each in SAMPLE]
        assert after == [new.index if new else old for new, old in zip(answers, before, strict=True)]
        assert after[-len(OUTSIDE) :] == before[-len(OUTSIDE) :]
        return {new for old, new in zip(before, after, strict=True) if new != old}


def test_a_range_table_is_offered_and_answers(rocm, tmp_path):
    tuned = Tuned(rocm, rocm.tables, version=str(rocm.with_library(lambda library: library.version)))
    assert tuned.target.why_not("Range", tuned.family) is None
    intervals = [TokenRange(each, 90, 255, tuned.best.name) for each in INSIDE]
    tuned.assert_answers_inside_alone(
        tuned.target.range_table(tuned.family, tuned.data, intervals), tmp_path / "on"
    )


def test_an_mlp_is_offered_and_answers_under_its_selection_method_alone(rocm, tmp_path):
    tuned = Tuned(rocm, rocm.tables, other_us=lambda problem: 3 if problem.m > 512 else 9)
    assert tuned.target.why_not("MLPClassification", tuned.family) is None
    table = tuned.target.fit("MLPClassification", tuned.family, tuned.data)
    assert len(tuned.changed_picks(table, tmp_path / "on", TENSILE_SOLUTION_SELECTION_METHOD=1)) == 2
    before, after = tuned.picks(table, tmp_path / "off", SAMPLE)
    assert after == before


def test_a_repointed_grid_answers(rocm, tmp_path):
    tuned = Tuned(rocm, rocm.tables)
    table = tuned.target.fit("GridBased", tuned.family, tuned.data)
    assert tuned.changed_picks(table, tmp_path / "on") == {tuned.best.solution_index}


def test_rows_in_front_of_a_prediction_table_answer(hipblaslt, tmp_path):
    """Debian ships no Prediction table, so a grid's solutions are made into one."""
    source = load_library(hipblaslt.tables).selector("gfx1100", 48).pick(TUNED[0]).path
    shard = read_compiled(source)
    row = shard.library["rows"][-1]
    row["library"] = {
        "type": "Prediction",
        "table": sorted({each["index"] for each in row["library"]["table"]}),
    }
    write_compiled(tmp_path / source.name, shard)
    tuned = Tuned(hipblaslt, linked(hipblaslt.tables, tmp_path / "installed", [tmp_path / source.name]))
    tuned.assert_answers_inside_alone(
        tuned.target.fit("Prediction", tuned.family, tuned.data), tmp_path / "on"
    )


def test_a_k_d_tree_is_searched_as_the_real_library_does(hipblaslt, tmp_path):
    """No release reads the key, but a variable turns the same search on."""
    installed = load_library(hipblaslt.tables).selector("gfx1100", 48)
    source = installed.pick(TUNED[0]).path
    shard, rng = read_compiled(source), random.Random(0)
    grid = shard.library["rows"][-1]["library"]
    indices = sorted(each.index for each in installed.supported(half(8, 8, 8)) if each.path == source)
    points = [(9000, 9000), *((rng.randrange(1, 9000), rng.randrange(1, 9000)) for _ in range(60))]
    grid["table"] = [
        {"key": [*at, 1, k], "index": rng.choice(indices)} for at in points for k in (64, 256, 1024)
    ]
    asked = [
        half(8 * rng.randrange(1, 1300), 8 * rng.randrange(1, 1300), 32 * rng.randrange(1, 40))
        for _ in range(200)
    ]
    emulated = []
    for uses_tree in False, True:
        grid["useKdTree"] = uses_tree
        write_compiled(tmp_path / source.name, shard)
        tables = linked(hipblaslt.tables, tmp_path / str(uses_tree), [tmp_path / source.name])
        selector = load_library(tables).selector("gfx1100", 48)
        emulated.append([selector.pick(each).index for each in asked])
    gpu = hipblaslt.on(env={"HIPBLASLT_TENSILE_LIBPATH": tables, "TENSILE_GRIDBASED_KDTREE": 1})
    assert [each.solution_index for each in gpu.picks(asked)] == emulated[1] != emulated[0]
