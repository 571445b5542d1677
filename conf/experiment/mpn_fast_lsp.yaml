# @package _global_
# The LSP benchmark, with no other pose data: --data LSP --data LSP_EXTENDED
defaults:
  - bundled_teacher

data: {repeats: [3, 1], set_aside: auto}
model:
  loss: {absent_weight: 0.0}  # every joint is scored, hidden or not
  decoding: {flip_test: true}
size: [208, 208]
schedule: {steps: 1900}
augment: {zoom: [0.7, 1.35], degrees: 70, half_body: 0.0, empty: 0.0}
