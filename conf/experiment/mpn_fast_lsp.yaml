# @package _global_
# The LSP benchmark, with no other pose data: --data LSP --data LSP_EXTENDED
defaults:
  - override /model: mpn_fast

data: {repeats: [3, 1]}
model:
  architecture: {blocks: 2, width: 128, head_width: 64, pyramid_depths: [2, 1, 0], relu_backbone: false}
  loss: {absent_weight: 0.0}  # every joint is scored, hidden or not
  decoding: {flip_test: true}
backbone: vit_small_patch14_dinov2.lvd142m
init: imagenet
threshold: 0.5
size: [208, 208]
batch_size: 96
schedule: {steps: 1900, warmup: 0.05, decay: 0.7}
optimizer: {lr: 0.001, backbone_lr: 0.15, early_lr: 0.1}
augment: {zoom: [0.7, 1.35], degrees: 70, colour: 0.7, blur: 0.05, cutout: 0.6, half_body: 0.0, empty: 0.0}
trainer: {memory_gb: 8}
