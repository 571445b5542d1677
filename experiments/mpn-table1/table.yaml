title: "MPN, Table 1: attention modules"
recipe: mpn_coco
score: AP
columns: [AP]
rows:
  No attention:
    set: {model.architecture.blocks: 32, model.architecture.attention: none}
    paper: {Table 1: [70.5]}
  PRM:
    set: {model.architecture.blocks: 32, model.architecture.attention: prm}
    paper: {Table 1: [71.7]}
  SCARB:
    set: {model.architecture.blocks: 32, model.architecture.attention: scarb}
    paper: {Table 1: [71.9]}
  SAM:
    set: {model.architecture.blocks: 32, model.architecture.attention: sam_b}
    paper: {Table 1: [72.3]}
