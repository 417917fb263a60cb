_target_: planjax.envs.grid_4x4
