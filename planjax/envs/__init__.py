"""Environments: the protocol, its check, the tabular engine and the built-in worlds."""

from planjax.envs.adapters.gymnasium import Gymnasium as gymnasium
from planjax.envs.adapters.gymnax import Gymnax
from planjax.envs.adapters.hosted import Hosted
from planjax.envs.adapters.pomdp_file import pomdp
from planjax.envs.builtin.classic import (
    biased_rps,
    cheese_maze,
    extended_tiger,
    grid_4x4,
    kuhn_poker,
    maze_1d,
    tiger,
)
from planjax.envs.builtin.dark_room import DarkRoom
from planjax.envs.builtin.mazes import maze
from planjax.envs.builtin.memory import Recall, TMaze
from planjax.envs.builtin.pacman import Pacman
from planjax.envs.builtin.probes import TwoBoxes, deep_sea, gambles, relay
from planjax.envs.builtin.tictactoe import TicTacToe
from planjax.envs.conformance import check_env
from planjax.envs.protocol import Env, Spec, Step
from planjax.envs.tabular import Branch, Tabular

__all__ = [
    "Branch",
    "DarkRoom",
    "Env",
    "Gymnax",
    "Hosted",
    "Pacman",
    "Recall",
    "Spec",
    "Step",
    "TMaze",
    "Tabular",
    "TicTacToe",
    "TwoBoxes",
    "biased_rps",
    "check_env",
    "cheese_maze",
    "deep_sea",
    "extended_tiger",
    "gambles",
    "grid_4x4",
    "gymnasium",
    "kuhn_poker",
    "maze",
    "maze_1d",
    "pomdp",
    "relay",
    "tiger",
]
