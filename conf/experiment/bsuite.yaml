# @package _global_
# Memory, deep exploration and credit assignment in one agent. It needs the gymnax extra.
# experiments/bsuite.py scores the runs.
seed: 50
seeds: 3
eval:
  cycles: 2000
  curve_cycles: 64
log:
  intervals: 20
evaluations: ["search.nodes=0,1 checkpoint=all eval.cycles=64"]

cases:
  bsuite_memory:
    env: gymnax
    env.id: MemoryChain-bsuite
    env.options.memory_length: 60
    model.context: 64
    train.cycles: 150000
  bsuite_deep_sea: {env: deep_sea, env.size: 30, train.cycles: 120000}
  bsuite_umbrella:
    env: gymnax
    env.id: UmbrellaChain-bsuite
    env.options: {chain_length: 20, n_distractor: 100}
    train.cycles: 100000

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      case: bsuite_memory,bsuite_deep_sea,bsuite_umbrella
