from gemmtune.measure.stages import Shard, confirm_shard
from gemmtune.step import step

with step(snakemake) as run:
    confirm_shard(run, Shard(int(snakemake.wildcards.shard), snakemake.params.workers))
