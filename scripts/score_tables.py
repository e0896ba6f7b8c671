from gemmtune.step import step
from gemmtune.tables.score import score_tables

with step(snakemake) as run:
    score_tables(run)
