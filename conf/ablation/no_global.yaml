# @package _global_
ablation: no_global
model:
  decoding: {use_global: false}
