_target_: planjax.models.GRU
width: 48
context: 16  # cycles that gradients flow back through
