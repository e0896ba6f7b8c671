from gemmtune.measure.collection import collect_tuned
from gemmtune.report.comparison import compare
from gemmtune.step import step

with step(snakemake) as run:
    collect_tuned(run)
    compare(run)
