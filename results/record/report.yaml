title: How much experience does the default agent need?
caption: >-
  Nine classic partially observed environments, beside recurrent PPO on the same inputs and the
  published results of MC-AIXI-CTW. The three shortest lives are also given to the mixture of models.
order: [transformer, mixture, recurrent PPO, maze_1d, biased_rps, grid_4x4, cheese_maze, tiger,
  kuhn_poker, extended_tiger, tictactoe, pacman]
seeds: hide
figures:
  final: {seeds: show}
  eval_checkpoint:
    caption: Does search help? The runs searched 32 nodes; with one, the value head alone decides.
