# @package _global_
# Does the default agent learn? Only the environment and the length of life change.
seeds: 5
eval:
  cycles: 100000

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      case: cheese_maze_5k,tiger_20k,tictactoe_100k
