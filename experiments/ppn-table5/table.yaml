title: "PPN, Table 5: the parse's ablations"
recipe: ppn_mpii
score: mAP
columns: [Head, Shoulder, Elbow, Wrist, Hip, Knee, Ankle, mAP]
notes:
  - The ablations change only the decoding, so one training serves a backbone's three rows.
  - The paper's validation list of 343 images is not to be had. Runs on MPII score on the 350 groups of Nie et al.
rows:
  ResNet-18, full:
    set: {backbone: resnet18.tv_in1k, ablation: full}
    paper: {Table 5: [92.8, 90.7, 78.8, 66.9, 77.0, 63.5, 58.4, 75.5]}
  ResNet-18, w/o scale:
    set: {backbone: resnet18.tv_in1k, ablation: no_scale}
    paper: {Table 5: [88.6, 88.0, 75.6, 64.6, 74.2, 60.8, 55.3, 72.4]}
  ResNet-18, w/o glob.:
    set: {backbone: resnet18.tv_in1k, ablation: no_global}
    paper: {Table 5: [91.8, 90.1, 77.7, 63.9, 76.7, 61.5, 51.7, 73.3]}
  ResNet-50, full:
    set: {backbone: resnet50.tv_in1k, ablation: full}
    paper: {Table 5: [93.8, 91.9, 81.4, 71.5, 77.6, 69.8, 60.3, 78.1]}
  ResNet-50, w/o scale:
    set: {backbone: resnet50.tv_in1k, ablation: no_scale}
    paper: {Table 5: [91.1, 89.4, 79.4, 68.9, 75.8, 67.1, 59.7, 75.9]}
  ResNet-50, w/o glob.:
    set: {backbone: resnet50.tv_in1k, ablation: no_global}
    paper: {Table 5: [93.3, 92.2, 81.4, 69.7, 77.8, 70.2, 58.1, 77.5]}
  ResNet-101, full:
    set: {backbone: resnet101.tv_in1k, ablation: full}
    paper: {Table 5: [93.4, 91.2, 81.8, 72.2, 78.8, 70.5, 62.9, 78.7]}
  ResNet-101, w/o scale:
    set: {backbone: resnet101.tv_in1k, ablation: no_scale}
    paper: {Table 5: [91.6, 90.0, 80.1, 70.4, 78.5, 68.8, 62.9, 77.5]}
  ResNet-101, w/o glob.:
    set: {backbone: resnet101.tv_in1k, ablation: no_global}
    paper: {Table 5: [93.2, 91.6, 81.8, 71.0, 79.6, 70.5, 61.4, 78.4]}
