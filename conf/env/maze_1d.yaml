_target_: planjax.envs.maze_1d
