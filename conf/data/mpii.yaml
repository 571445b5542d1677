defaults:
  - auto

path: data/mpii
published: http://human-pose.mpi-inf.mpg.de (the images, the annotations, and groups_v12.mat from the evaluation toolkit)
