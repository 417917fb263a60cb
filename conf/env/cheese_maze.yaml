_target_: planjax.envs.cheese_maze
