# @package _global_
# MPN: no attention module (Table 1).
model:
  architecture: {attention: none}
