wandb: true
tensorboard: false
every: 10        # steps
online: false
project: posekit
entity: null
name: null       # by default, the overrides that set the job apart
tags: []
log_model: false # add the final checkpoint as an artifact
