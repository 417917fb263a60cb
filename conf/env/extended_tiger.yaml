_target_: planjax.envs.extended_tiger
