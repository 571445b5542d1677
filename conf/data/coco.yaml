defaults:
  - auto

path: data/coco
published: https://cocodataset.org/#download (train2017, val2017 and their annotations)
