# @package _global_
# The paper's network. experiment=mpn_coco has the paper's recipe and test protocol.
model:
  name: mpn
  method: mpn
  architecture:
    blocks: 8
    width: 104
    connection: cascade
    attention: sam_b
    residual: false
    logits: true
    head_width: 64
  loss: {kind: null, sigma: 2.0, block_weight: 1.0, absent_weight: 0.2, teacher_weight: 0.5}
  decoding: {margin: 1.25, flip_test: true, blur: 5, subpixel: dark, joint_threshold: 0.2, oks_nms: 0.9}

batch_size: 16
augment:
  half_body: 0.2
  cutout: 0.3
