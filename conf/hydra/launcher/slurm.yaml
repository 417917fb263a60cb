# One GPU a job. A job that is pre-empted or runs out of time is requeued, and resumes.
defaults: [submitit_slurm, _self_]

gpus_per_node: 1
cpus_per_task: 4
timeout_min: 240
max_num_timeout: 100
