import pytest
from tables.scripted import TILES, Device, problem, run_tables, score_of, scores, selection

from gemmtune.io.errors import GemmtuneError
from gemmtune.library import read_logic
from gemmtune.problems.resizing import with_tokens
from gemmtune.results import run as paths
from gemmtune.results.records import Candidate
from gemmtune.results.verified import verified_ranges
from gemmtune.tables import score
from gemmtune.tables.gate import Score

PICK, SKINNY, WIDE = (Candidate(name, workspace_bytes=0) for name in ("pick", "skinny", "wide"))
COUNTS = [problem(m, n, 512) for m in (512, 1024) for n in range(1, 2000, 100)]


def crossing_at_700(each, solution):
    return {PICK: 100 + 0.25 * each.n, SKINNY: 10 + 0.2 * each.n, WIDE: 80 + 0.1 * each.n}[solution]


def device(time_us=crossing_at_700, **options):
    return Device([PICK, SKINNY, WIDE], time_us, lambda _: PICK, noise=0.001, **options)


def test_a_replay_scores_on_recorded_counts_that_it_keeps_out():
    run_tables(device(), COUNTS, tables={"Range"})
    assert (score_of("Range")["passed"], score_of("Range")["sizes"]) == (True, 36)
    low, high = read_logic(paths.RESULTS / score_of("Range")["file"]).rows[:2]
    assert (low.key[2], low.key[3] + 1, high.key[3]) == (1, high.key[2], 1901)
    assert low.key[3] == pytest.approx(700, abs=30)
    assert [selection()(problem(512, n, 512)) for n in (650, 750)] == ["skinny", "wide"]
    assert [each.solution for each in verified_ranges()] == ["skinny", "wide"] * 2


def test_a_recordings_range_that_is_much_slower_at_a_few_counts_does_not_ship():
    def time_us(each, solution):
        return 100 if solution == PICK else 120 if each.n == 901 else 70

    run_tables(device(time_us), COUNTS, tables={"Range"})
    assert score_of("Range")["speedup_low"] > 1.1
    assert "are over 3% slower" in score_of("Range")["reason"]
    assert verified_ranges() == []


def test_an_attribute_that_no_table_can_test_keeps_its_ranges_out_of_the_logic():
    plain = problem(64, 64, 64)
    run_tables(device(), [plain, *(each._replace(fast_accum=True) for each in COUNTS)], tables={"Range"})
    assert [each["file"] for each in scores()["tables"]] == [None, None]
    assert "fast fp8 accumulation is not supported" in scores()["tables"][1]["reason"]
    assert {each.problem.fast_accum for each in verified_ranges()} == {True}
    assert [selection()(each) for each in (plain, COUNTS[3])] == ["skinny", None]
    with pytest.raises(GemmtuneError, match="fast fp8 accumulation"):
        selection()(plain._replace(fast_accum=True))


@pytest.mark.parametrize(
    "fields", [{}, {"trans_b": "T"}, {"batch": 3}, {"batch": 3, "stride_b": 0, "ldc": 80}]
)
def test_another_token_count_gives_the_problem_that_a_user_would_write(fields):
    assert with_tokens(problem(64, 8, 32, **fields), 21) == problem(64, 21, 32, **fields)


def test_a_range_answers_before_a_general_table_that_scored_better(monkeypatch):
    def only_one_kernel(run, target, kind, family, timed, data, holdouts):
        table = target.fit(kind, family, data.only(TILES[0].name.__eq__).tuned)
        return score.Judged(kind, table, Score(True, "the surest", 99, 9, 9))

    monkeypatch.setattr(score, "_judge_general", only_one_kernel)
    run_tables(
        Device(noise=0), [problem(512, n, 512) for n in range(8, 400, 8)], tables={"Range", "GridBased"}
    )
    assert score_of("Range")["active"] and score_of("GridBased")["active"]
    first = verified_ranges()[-1]
    assert first.solution != TILES[0].name
    assert selection()(problem(512, first.n_high - 1, 512)) == first.solution
