_target_: planjax.envs.gambles
