# @package _global_
# The bundled mpn_fast: --data COCO --data LSP --data LSP_EXTENDED --teacher RUN, a run of bundled_teacher
defaults:
  - override /model: mpn_fast

data: {repeats: [2, 2, 1], set_aside: 0.05}
init: imagenet
threshold: 0.5  # the lowest that found nobody in the set-aside photos without people
size: [192, 256]
batch_size: 96
schedule: {steps: 4400, warmup: 0.03, decay: 0.7}
optimizer: {lr: 0.0015}
augment: {zoom: [0.7, 1.4], degrees: 45, rotate: 0.6, shift: 0.08, colour: 0.7, blur: 0.05, cutout: 0.6, half_body: 0.25, empty: 0.06}
trainer: {memory_gb: 8}
