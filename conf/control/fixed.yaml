_target_: planjax.agent.control.Fixed
span: 3  # cycles
