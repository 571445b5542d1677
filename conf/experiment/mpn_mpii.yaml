# @package _global_
defaults:
  - mpn_coco
  - override /data: mpii

data: {metric: pckh}
model:
  decoding: {blur: 9}
