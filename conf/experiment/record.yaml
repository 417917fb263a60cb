# @package _global_
# Reward against experience on the nine classic environments. The agent is the default,
# and the shortest lives are also given to the mixture.
seeds: 5
label: transformer
eval:
  cycles: 100000
  curve_cycles: 2000
log:
  intervals: 1

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      case: >-
        record_maze_1d,record_biased_rps,record_grid_4x4,record_cheese_maze,
        record_tiger,record_kuhn_poker,record_extended_tiger,record_tictactoe,record_pacman,
        mixture_maze_1d,mixture_biased_rps,mixture_grid_4x4
