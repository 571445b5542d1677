# @package _global_
defaults:
  - /options/ppn

model:
  name: ppn_fast
  method: ppn
  architecture:
    neck: pyramid
    stride: 8
    widths: [160, 96, 64]
    depths: [3, 2, 2]
    links: vector
    loss: entropy
  loss: {response: 3.0, offset: 1.0, person: 2.0, size: 0.5, limb: 0.7, presence: 0.5, focus: 0.0}
  decoding:
    proposal_threshold: 0.05
    snap_radius: 5.0  # wide, since pointing takes longer to learn than the parts do
    half_pull: 0.01

backbone: mobilenetv4_conv_small.e2400_r224_in1k
schedule:
  decay: 0.7
optimizer:
  lr: 0.008
  backbone_lr: 0.25
  frozen: 0.25
augment:
  degrees: 40
  empty: 0.1
  any_angle: auto
  crop: auto
