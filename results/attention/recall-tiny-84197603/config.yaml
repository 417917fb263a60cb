seed: 50
seeds: 5
discount: 0.95
init: null
evaluations: []
label: null
references: []
env:
  name: recall
  _target_: planjax.envs.Recall
  distance: 64
  rate: 0.1
model:
  name: tiny
  _target_: planjax.models.Transformer
  chunk_bits: 8
  frames: null
  width: null
  layers: 1
  heads: 4
  head_dim: 16
  context: 72
  summary: 32
  dtype: float32
  batch_tokens: null
  learning_rate: null
  value_weight: null
  trace: null
  on_policy: null
  weight_decay: 0.1
  averaging: 0.97
  reward_weight: 8.0
  query_decay: 1.0
  early_decay: null
  memory_decay: 20.0
  gap_decay: 1.0
  context_dropout: 0.8
evaluator:
  name: value
  _target_: planjax.search.ValueEvaluator
control:
  name: span
  _target_: planjax.agent.control.Span
  spans:
  - 3
  price: 0.002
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
  cycles: 50000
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
  cycles: 20000
  curve_cycles: 500
  lanes: 16
  warm_up: 32
  overtime: 10000
log:
  intervals: 1
  checkpoint_seconds: 30.0
  tensorboard: false
  wandb: false
runtime:
  memory_gb: null
  deterministic: false
  compile_cache: true
