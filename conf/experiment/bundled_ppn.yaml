# @package _global_
# The bundled ppn_fast. experiments/bundled/targets.mk gives it its data.
defaults:
  - override /model: ppn_fast

data: {set_aside: 0.1}
model:
  loss: {response: 4.0, offset: 1.0, size: 0.7, limb: 1.5, focus: 2.0}
  decoding: {snap_radius: 2.0, half_pull: 0.05}
init: imagenet
threshold: 0.5
size: 448
batch_size: 128
schedule: {steps: 20000, warmup: 0.02, decay: 0.7}
optimizer: {lr: 0.0025, weight_decay: 0.06, backbone_lr: 1.0, frozen: 0.0}
augment:
  person_size: 145
  zoom: [0.27, 3.0]
  mosaic: 0.9
  crop: 384
  degrees: 30
  rotate: 0.4
  any_angle: 0.03
  stretch: 1.2
  shift: 0.12
  colour: 0.6
  blur: 0.03
  motion_blur: 0.03
  backlight: 0.03
  empty: 0.1
trainer: {memory_gb: 16}
