_target_: planjax.envs.tiger
