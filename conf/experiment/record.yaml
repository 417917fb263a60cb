# @package _global_
# Reward against experience on the nine classic environments. The agent is the default, and the
# shortest runs are also given to the mixture. Stored weights are played without search too.
seed: 40
seeds: 5
label: transformer
eval:
  cycles: 100000
  curve_cycles: 2000
log:
  intervals: 1
evaluations: ["search.nodes=0,1 checkpoint=all eval.cycles=2000"]

cases:
  record_maze_1d:
    env: maze_1d
    train.cycles: 250
    references: [[MC-AIXI-CTW, 250, 0.49]]
  record_biased_rps:
    env: biased_rps
    train.cycles: 500
    references: [[MC-AIXI-CTW, 500, 0.236], [MC-AIXI-CTW, 1000, 0.244]]
  record_grid_4x4:
    env: grid_4x4
    train.cycles: 500
    references: [[MC-AIXI-CTW, 500, 0.224], [MC-AIXI-CTW, 1000, 0.241]]
  record_cheese_maze:
    env: cheese_maze
    train.cycles: 2500
    references: [[MC-AIXI-CTW, 2500, 1.19], [MC-AIXI-CTW, 25000, 1.27]]
  record_tiger:
    env: tiger
    train.cycles: 10000
    references: [[MC-AIXI-CTW, 10000, -0.1], [MC-AIXI-CTW, 25000, 1.0]]
  record_kuhn_poker:
    env: kuhn_poker
    train.cycles: 25000
    references: [[MC-AIXI-CTW, 25000, 0.043], [MC-AIXI-CTW, 50000, 0.053]]
  record_extended_tiger:
    env: extended_tiger
    train.cycles: 25000
    references: [[MC-AIXI-CTW, 25000, 3.6], [MC-AIXI-CTW, 50000, 4.0]]
  record_tictactoe:
    env: tictactoe
    train.cycles: 100000
    references: [[MC-AIXI-CTW, 100000, 0.41], [MC-AIXI-CTW, 500000, 0.6]]
    eval.cycles: 30000
    seeds: 3
  record_pacman:
    env: pacman
    discount: 0.99
    train.cycles: 125000
    references: [['MC-AIXI-CTW, on its own maze', 25000, 0.3], ['MC-AIXI-CTW, on its own maze', 250000, 1.5]]
    eval.cycles: 30000
    seeds: 3
  mixture_maze_1d:
    env: maze_1d
    train.cycles: 250
    references: [[MC-AIXI-CTW, 250, 0.49]]
    model: mixture
    label: mixture
    eval.cycles: 16000
    eval.curve_cycles: 160
  mixture_biased_rps:
    env: biased_rps
    train.cycles: 500
    references: [[MC-AIXI-CTW, 500, 0.236], [MC-AIXI-CTW, 1000, 0.244]]
    model: mixture
    label: mixture
    eval.cycles: 16000
    eval.curve_cycles: 160
  mixture_grid_4x4:
    env: grid_4x4
    train.cycles: 500
    references: [[MC-AIXI-CTW, 500, 0.224], [MC-AIXI-CTW, 1000, 0.241]]
    model: mixture
    label: mixture
    eval.cycles: 16000
    eval.curve_cycles: 160

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      case: >-
        record_maze_1d,record_biased_rps,record_grid_4x4,record_cheese_maze,
        record_tiger,record_kuhn_poker,record_extended_tiger,record_tictactoe,record_pacman,
        mixture_maze_1d,mixture_biased_rps,mixture_grid_4x4
