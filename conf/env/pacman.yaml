_target_: planjax.envs.Pacman
