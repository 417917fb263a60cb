seed: 0
seeds: 5
discount: 0.95
init: null
evaluations: []
label: null
references: []
env:
  name: biased_rps
  _target_: planjax.envs.biased_rps
model:
  name: ctw
  _target_: planjax.models.CTW
  chunk_bits: 8
  depth: 32
  rows: 2048
  prior: 0.5
evaluator:
  name: reward
  _target_: planjax.search.RewardEvaluator
  beyond: null
control:
  name: 'off'
  _target_: planjax.agent.control.Off
explore:
  name: random
  _target_: planjax.agent.Random
search:
  nodes: 32
  wave: null
  depth: null
  priority: predicted
  cutoff: 0.0
  mix: 0.04
  risk: 0.0
  floor: 0.01
  support: null
train:
  cycles: 1000
  lanes: 8
  steps: 4
  updates_per_cycle: 0.25
  least_updates: 600
  inherited: 0
  history: 131072
  recent: 0.1
  recent_replay: 0.25
  explore_start: 1.0
  explore_end: 0.1
  explore_share: 0.5
  explore_weight: 0.0
  open_share: 0.3
history:
  file: null
  teacher: null
  cycles: null
  updates: null
eval:
  cycles: 20000
  curve_cycles: 16
  lanes: 16
  warm_up: 4
  overtime: 1000
log:
  intervals: 1
  checkpoint_seconds: 30.0
  tensorboard: false
runtime:
  memory_gb: null
  deterministic: false
  compile_cache: true
