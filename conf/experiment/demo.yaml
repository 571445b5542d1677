# @package _global_
# `make demo`. It starts from the bundled weights, so it needs no download.
defaults:
  - override /model: ppn_fast
  - override /data: figures

size: 128
batch_size: 16
schedule: {steps: 500}
trainer: {validations: 2}
