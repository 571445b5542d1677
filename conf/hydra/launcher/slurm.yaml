# posekit train -m hydra/launcher=slurm hydra.launcher.partition=NAME ...  Needs posekit[slurm].
defaults:
  - submitit_slurm

submitit_folder: ${hydra.sweep.dir}/%j
nodes: ${trainer.nodes}
tasks_per_node: ${trainer.devices}
gpus_per_node: ${trainer.devices}
cpus_per_task: 8
timeout_min: 240
signal_delay_s: 120   # this long before its time is up, a job saves and is requeued
max_num_timeout: 100
stderr_to_stdout: true
