_target_: planjax.agent.control.Span
spans: [3]  # cycles; the whole of model.context is on offer too
price: 0.002  # for each key beyond the narrowest span
