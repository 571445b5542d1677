# @package _global_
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
  loss: {response: 2.0, offset: 0.5, person: 2.0, size: 0.5, limb: 2.0, presence: 0.5, focus: 2.0, spread: 0.75}
  decoding:
    proposal_threshold: 0.05
    snap_radius: 5.0  # wide, since pointing takes longer to learn than the parts do
    half_pull: 0.01
    nms_oks: 0.5
    use_scale: true
    use_global: true
    single_person: false
    max_proposals: 300

backbone: mobilenetv4_conv_small.e2400_r224_in1k
optimizer:
  lr: 0.004
  frozen: 0.25
augment:
  empty: 0.1
