defaults:
  - auto

path: figures
