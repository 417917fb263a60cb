# @package _global_
# Does more search earn more? Agents part of the way through learning some games are played
# with the same weights and other budgets. It needs the gymnax extra.
defaults:
  - override /env: gymnax

seed: 30
seeds: 3
train:
  cycles: 40000
eval:
  cycles: 3000
  curve_cycles: 16  # an episode in each lane
log:
  intervals: 0
evaluations: ["search.nodes=0,1,4,64"]

cases:
  lookahead_asterix: {env.id: Asterix-MinAtar}
  lookahead_breakout: {env.id: Breakout-MinAtar}
  lookahead_invaders: {env.id: SpaceInvaders-MinAtar}
  lookahead_catch: {env.id: Catch-bsuite, train.cycles: 1500, seeds: 10}

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      case: lookahead_asterix,lookahead_breakout,lookahead_invaders,lookahead_catch
