# @package _global_
# The default agent on others' environments. It needs the gymnasium extra, and popgym.
seed: 50
seeds: 5
eval:
  curve_cycles: 16  # an episode in each lane
log:
  intervals: 1

cases:
  frozen_lake: {env: gymnasium, env.id: FrozenLake-v1, train.cycles: 50000, eval.cycles: 24000}
  cart_pole: {env: gymnasium, env.id: CartPole-v1, train.cycles: 30000, eval.cycles: 8000}
  repeat_previous:
    env: gymnasium
    env.id: popgym-RepeatPreviousEasy-v0
    train.cycles: 60000
    eval.cycles: 3200

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      case: frozen_lake,cart_pole,repeat_previous
