seed: 0
backbone: null
size: 32
init: auto
threshold: auto
batch_size: 2
steps: 4
epochs: null
minutes: null
schedule:
  steps: null
  epochs: null
  warmup: 0.03
  decay: 0.5
optimizer:
  kind: muon
  lr: 0.002
  weight_decay: 0
  momentum: 0.9
  backbone_lr: 1.0
  early_lr: 1.0
  frozen: 0.0
  clip: 10.0
  average: false
augment:
  zoom:
  - 0.75
  - 1.3
  degrees: 30
  rotate: 0.6
  shift: 0.08
  mirror: 0.5
  colour: 0.5
  blur: 0.03
  cutout: 0.3
  empty: 0.0
  half_body: 0.2
  person_size: null
  mosaic: 0.0
  crop: null
model:
  name: mpn
  method: mpn
  architecture:
    blocks: 1
    width: 8
    connection: cascade
    attention: sam_b
    residual: false
    logits: true
    head_width: 4
  loss:
    kind: null
    sigma: 2.0
    block_weight: 1.0
    absent_weight: 0.2
    teacher_weight: 0.5
  decoding:
    margin: 1.25
    flip_test: true
    blur: 5
    subpixel: dark
    joint_threshold: 0.2
    oks_nms: 0.9
data:
  path: null
  published: null
  metric: null
  split: null
  repeats: null
  set_aside: auto
  limit: null
trainer:
  accelerator: auto
  devices: 1
  nodes: 1
  parallel: 1
  precision: auto
  cuda_graph: true
  workers: auto
  memory_gb: 2
  save_minutes: 3
  validations: 1
  progress: true
logger:
  wandb: false
  every: 10
  online: false
  project: posekit
  entity: null
ablation: full
