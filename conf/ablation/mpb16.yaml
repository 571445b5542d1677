# @package _global_
# MPN: 16 MPBs (Figure 5).
model:
  architecture: {blocks: 16}
