# @package _global_
# Is a history of improvement continued, by prediction alone and with frozen weights?
defaults:
  - override /env: dark_room
  - override /evaluator: reward
  - override /search: prediction

seeds: 5
env:
  size: 5
  episodes: 4
model:
  context: 84  # four episodes, with their resets
  batch_tokens: 700
  weight_decay: 0.1
history:
  cycles: 160000
  updates: 3000
train:
  cycles: 0
  lanes: 32
  steps: 128
eval:
  cycles: 10240  # four episodes in each lane
  lanes: 128

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      history.teacher: learner,expert
