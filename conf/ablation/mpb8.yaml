# @package _global_
# MPN: 8 MPBs (Figure 5).
model:
  architecture: {blocks: 8}
