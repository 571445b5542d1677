# @package _global_
# The bundled accurate. experiments/bundled/targets.mk gives it its data.
defaults:
  - override /model: accurate

data: {set_aside: 0.1}
init: imagenet
threshold: 0.5
size: [192, 256]
batch_size: 128
schedule: {steps: 8000, warmup: 0.03, decay: 0.7}
optimizer: {lr: 0.001, backbone_lr: 0.25, early_lr: 0.25, frozen: 0.0}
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
