title: "MPN, Table 2: the place of SAM's shuffle"
recipe: mpn_coco
score: AP
columns: [AP]
notes:
  - The paper gives one figure a row and no spread, so its 0.1 between SAM-A and SAM-B may be chance.
rows:
  No attention:
    set: {model.architecture.blocks: 32, model.architecture.attention: none}
    paper: {Table 2: [70.5]}
  SAM-A:
    set: {model.architecture.blocks: 32, model.architecture.attention: sam_a}
    paper: {Table 2: [72.2]}
  SAM-B:
    set: {model.architecture.blocks: 32, model.architecture.attention: sam_b}
    paper: {Table 2: [72.3]}
