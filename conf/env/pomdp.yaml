# @package _global_
discount: null  # the file's, where it is below 1
env:
  _target_: planjax.envs.pomdp
  file: ???
