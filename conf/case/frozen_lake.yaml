# @package _global_
defaults:
  - override /env: gymnasium

env:
  id: FrozenLake-v1
train:
  cycles: 50000
eval:
  cycles: 24000
