# Every key can be overridden on the command line: posekit train --data PATH size=320 minutes=20
defaults:
  - options/augment
  - _self_
  - model: ppn_fast
  - data: auto
  - trainer: auto
  - logger: wandb
  - callbacks: null
  - experiment: null
  - ablation: null
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

model:  # `posekit train --cfg job model=NAME` shows a model's options
  architecture: {}
  loss: {}
  decoding: {}
  criterion: null  # a loss of your own, named by its _target_
callbacks: {}      # Lightning callbacks by name, each with its _target_
ablation: full     # a change to the decoding alone, which needs no training of its own

seed: 0
backbone: null  # any timm name
size: auto      # PPN: a photo's longer side. MPN: the crop's height, or [width, height]
init: auto      # imagenet, random or default; auto takes the bundled weights where they fit
threshold: auto # the least score that `predict` reports; auto lowers 0.4 for a model that is still unsure
batch_size: 32  # over all devices

# The run's length. Give at most one; without any, the recipe's own holds, or one that suits the data.
steps: null
epochs: null
minutes: null

schedule:
  steps: null
  epochs: null
  warmup: 0.03  # shares of the run
  decay: 0.5    # the rate falls in a straight line over this last part
  final: 0.0    # to this share of the full rate

optimizer:
  kind: muon    # or adamw, adam, sgd
  lr: 0.002
  weight_decay: 0.05
  momentum: 0.9
  backbone_lr: 1.0  # the pretrained layers' rate, relative to lr, at their deep end
  early_lr: 1.0     # and at their first layer, relative to their deep end
  frozen: 0.0       # the share of a pretrained backbone's layers, from the first, that is not trained
  clip: 10.0
  ema: true         # keep an exponential moving average of the weights, and use it

augment:  # sampling/augmentation.py has the others, which are off
  zoom: [0.75, 1.3]
  degrees: 30
  rotate: 0.6
  shift: 0.08
  mirror: 0.5
  colour: 0.5
  blur: 0.03

hydra:
  output_subdir: null
  run:
    dir: .
  sweep:
    dir: ${oc.env:POSEKIT_SWEEP_DIR,runs/.sweeps}  # for the launcher's own files; --out sets it
    subdir: .
