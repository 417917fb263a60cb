"""The names under which arrays are stored. They belong to the format, not to the code.

Each of planjax's records lists its parts' names here, in order, so renaming a field changes no
file. Anything else, such as an environment's state or Flax's variables, goes by its own keys.
"""

from collections.abc import Iterator
from typing import Any

import jax

from planjax.agent import explore
from planjax.agent.state import AgentState, Lanes, LearningState, Weights
from planjax.learning import learner
from planjax.learning.replay import ReplayBuffer
from planjax.learning.targets import ValueStats
from planjax.models import bayes, mixture, network
from planjax.models.counts import associations, counting, ctw, purr_puss
from planjax.models.protocol import Cursor
from planjax.models.transformer import attention, predictor
from planjax.search import precedent
from planjax.stream import Token
from planjax.stream.scales import Codebook
from planjax.training.rollouts import Rollout, TrainState

_PARTS = {
    TrainState: "rollout key",
    Rollout: "agent envs episode_return",
    AgentState: "weights lanes learning",
    Weights: "params mean_utility codebook excess",
    Codebook: "rewards used error",
    Lanes: "context token",
    Token: "chunks phase reset frame",
    LearningState: "learner buffer trajectory learned cycles updates diverged_at surprise explorer",
    ReplayBuffer: "chunks frames reset output_weight trajectory length clock remembered",
    learner.State: "variables optimiser updates stats fit losses walk",
    learner.Walk: "cursor carry",
    Cursor: "lane end",
    ValueStats: "mean spread error",
    network.Params: "trunk head offset frames error",
    predictor.Cache: "layers features position reads summary opened",
    attention.Keys: "key value position",
    explore.Visits: "tags times leads_to pull paid",
    bayes.Filter: "belief token",
    counting.Recent: "symbols phase",
    ctw.Trees: "tags nodes visits",
    associations.Networks: "tags cycle times chosen utility link alive value visits",
    purr_puss.Memory: "networks discount typical",
    mixture.Params: "members record total",
    mixture.Context: "members token losses",
    precedent.Pair: "live frozen",
}


def _named(tree: Any, path: tuple[str, ...]) -> Iterator[tuple[str, Any]]:
    if jax.tree_util.all_leaves([tree]):
        yield "-".join(path), tree
        return
    if tree is None:
        return
    parts = jax.tree.leaves_with_path(tree, is_leaf=lambda part: part is not tree)
    own = [jax.tree_util.keystr(key, simple=True) for key, _ in parts]
    for name, (_, part) in zip(_PARTS.get(type(tree), "").split() or own, parts, strict=True):
        yield from _named(part, (*path, name))


def named(tree: Any) -> dict[str, Any]:
    """A pytree's leaves, in order, by their stored names."""
    return dict(_named(tree, ()))
