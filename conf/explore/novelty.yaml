_target_: planjax.agent.Novelty
familiar: 2.0  # occurrences over which a goal's strength falls by a factor of e
leak: 0.95  # the share of that strength that crosses each link
rows: 4096  # observations that it can hold
slots: 4
sweeps: 8
