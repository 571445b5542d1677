# @package _global_
# MPN: 32 MPBs (Figure 5).
model:
  architecture: {blocks: 32}
