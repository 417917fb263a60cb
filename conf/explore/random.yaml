_target_: planjax.agent.Random
