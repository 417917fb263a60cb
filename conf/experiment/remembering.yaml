# @package _global_
# Does the agent remember with no more than a budget, and can it keep notes?
seed: 50
seeds: 5
train:
  cycles: 20000
eval:
  curve_cycles: 1000
log:
  intervals: 1
evaluations: ["search.nodes=0,1 checkpoint=all eval.cycles=1000"]

cases:
  recall_span: {env: recall, control: span}
  t_maze_off: {env: t_maze}
  relay_scratch:
    {env: relay, control: scratch, model.context: 1, model.summary: 0, train.cycles: 30000}
  relay_off: {env: relay, model.context: 1, model.summary: 0, train.cycles: 30000}

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      case: recall_span,t_maze_off,relay_scratch,relay_off
