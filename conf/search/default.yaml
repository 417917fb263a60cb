nodes: 32  # the root is one; 0 samples the predicted outputs
wave: null  # nodes per model call; null derives it from nodes and the layout
depth: null  # chunks on the longest path
priority: predicted  # or levin, uniform, flat
cutoff: 0.0
mix: 0.04
risk: 0.0  # -1 is the worst case, 0 the expectation and 1 the best case
floor: 0.01
