_target_: planjax.agent.control.Forget
memory: 8  # cycles
price: 0.01  # for each cycle that is kept
