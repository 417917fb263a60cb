# The paper as written: strict best-first, with no uniform mix.
defaults: [default, _self_]

wave: 1
cutoff: 0.001
mix: 0.0
floor: 0.0
