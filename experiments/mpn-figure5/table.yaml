title: "MPN, Figure 5: the number of MPBs"
recipe: mpn_coco
score: AP
columns: [AP]
plot_against: {key: model.architecture.blocks, label: Number of MPBs}
notes:
  - The figure prints no values. The paper gives MPN-32 in its text, and MPN-16 in Table 3.
rows:
  MPN-8:
    set: {model.architecture.blocks: 8, model.architecture.attention: none}
  MPN-16:
    set: {model.architecture.blocks: 16, model.architecture.attention: none}
    paper: {Table 3: [68.8]}
  MPN-24:
    set: {model.architecture.blocks: 24, model.architecture.attention: none}
  MPN-32:
    set: {model.architecture.blocks: 32, model.architecture.attention: none}
    paper: {Table 3: [70.5]}
