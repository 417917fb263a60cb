# @package _global_
# Is a history of improvement continued, by prediction alone and with frozen weights?
defaults:
  - override /env: dark_room
  - override /evaluator: reward
  - override /search: prediction

seed: 50
seeds: 5
env:
  episodes: 10
model:
  context: 84  # four episodes, with their resets
  batch_tokens: 700
  weight_decay: 0.1
history:
  cycles: 400000
  updates: 4000
train:
  cycles: 0
  lanes: 32
  steps: 128
eval:
  cycles: 40960  # sixteen episodes in each lane
  lanes: 128

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      history.teacher: learner,expert
