from gemmtune.measure.planning import plan
from gemmtune.step import step

with step(snakemake) as run:
    plan(run, snakemake.params.workers)
