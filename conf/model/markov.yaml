defaults:
  - override /evaluator@_global_.evaluator: reward  # it has no values

_target_: planjax.models.Markov
order: 2  # cycles
rows: 4096
prior: 0.05
