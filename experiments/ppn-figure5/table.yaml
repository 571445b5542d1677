title: "PPN, Figure 5: accuracy against speed, beside the paper's test set"
recipe: ppn_mpii
score: mAP
columns: [mAP]
timed: true
notes:
  - The figure prints no values. The scores are those of the paper's Table 4, and its text gives one speed, on a GTX 1080 Ti.
  - The paper's figures are on MPII's test set, whose labels are withheld. Runs on MPII score on a validation split.
rows:
  ResNet-18:
    set: {backbone: resnet18.tv_in1k}
    paper: {Table 4: [72.8]}
    paper_cost: {FPS: 180}
  ResNet-50:
    set: {backbone: resnet50.tv_in1k}
    paper: {Table 4: [75.9]}
  ResNet-101:
    set: {backbone: resnet101.tv_in1k}
    paper: {Table 4: [76.6]}
