# @package _global_
# The paper's network and parse on `posekit figures DIR --crowded`, which a CPU learns in minutes:
# -m --data DIR ablation=full,no_scale,no_global seed=0,1,2
defaults:
  - override /model: ppn

data: {metric: crowding}
init: imagenet
size: 384
schedule: {steps: 550, decay: 0.7}
optimizer: {kind: muon, lr: 0.004}
augment: {crop: 256, zoom: [0.85, 1.15], degrees: 15, colour: 0.0, blur: 0.0}
trainer: {validations: 1}
