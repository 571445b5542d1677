wandb: true
every: 10  # steps
online: false
project: posekit
entity: null
