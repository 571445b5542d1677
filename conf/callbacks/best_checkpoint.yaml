# Keeps checkpoints/best.ckpt in the run's folder, beside last.ckpt.
best_checkpoint:
  _target_: pytorch_lightning.callbacks.ModelCheckpoint
  monitor: val/score
  mode: max
  filename: best
