# @package _global_
ablation: no_scale
model:
  decoding: {use_scale: false}
