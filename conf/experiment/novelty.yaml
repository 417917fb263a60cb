# @package _global_
# Do novelty goals find what random exploration cannot?
defaults:
  - override /env: deep_sea

seed: 50
seeds: 5
train:
  cycles: 28000  # 2,000 episodes
eval:
  cycles: 224
  curve_cycles: 224

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      explore: novelty,random
