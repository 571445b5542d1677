# @package _global_
# Pose Proposal Networks, section 4.2: the single-person task.
defaults:
  - ppn_mpii

data: {metric: pckh}
model:
  loss: {limb: 0.0}
  decoding: {single_person: true}
schedule: {steps: 130000, final: 0.5}  # Eq. 17 reaches 0 only at step 260,000
augment: {zoom: [1.0, 2.0]}
