# @package _global_
# Learning from 2,000 cycles of good play alone. Record them first:
# planjax run model=oracle train.cycles=2000 train.explore_start=0 train.explore_end=0 out=runs/teacher
seed: 50
seeds: 5
history:
  file: runs/teacher
train:
  cycles: 0
evaluations: ["search.nodes=0"]

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      evaluator: value,precedent
