_target_: planjax.envs.TwoBoxes
