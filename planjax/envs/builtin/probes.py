"""Small worlds that each put one question to an agent."""

import random
from typing import Annotated, Any

import numpy as np
from annotated_types import Ge, Le

from planjax.envs.tabular import Branch, Tabular
from planjax.settings import Count


def deep_sea(size: Annotated[int, Ge(2), Le(64)] = 14, seed: Count = 0) -> Tabular:
    """Osband et al.'s bsuite task: only a dive that goes right at every step finds the treasure.

    Going right has a small cost, and which action does so is drawn for each cell from `seed`.
    """
    draw = random.Random(seed).random
    right = [[int(draw() < 0.5) for _ in range(size)] for _ in range(size)]

    def rules(cell: tuple[int, int], action: int) -> list[Branch]:
        row, column = cell
        goes_right, last = action == right[row][column], row == size - 1
        reward = goes_right * ((column == size - 1) - 0.01 / size)
        below = (0, 0) if last else (row + 1, max(column + 2 * goes_right - 1, 0))
        return [Branch(1, below, below, reward + 0.0, terminated=last)]

    return Tabular(
        [Branch(1, (0, 0), (0, 0))],
        rules,
        actions=2,
        observations=(size, size),
        random_score=2.0**-size - 0.005,
        best_score=0.99,
    )


def relay() -> Tabular:
    """Each cycle shows a random bit, and every action must repeat the last bit but one.

    Right pays 1, and wrong -1. No action is free to serve as a note.
    """

    def shown(last: int, reward: float = 0.0) -> list[Branch]:
        return [Branch(0.5, (last, bit), (bit,), reward) for bit in (0, 1)]

    def rules(bits: tuple[int, int], action: int) -> list[Branch]:
        return shown(bits[1], 1.0 if action == bits[0] else -1.0)

    return Tabular(shown(0), rules, actions=2, observations=(2,), random_score=0.0, best_score=1.0)


def gambles() -> Tabular:
    """Three bets: one with the best worst case, one the best mean, and one the best best case."""
    bets = {"safe": {1: 1.0}, "fair": {0: 0.5, 4: 0.5}, "long shot": {-1: 0.85, 10: 0.15}}

    def rules(_: int, action: int) -> list[Branch]:
        odds = list(bets.values())[action]
        return [Branch(chance, 0, (), pay, terminated=True) for pay, chance in odds.items()]

    return Tabular(
        [Branch(1, 0)],
        rules,
        actions=3,
        action_names=tuple(bets),
        random_score=73 / 60,
        best_score=2,
    )


class TwoBoxes(Tabular):
    """A prize is hidden anew in one of two boxes each cycle (Ortega et al., 2021)."""

    def __init__(self) -> None:
        def rules(_: int, action: int) -> list[Branch]:
            return [Branch(0.5, 0, (), float(action == box)) for box in (0, 1)]

        super().__init__([Branch(1, 0)], rules, actions=2, random_score=0.5, best_score=0.5)
        self.teachers = {"insider": self._insider}

    @staticmethod
    def _insider(cycles: int) -> dict[str, Any]:
        """A teacher who sees the prize, and so always wins."""
        return {"action": np.random.default_rng(0).integers(2, size=cycles), "reward": [1] * cycles}
