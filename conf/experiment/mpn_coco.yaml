# @package _global_
# The Multistage Polymerization Network, section 4.1. The paper gives no length; 210 epochs is ours.
defaults:
  - override /model: mpn
  - override /data: coco

model:
  architecture: {blocks: 32, logits: false}
  loss: {absent_weight: 0.0}
  decoding: {flip_test: true, blur: 5, subpixel: quarter, joint_threshold: 0.0}
size: [192, 256]
batch_size: 16
schedule: {epochs: 210, warmup: 0.0, decay: 1.0}
optimizer: {kind: adam, lr: 0.0005, weight_decay: 0.00001, clip: null, ema: false}
# The paper scales the box by 0.7 to 1.35, which magnifies the person by the inverse.
augment: {zoom: [0.74, 1.43], degrees: 45, rotate: 1.0, shift: 0.0, colour: 0.0, blur: 0.0, half_body: 0.0, cutout: 0.0}
