# @package _global_
# The bundled ppn_fast: --data COCO --data LSP --data LSP_EXTENDED
defaults:
  - override /model: ppn_fast

data: {repeats: [6, 2, 1], set_aside: 0.05}
model:
  loss: {response: 2.0, offset: 0.5, limb: 2.0, focus: 2.0}
  decoding: {snap_radius: 2.0, half_pull: 0.05}
init: imagenet
threshold: 0.5  # the lowest that found nobody in the set-aside photos without people
size: 480
batch_size: 96
schedule: {steps: 13400, warmup: 0.02, decay: 0.7}
optimizer: {lr: 0.0025, weight_decay: 0.08, backbone_lr: 1.0, frozen: 0.0}
augment: {person_size: 160, zoom: [0.27, 3.3], mosaic: 0.9, crop: 384, degrees: 30, rotate: 0.5, shift: 0.12, colour: 0.7, blur: 0.04, empty: 0.12, cutout: 0.0}
trainer: {memory_gb: 8}
