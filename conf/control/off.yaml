_target_: planjax.agent.control.Off
