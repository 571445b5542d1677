defaults:
  - auto

parallel: auto  # with -m, one job on each GPU
