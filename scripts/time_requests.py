from gemmtune.measure.stages import Shard, time_requests_shard
from gemmtune.step import step

with step(snakemake) as run:
    time_requests_shard(run, Shard(int(snakemake.wildcards.shard), snakemake.params.workers))
