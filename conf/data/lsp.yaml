defaults:
  - auto

path: data/lsp
published: http://sam.johnson.io/research/lsp.html
