title: "PPN, Table 1: PCKh on MPII's single people"
recipe: ppn_mpii_single
score: PCKh
columns: [Head, Shoulder, Elbow, Wrist, Hip, Knee, Ankle, PCKh]
notes:
  - The paper's figures are on MPII's test set, whose labels are withheld. Runs on MPII score on a validation split.
rows:
  ResNet-18:
    set: {backbone: resnet18.tv_in1k}
    paper: {Table 1: [97.9, 95.3, 89.1, 83.5, 87.9, 82.7, 76.2, 88.1]}
