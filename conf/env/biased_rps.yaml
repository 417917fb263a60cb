_target_: planjax.envs.biased_rps
