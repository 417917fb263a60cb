# @package _global_
# The default agent on others' environments. It needs the gymnasium extra, and popgym.
seeds: 5
eval:
  curve_cycles: 16  # an episode in each lane
log:
  intervals: 1

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      case: frozen_lake,cart_pole,repeat_previous
