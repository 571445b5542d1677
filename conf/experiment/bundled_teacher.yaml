# @package _global_
# Labels the photos that the bundled models learn from. It is too large to bundle, but learns far more
# from few photos.
defaults:
  - bundled_accurate

backbone: vit_large_patch14_dinov2.lvd142m
threshold: 0.4
batch_size: 64
schedule: {steps: 2000, warmup: 0.04}
optimizer: {backbone_lr: 0.1, early_lr: 0.15, frozen: 0.25}
augment: {empty: 0.03}
