_target_: planjax.envs.Recall
distance: 6  # keep model.context above it
rate: 0.1
