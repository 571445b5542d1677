# @package _global_
# The paper's network and parse, with the loss and optimiser that learn best in a short run.
# experiment=ppn_mpii has the paper's own. methods/ppn/options.py has the options that are not listed.
defaults:
  - /options/ppn

model:
  name: ppn
  method: ppn
  architecture: {loss: entropy}
  loss: {response: 2.0, iou: 0.5, offset: 3.0, size: 2.0, limb: 1.0, focus: 0.0, spread: 0.6}
  decoding: {proposal_threshold: 0.08}

backbone: resnet18.tv_in1k
batch_size: 16
optimizer:
  kind: adamw
  lr: 0.001
  backbone_lr: 0.5
  frozen: 0.25
