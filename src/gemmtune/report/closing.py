"""The lines that end a run: what was gained, where the files are, what to do next."""

import shlex
from collections.abc import Iterator

import msgspec

from gemmtune.io.wording import baseline_name, counted, duration, percent, printable, shortened, times
from gemmtune.report.labels import subject
from gemmtune.results.run import DEPLOY, PREVIOUS_DEPLOY, REPORT, RESULTS, SUMMARY
from gemmtune.results.summary_file import Summary, read_summary
from gemmtune.results.verification import Effect, Verification

_MAX_NAMED = 3
_NOTE_WIDTH = 400
_HARMS = {Effect.SLOWER: "is slower", Effect.FAILS: "fails"}
_ADVICE = {
    Effect.FASTER: "Run the application with the result:",
    Effect.UNCLEAR: "No gain was shown; more --runs or a steady --metric can show one. To turn it on:",
    Effect.NOT_VERIFIED: "Check the result with `gemmtune verify`. This turns it on:",
}


def closing_lines() -> str:
    """For the run in the working directory."""
    summary = read_summary(SUMMARY)
    verification = verification_of(summary)
    sections = {
        "Verdict": verification.lines() if verification else [],
        "Gain": list(_gain_lines(summary)),
        "Tables": list(_table_lines(summary)),
        "Failed": list(_failed_route_lines(summary)),
        "Dropped": list(_dropped_lines(summary)),
        "Warning": summary["warnings"],
        "Files": [f"{RESULTS.resolve()} (start with {REPORT.name})"],
    }
    lines = [f"{counted(summary['totals']['problems'], 'problem')}: {printable(subject(summary))}"]
    for heading, texts in sections.items():
        lines += [f"{'' if place else heading:9}{printable(text)}" for place, text in enumerate(texts)]
    advice, shell_lines = next_step(summary)
    return "\n".join([*lines, f"{'Next':9}{printable(advice)}", *(f"{'':11}{line}" for line in shell_lines)])


def verification_of(summary: Summary) -> Verification | None:
    return msgspec.convert(summary.get("application"), Verification | None)


def next_step(summary: Summary) -> tuple[str, list[str]]:
    """A sentence, and the shell lines that it introduces."""
    totals = summary["totals"]
    verdicts = totals["verdicts"]
    verification = verification_of(summary)
    if verification and verification.harms:
        return f"Do not use this result: the application {_HARMS[verification.effect]} with it.", []
    if verification and summary["deploy"].get("turned_on"):
        words = shlex.join(verification.command)
        lines = [printable(f"gemmtune exec {shlex.quote(str(RESULTS.resolve()))} -- {words}")]
        return _ADVICE[verification.effect], lines
    for route in summary["deploy"]["routes"]:
        if route["shipped"] and route["lines"] and not route.get("hazard"):
            partly = 0 < route["problems"] < verdicts["win"]
            reach = f", with {route['problems']:,} of the {verdicts['win']:,} wins" if partly else ""
            if summary["deploy"].get("turned_on") == route["name"]:
                reach += ", by `gemmtune exec` or these lines"
            return f"Use the {route['name']} route{reach} (see {DEPLOY / 'README.md'}):", route["lines"]
    if verdicts.get("not_timed"):
        return "Run again to time the rest.", []
    if verdicts["failed"] == totals["problems"]:
        return "Mend the failures that the report lists, then run again.", []
    if verdicts["win"] or any(table["passed"] for table in summary["tables"]["tables"]):
        return "Ask the tuned tables about any sizes:", ["gemmtune select results/logic SIZES.csv"]
    if totals["unconfirmed"] or summary["provenance"]["pick_source"] == "none":
        return "Tune these problems on the device itself, which confirms each win against the real pick.", []
    if verdicts["no_pick"]:
        return "Where the library has no working pick, selection.csv names a solution that works.", []
    return f"Keep the library as it is: nothing clearly beat its picks by {percent(summary['min_gain'])}.", []


def _gain_lines(summary: Summary) -> Iterator[str]:
    totals = summary["totals"]
    verdicts = totals["verdicts"]
    counts = [counted(verdicts["win"], "win"), counted(verdicts["tie"], "tie")]
    others = ("no_pick", "failed", "not_timed")
    counts += [f"{verdicts[key]:,} {key.replace('_', ' ')}" for key in others if verdicts.get(key)]
    if totals["time_saved_us"] > 0:
        baseline = baseline_name(summary["provenance"]["pick_source"])
        yield (
            f"{', '.join(counts)}; {times(totals['speedup_geomean'])} {baseline} "
            f"(geometric mean), {times(totals['speedup_max'])} at best"
        )
        yield (
            f"{duration(totals['time_before_us'])} -> {duration(totals['time_after_us'])} weighted by calls, "
            f"{percent(totals['time_saved_us'] / totals['time_before_us'])} less"
        )
    else:
        yield f"none confirmed: {', '.join(counts)}"
    if unconfirmed := totals["unconfirmed"]:
        yield (
            f"unconfirmed: the best other solution ran at {times(unconfirmed['speedup_geomean'])} "
            f"the pick on {counted(unconfirmed['problems'], 'problem')}"
        )
    if (carried := totals.get("carried_over")) is not None:
        yield f"{counted(carried, 'winner')} carried over from the previous run"


def _failed_route_lines(summary: Summary) -> Iterator[str]:
    failed = [route for route in summary["deploy"]["routes"] if route.get("failed")]
    for route in failed:
        yield f"the {route['name']} route: {shortened(route['notes'][0], _NOTE_WIDTH)}"
    if failed:
        yield "mend that and run again: nothing is timed twice"


def _dropped_lines(summary: Summary) -> Iterator[str]:
    if labels := summary["deploy"].get("no_longer_shipped"):
        more = [f"and {len(labels) - _MAX_NAMED:,} more in {SUMMARY.name}"] if labels[_MAX_NAMED:] else []
        named = "; ".join([*labels[:_MAX_NAMED], *more])
        yield f"{counted(len(labels), 'winner')} no longer shipped: {named}"
        yield f"{PREVIOUS_DEPLOY / 'README.md'} turns the previous set on"


def _table_lines(summary: Summary) -> Iterator[str]:
    tables = summary["tables"]["tables"]
    passed = [table for table in tables if table["passed"]]
    if passed:
        best = max(passed, key=lambda table: table["speedup_mean"] or 0)
        line = f"{len(passed)} of {len(tables)} passed on unseen sizes"
        gain = f"{best['kind']} for {best['family']}, at {times(best['speedup_mean'])} {best['baseline']}"
        if best["kind"] == "Range" and best.get("share_answered") == 1:  # its holes were not scored
            gain += " where it answers"
        yield f"{line}; the best is {gain}" if best["speedup_mean"] else line
    elif tables:
        scarce = all(table["reason"].startswith("not enough data") for table in tables)
        why = "not enough data" if scarce else "the report gives each reason"
        yield f"none of {len(tables)} passed on unseen sizes: {why}"
