defaults:
  - wandb

wandb: false  # metrics.csv only
