"""Recurrent PPO on the environments of a sweep, as references for its report.

    pip install sb3-contrib
    python experiments/ppo.py runs/record

It gets each run's cycles, ten times over on Pacman. It sees what the agent sees: the observation,
its last action and its last reward. It is scored with the better of its sampled and its greedy
policy. `tuning.py` says how it is tuned.
"""

import argparse
import functools
import math
from pathlib import Path
from typing import Any

import baseline
import gymnasium
import numpy as np
import torch
from sb3_contrib import RecurrentPPO
from stable_baselines3.common.vec_env import VecEnv
from tuning import Settings

from planjax.envs import Env

CHOICES = {
    "learning_rate": (1e-2, 1e-3, 3e-3, 3e-2),
    "gamma": (0.95, 0.5, 0.8, 0.99),
    "gae_lambda": (0.8, 0.5, 0.95),
    "ent_coef": (0.01, 0.0, 0.05),
    "n_epochs": (10, 4),
    "clip_range": (0.2, 0.5),
    "width": (64, 32, 128),
}


class Lanes(VecEnv):
    """`baseline.Lanes`, as Stable-Baselines3 wants them."""

    render_mode = None

    def __init__(self, env: Env, *, lanes: int, seed: int) -> None:
        self._lanes = baseline.Lanes(env, lanes=lanes, seed=seed)
        space = gymnasium.spaces.Box(0, 1, self._lanes.first.shape[1:])
        super().__init__(lanes, space, gymnasium.spaces.Discrete(env.spec.actions))

    def reset(self) -> np.ndarray:
        return self._lanes.first.copy()

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> Any:
        ended = np.zeros(self.num_envs, bool)
        return *self._lanes.step(self._actions), ended, [{} for _ in ended]

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        return [getattr(self, attr_name)] * self.num_envs

    def _unsupported(self, *arguments: Any, **options: Any) -> Any:
        raise NotImplementedError

    close = set_attr = env_method = env_is_wrapped = _unsupported


def score(env: Env, settings: Settings, *, cycles: int, seed: int, eval_steps: int) -> float:
    # Rollouts grow with the square root of the budget, so that a small one still has many updates.
    rollout = 2 ** math.ceil(math.log2(cycles) / 2)
    steps, settings = min(16, rollout // 2), dict(settings)
    rate, width = settings.pop("learning_rate"), settings.pop("width")
    agent = RecurrentPPO(
        "MlpLstmPolicy",
        Lanes(env, lanes=rollout // steps, seed=seed),
        learning_rate=lambda left: rate * left,
        n_steps=steps,
        batch_size=rollout,
        policy_kwargs={"lstm_hidden_size": width, "shared_lstm": False, "net_arch": [width]},
        seed=seed,
        **settings,
    ).learn(cycles)
    policies = (functools.partial(agent.predict, deterministic=greedy) for greedy in (False, True))
    return max(baseline.evaluate(policy, env, seed=seed, steps=eval_steps) for policy in policies)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="a sweep, such as that of experiment=record")
    folder = parser.parse_args().folder
    torch.set_num_threads(1)
    baseline.add_references(folder, baseline.Rival("recurrent PPO", CHOICES, score))


if __name__ == "__main__":
    main()
