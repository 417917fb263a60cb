_target_: planjax.agent.control.Scratch
bits: 1
