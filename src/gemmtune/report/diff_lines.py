"""What changed between two runs: in the library's picks, and in the tuned result."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from gemmtune.io.errors import GemmtuneError
from gemmtune.io.wording import counted, duration, shortened, times
from gemmtune.problems.problem import Problem
from gemmtune.report.change import judge_change
from gemmtune.report.finished_run import FinishedRun, ProblemResult
from gemmtune.report.labels import subject
from gemmtune.results.outcome import Verdict

MAX_LISTED = 15  # of the faster problems, and of the slower ones

_ANSWERS = {1: "faster", 0: "no clear change", -1: "slower"}
_HEADINGS = {"pick": "The library's picks", "winner": "The winners"}
_CONDITIONS = ("backend", "device", "arch", "cus", "cache", "protocol", "pick_source", "settings")


class Match(NamedTuple):
    problem: Problem
    before: ProblemResult
    after: ProblemResult

    @property
    def is_timed(self) -> bool:
        return Verdict.NOT_TIMED not in (self.before.verdict, self.after.verdict)


def diff_lines(before: FinishedRun, after: FinishedRun) -> Iterator[str]:
    matches = _matches(before, after)
    if not matches:
        raise GemmtuneError(f"{before.folder} and {after.folder} have no problem in common")
    for name, run in (("before", before), ("after", after)):
        provenance = run.summary["provenance"]
        revision = shortened(provenance["library_build"], 40)
        build = f"version {provenance['library_version']}" + f", build {revision}" * bool(revision)
        yield f"{name:7}{run.folder}: {subject(run.summary)}, {build}"
    for key in _CONDITIONS:
        old, new = (run.summary["provenance"][key] for run in (before, after))
        if old != new:
            yield f"The runs differ in {key}: {old} -> {new}"
    gone, added = (len(run.results) - len(matches) for run in (before, after))
    yield f"{counted(len(matches), 'problem')} in both runs, {gone:,} only before, {added:,} only after"
    timed = [match for match in matches if match.is_timed]
    if len(timed) < len(matches):
        yield f"A budget did not reach {len(matches) - len(timed):,} of them, which are left out below"
    for role in _HEADINGS:
        yield ""
        yield from _role_lines(role, timed, _min_gain(before, after))
    yield ""
    yield from _verdict_lines(timed)


def objections(before: FinishedRun, after: FinishedRun) -> Iterator[str]:
    """Why a check fails. Gains elsewhere excuse nothing, since users meet sizes one at a time."""
    matches = [match for match in _matches(before, after) if match.is_timed]
    is_judged = False
    for role, heading in _HEADINGS.items():
        having = [match for match in matches if role in match.before.timed]
        pairs = [
            (each.before.timed[role], each.after.timed[role]) for each in having if role in each.after.timed
        ]
        if len(pairs) < len(having):
            yield f"no working {role} is left on {counted(len(having) - len(pairs), 'problem')}"
        if pairs:
            change = judge_change(pairs, _min_gain(before, after))
            is_judged |= change.is_judged
            if slower := int((change.directions < 0).sum()):
                yield f"{heading.lower()} are slower on {counted(slower, 'problem')}"
            elif change.direction < 0:
                yield f"{heading.lower()} are slower on average"
    if not is_judged:
        yield "the runs share too few samples to tell"


def _min_gain(*runs: FinishedRun) -> float:
    return float(max(run.summary["min_gain"] for run in runs))


def _matches(before: FinishedRun, after: FinishedRun) -> list[Match]:
    old, new = _by_call(before), _by_call(after)
    return [Match(problem, old[problem], new[problem]) for problem in new if problem in old]


def _by_call(run: FinishedRun) -> dict[Problem, ProblemResult]:
    """The workspace is left out where it tells no problems apart, so that two offers can be compared."""
    bare = {problem: problem._replace(workspace=None) for problem in run.results}
    uses = Counter(bare.values())
    return {bare[each] if uses[bare[each]] == 1 else each: result for each, result in run.results.items()}


def _role_lines(role: str, matches: list[Match], min_gain: float) -> Iterator[str]:
    both = [match for match in matches if role in match.before.timed and role in match.after.timed]
    if not both:
        yield f"{_HEADINGS[role]}: no problem has one in both runs"
        return
    pairs = [(match.before.timed[role], match.after.timed[role]) for match in both]
    change = judge_change(pairs, min_gain)
    counts = Counter(change.directions.tolist())
    answer = _ANSWERS[change.direction]
    if not change.direction and counts[0] < len(pairs):
        answer = "about the same on average, but not on every problem"
    # One run's calls weigh both sides, so that a change of traffic does not look like one of speed.
    old_us, new_us = (
        sum(match.after.calls * pair[side].time_us for match, pair in zip(both, pairs, strict=True))
        for side in (0, 1)
    )
    yield f"{_HEADINGS[role]}: {answer}"
    weighted = f"{duration(old_us)} -> {duration(new_us)} weighted by calls"
    yield f"  {times(change.speedup)} (geometric mean); {weighted}"
    yield f"  {counts[1]:,} faster, {counts[-1]:,} slower, {counts[0]:,} not clearly either"
    if change.unjudged:
        yield f"  too few samples to judge {counted(change.unjudged, 'problem')} singly"
    replaced = sum(old.solution != new.solution for old, new in pairs)
    rest = (
        f"; the same solutions ran at {times(change.unchanged_speedup)}" if change.unchanged_speedup else ""
    )
    yield f"  a different {role} on {counted(replaced, 'problem')}{rest}"
    for direction in (-1, 1):
        changed = [match for match, each in zip(both, change.directions, strict=True) if each == direction]
        yield from _problem_lines(role, _ANSWERS[direction], changed)


def _problem_lines(role: str, answer: str, changed: list[Match]) -> Iterator[str]:
    def weight_us(match: Match) -> float:
        return match.after.calls * abs(match.before.timed[role].time_us - match.after.timed[role].time_us)

    listed = sorted(changed, key=weight_us, reverse=True)[:MAX_LISTED]
    width = max((len(match.problem.label) for match in listed), default=0)
    for match in listed:
        old, new = match.before.timed[role], match.after.timed[role]
        yield (
            f"    {answer} {times(old.time_us / new.time_us)}  {match.problem.label:{width}} "
            f"{duration(old.time_us):>9} -> {duration(new.time_us):9} "
            f"{'same' if old.solution == new.solution else 'new'} {role}"
        )
    if len(changed) > len(listed):
        yield f"    and {len(changed) - len(listed):,} more {answer}, with less time at stake"


def _verdict_lines(matches: list[Match]) -> Iterator[str]:
    moves = Counter((match.before.verdict, match.after.verdict) for match in matches)
    wins_before = sum(match.before.verdict == Verdict.WIN for match in matches)
    wins_after = sum(match.after.verdict == Verdict.WIN for match in matches)
    yield f"Wins over the library: {wins_before:,} -> {wins_after:,}"
    for (old, new), count in sorted(moves.items()):
        if old != new:
            yield f"  {old} -> {new} on {counted(count, 'problem')}"
