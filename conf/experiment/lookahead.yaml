# @package _global_
# Does more search earn more? Agents part of the way through learning MinAtar's games are played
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

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      env.id: Asterix-MinAtar,Breakout-MinAtar,SpaceInvaders-MinAtar
