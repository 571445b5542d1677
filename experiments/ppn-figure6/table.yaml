title: "PPN, Figure 6: accuracy against speed, beside the paper's validation set"
recipe: ppn_mpii
score: mAP
columns: [mAP]
timed: true
notes:
  - The figure prints no values. The scores are those of the paper's Table 5, and its text gives one speed, on a GTX 1080 Ti.
  - The paper's validation list of 343 images is not to be had. Runs on MPII score on the 350 groups of Nie et al.
rows:
  ResNet-18:
    set: {backbone: resnet18.tv_in1k}
    paper: {Table 5: [75.5]}
    paper_cost: {FPS: 180}
  ResNet-50:
    set: {backbone: resnet50.tv_in1k}
    paper: {Table 5: [78.1]}
  ResNet-101:
    set: {backbone: resnet101.tv_in1k}
    paper: {Table 5: [78.7]}
