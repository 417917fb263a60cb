# @package _global_
# The four MinAtar games, as gymnax has them. It needs the gymnax extra. Weights from along each run
# are also played without search.
defaults:
  - override /env: gymnax

seed: 50
seeds: 3
train:
  cycles: 500000
eval:
  cycles: 16  # an episode in each lane
  curve_cycles: 16
log:
  intervals: 1
evaluations: ["search.nodes=0,1 checkpoint=all"]

cases:
  asterix: {env.id: Asterix-MinAtar, discount: 0.97}
  breakout: {env.id: Breakout-MinAtar}
  freeway: {env.id: Freeway-MinAtar}
  space_invaders: {env.id: SpaceInvaders-MinAtar}

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      case: asterix,breakout,freeway,space_invaders
