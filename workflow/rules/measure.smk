# The timing steps append to an undeclared journal, and their outputs only mark that a shard is done.
# Each step waits for all shards of the one before, so nothing else of the run overlaps a timing.


def finished(stage):
    return [paths.WORK / f"{stage}-{shard}.done" for shard in range(pipeline.workers)]


wildcard_constraints:
    shard=r"\d+",


rule plan:
    input:
        pipeline.input_files,
    output:
        paths.PROVENANCE,
        paths.PLAN,
    resources:
        **device_resources(),
    params:
        settings=settings(
            "backend", "problems", "filter", "replay", "device", "library", "workspace", "cache"
        ),
        effort=settings("search", "budget", "previous"),
        installation=pipeline.installation,
        workers=pipeline.workers,
    script:
        "../../scripts/plan.py"


rule search:
    input:
        paths.PROVENANCE,
        paths.PLAN,
    output:
        touch(paths.WORK / "search-{shard}.done"),
    resources:
        **device_resources(),
    params:
        workers=pipeline.workers,
    script:
        "../../scripts/search.py"


rule confirm:
    input:
        finished("search"),
    output:
        touch(paths.WORK / "confirm-{shard}.done"),
    resources:
        **device_resources(),
    params:
        workers=pipeline.workers,
    script:
        "../../scripts/confirm.py"


rule compare:
    input:
        paths.PROVENANCE,
        paths.PLAN,
        finished("confirm"),
    output:
        paths.TUNED_TIMINGS,
        paths.OUTCOMES,
        paths.SELECTION,
    params:
        settings=settings("min_gain"),
    script:
        "../../scripts/compare.py"


rule time_requests:
    input:
        paths.REQUESTS,
    output:
        touch(paths.WORK / "requests-{shard}.done"),
    resources:
        **device_resources(),
    params:
        workers=pipeline.workers,
    script:
        "../../scripts/time_requests.py"


rule collect:
    input:
        paths.TUNED_TIMINGS,
        paths.REQUESTS,
        finished("requests"),
    output:
        paths.TIMINGS,
    script:
        "../../scripts/collect.py"
