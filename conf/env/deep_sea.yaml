_target_: planjax.envs.deep_sea
size: 14
seed: 0  # picks which action goes right in each cell
