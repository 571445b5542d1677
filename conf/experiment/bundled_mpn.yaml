# @package _global_
# The bundled mpn_fast. experiments/bundled/targets.mk gives it its data.
defaults:
  - override /model: mpn_fast

data: {set_aside: 0.1}
model:
  architecture: {blocks: 1, width: 64, head_width: 32, pyramid_depths: [1, 1, 0], relu_backbone: true}
init: imagenet
threshold: 0.5
size: [160, 224]
batch_size: 192
schedule: {steps: 16000, warmup: 0.02, decay: 0.7}
optimizer: {lr: 0.002, weight_decay: 0.08, backbone_lr: 1.0, early_lr: 1.0}
augment:
  zoom: [0.72, 1.35]
  degrees: 40
  any_angle: 0.05
  stretch: 1.3
  colour: 0.7
  blur: 0.04
  motion_blur: 0.04
  backlight: 0.03
  cutout: 0.5
  half_body: 0.15
  close_up: 0.04
  empty: 0.04
trainer: {memory_gb: 16}
