_target_: planjax.envs.maze
size: 5  # cells along each side
seed: 0  # picks the walls and the goal
