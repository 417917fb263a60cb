seed: 50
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
  frames: null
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
  name: novelty
  _target_: planjax.agent.Novelty
  curious: 0.4
  familiar: 2.0
  leak: 0.95
  rows: 4096
  sweeps: 4
search:
  nodes: null
  wave: null
  depth: null
  priority: predicted
  cutoff: 0.0
  mix: 0.04
  risk: 0.0
  floor: 0.01
  trust: null
  temperature: null
  support: null
train:
  cycles: 1000
  lanes: 8
  steps: 4
  updates_per_cycle: null
  least_updates: 600
  inherited: 0
  history: 131072
  recent: 0.1
  recent_replay: 0.25
  explore_start: 1.0
  explore_end: 0.03
  explore_share: null
  explore_weight: 0.0
  open_share: 0.3
history:
  file: null
  teacher: null
  cycles: null
  updates: null
eval:
  cycles: 10000
  curve_cycles: 1000
  lanes: 16
  warm_up: 32
  overtime: 10000
log:
  intervals: 10
  checkpoint_seconds: 30.0
  tensorboard: false
  wandb: false
runtime:
  memory_gb: null
  deterministic: false
  compile_cache: true
