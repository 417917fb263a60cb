_target_: planjax.models.oracle
points: 512  # beliefs at which values are solved
