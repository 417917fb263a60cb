_target_: planjax.models.Mixture
members: [tiny, ctw]  # names of models, or mappings such as {name: tiny, width: 32}
memory: 2000  # cycles over which a member's record fades by a factor of e
