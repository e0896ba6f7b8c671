from gemmtune.step import step

from gemmtune.deploy.shipping import deploy

with step(snakemake) as run:
    deploy(run)
