# @package _global_
# The paper's network. experiment=mpn_coco has the paper's recipe and test protocol.
# methods/mpn/options.py has the options that are not listed.
defaults:
  - /options/mpn

model:
  name: mpn
  method: mpn
  decoding: {flip_test: true}

batch_size: 16
augment:
  half_body: 0.2
  cutout: 0.3
