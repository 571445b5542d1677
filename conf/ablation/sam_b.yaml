# @package _global_
# MPN: SAM with the shuffle first (Table 2).
model:
  architecture: {attention: sam_b}
