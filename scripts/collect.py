from gemmtune.measure.collection import collect_all
from gemmtune.step import step

with step(snakemake) as run:
    collect_all(run)
