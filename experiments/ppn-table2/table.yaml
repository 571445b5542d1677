title: "PPN, Table 2: the single-person network's cost and speed"
recipe: ppn_mpii_single
score: PCKh
columns: [PCKh]
timed: true
notes:
  - The paper's figures are on MPII's test set, whose labels are withheld. Runs on MPII score on a validation split.
  - The paper's network takes 384x384 to a 12x12 grid. It was timed in Caffe on a GTX 1080 Ti, at its fastest batch size.
rows:
  ResNet-18:
    set: {backbone: resnet18.tv_in1k}
    paper: {Table 2: [88.1]}
    paper_cost: {Parameters (M): 16, Multiply-adds (G): 6, FPS: 388}
