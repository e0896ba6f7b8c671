# docs/clusters.md shows how to add your site's account and partition, and the number of GPUs.
executor: slurm
jobs: 64
latency-wait: 60
# A job that reaches its time limit carries on from the journal.
retries: 2
# The steps wait for each other, so every late look at the queue delays the whole run.
slurm-init-seconds-before-status-checks: 10
# The logs hold the plan, the progress and the warnings.
slurm-keep-successful-logs: true
default-resources:
  runtime: 240
  mem_mb: 8000
