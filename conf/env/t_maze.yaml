_target_: planjax.envs.TMaze
length: 12
shortest: 2  # null makes every corridor full length
