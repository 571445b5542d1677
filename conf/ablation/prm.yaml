# @package _global_
# MPN: RSN's pose refine machine in place of SAM (Table 1).
model:
  architecture: {attention: prm}
