defaults:
  - auto

devices: auto  # every GPU of the machine
