# @package _global_
discount: null  # the adapter's, 0.99
env:
  _target_: planjax.envs.gymnasium
  id: ???
  options: {}  # for gymnasium.make
  bins: 16  # for each real number of an observation
  action_bins: 5  # for each real number of an action
  reward_codes: 32  # distinct rewards that are coded exactly
