# metrics.csv only.
wandb: false
every: 10  # steps
