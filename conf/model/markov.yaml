# It has no values, so run it with evaluator=reward.
_target_: planjax.models.Markov
order: 2  # cycles
rows: 4096
prior: 0.05
