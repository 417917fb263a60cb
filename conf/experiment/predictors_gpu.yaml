# @package _global_
defaults: [predictors, _self_]

seeds: 32
train:
  cycles: 25000
eval:
  cycles: 50000
  curve_cycles: 5000
hydra:
  sweeper:
    params:
      env: cheese_maze,maze,tiger,tictactoe
