from gemmtune.measure.stages import Shard, search_shard
from gemmtune.step import step

with step(snakemake) as run:
    search_shard(run, Shard(int(snakemake.wildcards.shard), snakemake.params.workers))
