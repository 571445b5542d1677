# @package _global_
# MPN: SAM with the shuffle between its two gates (Table 2).
model:
  architecture: {attention: sam_a}
