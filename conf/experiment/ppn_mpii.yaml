# @package _global_
# Pose Proposal Networks, section 4.2: the multi-person task.
defaults:
  - override /model: ppn
  - override /data: mpii

model:
  architecture: {loss: squared}
  loss: {response: 0.25, iou: 1.0, offset: 5.0, size: 5.0, limb: 0.5}
  decoding: {proposal_threshold: 0.1}
backbone: resnet18.tv_in1k
init: imagenet
size: 384
batch_size: 44
schedule: {steps: 260000, warmup: 0.0, decay: 1.0}
# The paper does not mention clipping, but without it the loss diverges within ten steps.
optimizer: {kind: sgd, backbone_lr: 1.0, frozen: 0.0, lr: 0.007, momentum: 0.9, weight_decay: 0.0005, clip: 10.0, ema: false}
augment: {person_size: 200, zoom: [0.35, 2.5], zoom_draw: uniform, degrees: 40, rotate: 1.0, shift: 0.1, colour: 0.0, blur: 0.0}
