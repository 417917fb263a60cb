_target_: planjax.envs.DarkRoom
size: 9
steps: 20  # in an episode
goals: unseen  # by the teachers; or taught, or all
episodes: 8  # that a teacher spends on each goal
