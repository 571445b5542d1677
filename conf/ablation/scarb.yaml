# @package _global_
# MPN: an attention residual bottleneck in place of SAM (Table 1).
model:
  architecture: {attention: scarb}
