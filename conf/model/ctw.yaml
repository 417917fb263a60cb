defaults:
  - override /evaluator@_global_.evaluator: reward  # it has no values

_target_: planjax.models.CTW
depth: 32  # bits
rows: 2048  # nodes at each depth, for each bit of a chunk
prior: 0.5
