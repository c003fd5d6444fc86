# snakemake --profile profiles/slurm
# Each rule states its own memory, time and GPUs. Add your account and partition here:
# default-resources: {slurm_account: my-project, slurm_partition: normal}
executor: slurm
jobs: 100
local-cores: 2
latency-wait: 60
groups:  # Jobs of a few seconds share a submission.
  score: score
  augment: augment
  list_clips: list_clips
  preview: preview
group-components:
  score: 8
  augment: 4
  list_clips: 2
  preview: 2
