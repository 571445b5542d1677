title: "MPN, Table 3: COCO"
recipe: mpn_coco
score: AP
columns: [AP, AP50, AP75, APM, APL]
notes:
  - The paper heads this table test-dev, but repeats its validation figures. Runs on COCO score on val2017.
rows:
  MPN-16:
    set: {model.architecture.blocks: 16, model.architecture.attention: none}
    paper: {Table 3: [68.8, 87.8, 75.9, 66.1, 74.3]}
  MPN-32:
    set: {model.architecture.blocks: 32, model.architecture.attention: none}
    paper: {Table 3: [70.5, 88.5, 77.5, 67.5, 76.5]}
  MPN-32 + SCARB:
    set: {model.architecture.blocks: 32, model.architecture.attention: scarb}
    paper: {Table 3: [71.9, 89.2, 78.8, 69.1, 77.8]}
  MPN-32 + SAM-B:
    set: {model.architecture.blocks: 32, model.architecture.attention: sam_b}
    paper: {Table 3: [72.3, 89.2, 79.4, 69.4, 78.3]}
