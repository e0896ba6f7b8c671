from gemmtune.report.step import write_report
from gemmtune.step import step

with step(snakemake) as run:
    write_report(run)
