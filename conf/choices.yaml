# The choices that need no file of their own, by group.
env:
  biased_rps: {_target_: planjax.envs.biased_rps}
  cheese_maze: {_target_: planjax.envs.cheese_maze}
  dark_room: {_target_: planjax.envs.DarkRoom}
  deep_sea: {_target_: planjax.envs.deep_sea}
  relay: {_target_: planjax.envs.relay}
  extended_tiger: {_target_: planjax.envs.extended_tiger}
  gambles: {_target_: planjax.envs.gambles}
  grid_4x4: {_target_: planjax.envs.grid_4x4}
  kuhn_poker: {_target_: planjax.envs.kuhn_poker}
  maze: {_target_: planjax.envs.maze}
  maze_1d: {_target_: planjax.envs.maze_1d}
  pacman: {_target_: planjax.envs.Pacman}
  recall: {_target_: planjax.envs.Recall}
  t_maze: {_target_: planjax.envs.TMaze}
  tictactoe: {_target_: planjax.envs.TicTacToe}
  tiger: {_target_: planjax.envs.tiger}
  two_boxes: {_target_: planjax.envs.TwoBoxes}

evaluator:
  leakback: {_target_: planjax.search.LeakbackEvaluator}
  precedent: {_target_: planjax.search.PrecedentEvaluator}
  reward: {_target_: planjax.search.RewardEvaluator}
  value: {_target_: planjax.search.ValueEvaluator}

explore:
  novelty: {_target_: planjax.agent.Novelty}
  random: {_target_: planjax.agent.Random}

control:
  fixed: {_target_: planjax.agent.control.Fixed}
  forget: {_target_: planjax.agent.control.Forget}
  "off": {_target_: planjax.agent.control.Off}
  scratch: {_target_: planjax.agent.control.Scratch}
  span: {_target_: planjax.agent.control.Span}

search:
  default: {}
  paper: {wave: 1, cutoff: 0.001, mix: 0.0, floor: 0.0, temperature: 0.0}  # strict best-first
  prediction: {nodes: 0}  # no search: sample the outputs that the model expects
