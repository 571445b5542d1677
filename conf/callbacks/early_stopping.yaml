# Stops after three validations without a gain. Raise trainer.validations to look more often.
early_stopping:
  _target_: pytorch_lightning.callbacks.EarlyStopping
  monitor: val/score
  mode: max
  patience: 3
