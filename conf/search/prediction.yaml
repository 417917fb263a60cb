# No search: sample the outputs that the model expects.
defaults: [default, _self_]

nodes: 0
