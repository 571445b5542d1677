# @package _global_
defaults:
  - mpn

model:
  name: accurate
  architecture:
    blocks: 2
    width: 128
    residual: true
  loss: {block_weight: 0.3}

backbone: vit_small_patch14_dinov2.lvd142m
batch_size: 32
optimizer:
  lr: 0.001
  backbone_lr: 0.15
  early_lr: 0.2
  frozen: 0.3
augment:
  empty: 0.05
  any_angle: auto
