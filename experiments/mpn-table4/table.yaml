title: "MPN, Table 4: PCKh on MPII"
recipe: mpn_mpii
score: PCKh
columns: [Head, Shoulder, Elbow, Wrist, Hip, Knee, Ankle, PCKh]
notes:
  - The paper's figures are on MPII's test set, whose labels are withheld. Runs on MPII score on a validation split.
rows:
  MPN-32:
    set: {model.architecture.blocks: 32, model.architecture.attention: none}
    paper: {Table 4: [96.3, 94.6, 87.1, 80.7, 87.3, 82.2, 77.8, 87.2]}
  MPN-32 + SAM-B:
    set: {model.architecture.blocks: 32, model.architecture.attention: sam_b}
    paper: {Table 4: [96.4, 96.0, 90.7, 85.4, 89.8, 86.6, 82.1, 90.1]}
