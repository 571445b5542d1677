# Logs the rate of each group of layers.
lr_monitor:
  _target_: pytorch_lightning.callbacks.LearningRateMonitor
