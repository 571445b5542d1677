# @package _global_
# The paper's head and parse, on a trunk that already knows poses, so that minutes on a CPU give
# its ablations something to decode: -m --data COCO ablation=full,no_scale,no_global seed=0,1,2
defaults:
  - override /model: ppn

model:
  architecture: {widths: [256, 256]}
backbone: mobilenetv4_conv_small.e2400_r224_in1k
init: default
size: 512
schedule: {steps: 800, decay: 0.7}
optimizer: {kind: muon, lr: 0.004, frozen: 1.0}
augment: {person_size: 200, zoom: [0.4, 2.0], mosaic: 0.9, crop: 288, empty: 0.1}
trainer: {validations: 1}
