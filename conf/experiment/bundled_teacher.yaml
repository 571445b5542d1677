# @package _global_
# Too large to bundle, but it learns far more from few photos, and passes that on.
defaults:
  - bundled_mpn

backbone: vit_small_patch14_dinov2.lvd142m
schedule: {steps: 3500, warmup: 0.05}
optimizer: {lr: 0.001, backbone_lr: 0.15, early_lr: 0.1}
