# @package _global_
# MPN: skip connections in place of the cascade (Figure 6).
model:
  architecture: {connection: skip}
