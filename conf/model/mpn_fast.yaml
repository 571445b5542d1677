# @package _global_
defaults:
  - mpn

model:
  name: mpn_fast
  architecture:
    blocks: 2
    width: 128
    residual: true
  loss: {block_weight: 0.3}
  decoding: {flip_test: false}

backbone: convnext_pico.d1_in1k
batch_size: 32
optimizer:
  lr: 0.001
  backbone_lr: 0.5
  early_lr: 0.3
augment:
  empty: 0.05
  any_angle: auto
