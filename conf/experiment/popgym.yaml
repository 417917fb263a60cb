# @package _global_
# Memory tasks from POPGym. It needs the gymnasium extra, and popgym==1.0.7. Where an action bears on
# nothing but its own reward, the discount is 0.
defaults:
  - override /env: gymnasium

seed: 50
seeds: 3
discount: 0
eval:
  cycles: 12800
  curve_cycles: 16  # an episode in each lane
log:
  intervals: 1
evaluations: ["search.nodes=0,1 checkpoint=all eval.cycles=16", "search.nodes=0,1"]

cases:
  repeat_medium: {env.id: popgym-RepeatPreviousMedium-v0, model.context: 40, train.cycles: 40000}
  repeat_hard: {env.id: popgym-RepeatPreviousHard-v0, model.context: 72, train.cycles: 60000}
  autoencode: {env.id: popgym-AutoencodeEasy-v0, model.context: 104, train.cycles: 40000}
  count_recall: {env.id: popgym-CountRecallEasy-v0, model.context: 52, train.cycles: 300000}
  higher_lower: {env.id: popgym-HigherLowerEasy-v0, train.cycles: 60000, eval.cycles: 51200}
  bandit:
    env.id: popgym-MultiarmedBanditEasy-v0
    model.context: 32
    train.cycles: 500000
    eval.cycles: 51200

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      case: repeat_medium,repeat_hard,autoencode,count_recall,higher_lower,bandit
