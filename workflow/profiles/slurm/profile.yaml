# Add your site's account and partition with --default-resources, and the GPUs to use with --resources gpu=N.
executor: slurm
jobs: 64
latency-wait: 60
# A job that reaches its time limit carries on from the journal.
retries: 2
default-resources:
  runtime: 240
  mem_mb: 8000
  tasks_per_gpu: 0
