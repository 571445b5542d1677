# @package _global_
# MPN: 24 MPBs (Figure 5).
model:
  architecture: {blocks: 24}
