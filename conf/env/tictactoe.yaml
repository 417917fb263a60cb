_target_: planjax.envs.TicTacToe
