title: "PPN, Tables 3 and 4: multi-person AP by backbone"
recipe: ppn_mpii
score: mAP
columns: [Head, Shoulder, Elbow, Wrist, Hip, Knee, Ankle, U.Body, L.Body, mAP]
notes:
  - The paper's figures are on MPII's test set, whose labels are withheld. Runs on MPII score on a validation split.
  - The paper's Table 3 is on 288 of the test images, and its Table 4 on all of them.
  - The paper's L.Body is as printed, the mean of Knee, Ankle and mAP. posekit's is that of Hip, Knee and Ankle.
rows:
  ResNet-18:
    set: {backbone: resnet18.tv_in1k}
    paper:
      Table 3: [94.0, 91.6, 80.7, 68.1, 75.0, 65.5, 61.3, 83.6, 67.8, 76.6]
      Table 4: [93.2, 89.0, 74.9, 62.4, 72.2, 62.6, 55.4, 79.9, 63.6, 72.8]
  ResNet-50:
    set: {backbone: resnet50.tv_in1k}
    paper:
      Table 3: [95.6, 92.5, 82.4, 73.6, 76.2, 71.1, 64.1, 86.0, 71.5, 79.4]
      Table 4: [93.7, 90.1, 78.0, 68.0, 74.9, 67.2, 59.3, 82.5, 67.5, 75.9]
  ResNet-101:
    set: {backbone: resnet101.tv_in1k}
    paper:
      Table 3: [95.2, 92.2, 83.2, 73.8, 74.8, 71.3, 63.4, 86.1, 71.3, 79.1]
      Table 4: [93.9, 90.2, 79.0, 68.7, 74.8, 68.7, 60.5, 83.0, 68.6, 76.6]
