title: "MPN, Figure 6: cascade and skip connections"
recipe: mpn_coco
score: AP
columns: [AP]
notes:
  - The figure prints no values, and the text says only that cascade is better. The paper's figure here is its plain MPN-32.
rows:
  Cascade:
    set: {model.architecture.blocks: 32, model.architecture.attention: none, model.architecture.connection: cascade}
    paper: {Table 1: [70.5]}
  Skip:
    set: {model.architecture.blocks: 32, model.architecture.attention: none, model.architecture.connection: skip}
