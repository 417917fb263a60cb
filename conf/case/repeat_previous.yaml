# @package _global_
defaults:
  - override /env: gymnasium

env:
  id: popgym-RepeatPreviousEasy-v0
train:
  cycles: 60000
eval:
  cycles: 3200
