from gemmtune.step import step
from gemmtune.tables.fit import fit_tables

with step(snakemake) as run:
    fit_tables(run)
