defaults:
  - csv

tensorboard: true  # in the run's tensorboard/
