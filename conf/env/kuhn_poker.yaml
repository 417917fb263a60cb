_target_: planjax.envs.kuhn_poker
