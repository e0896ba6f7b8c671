from gemmtune.deploy.shipping import deploy
from gemmtune.step import step

with step(snakemake) as run:
    deploy(run)
