# @package _global_
# The default agent on tasks that others publish on. It needs the gymnax and gymnasium extras, and
# minigrid. Weights from along each run are also played without search.
seed: 20
seeds: 3
eval:
  cycles: 4000
  curve_cycles: 8  # an episode in each lane
  lanes: 8
log:
  intervals: 1
evaluations: ["search.nodes=0,1 checkpoint=all eval.cycles=8"]

cases:
  standard_cart_pole:
    {env: gymnax, env.id: CartPole-v1, train.cycles: 30000, env.best_score: 500, seeds: 10}
  standard_acrobot: {env: gymnax, env.id: Acrobot-v1, train.cycles: 50000}
  standard_catch: {env: gymnax, env.id: Catch-bsuite, train.cycles: 5000, env.best_score: 1}
  standard_breakout: {env: gymnax, env.id: Breakout-MinAtar, train.cycles: 100000}
  standard_taxi: {env: gymnasium, env.id: Taxi-v4, train.cycles: 100000}
  standard_cliff:
    env: gymnasium
    env.id: CliffWalking-v1
    env.options.max_episode_steps: 200
    train.cycles: 20000
  standard_door_key:
    env: gymnasium
    env.id: MiniGrid-DoorKey-5x5-v0
    env.keys: [image]
    discount: 0.9
    train.cycles: 30000
    eval.cycles: 1000

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      case: >-
        standard_cart_pole,standard_acrobot,standard_catch,standard_breakout,
        standard_taxi,standard_cliff,standard_door_key
