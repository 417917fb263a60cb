"""`init=`: starting a run from the weights of a stored one."""

from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from planjax.agent.agent import Agent
from planjax.agent.state import AgentState
from planjax.envs import Spec
from planjax.errors import InputError
from planjax.learning.learner import Walk
from planjax.runs import checkpoints, schema, store, trust
from planjax.runs.config import RunConfig
from planjax.runs.store import Run
from planjax.training.batch import SeedBatch
from planjax.training.rollouts import TrainState


def trained_setup(run: Run) -> schema.Setup:
    """The environment and agent of a run that has a checkpoint."""
    setup = schema.build(trust.config_of(run))
    if not checkpoints.groups(run):
        raise InputError(f"{run.path} has no checkpoint yet")
    return setup


def agent_state(run: Run, agent: Agent, seed: int | None) -> Any:
    """The latest `AgentState` of one seed, by default the first, as NumPy arrays."""
    group, seed = checkpoints.holding(checkpoints.groups(run), seed)
    keys = jax.ShapeDtypeStruct((1, 2), jnp.uint32)
    stored = group.load_state({"rollout": {"agent": jax.eval_shape(jax.vmap(agent.init), keys)}})
    return jax.tree.map(lambda leaf: leaf[seed - group.seeds[0]], stored["rollout"]["agent"])


def experience(run: Run) -> int:
    """The cycles that a run's latest weights have learned from."""
    config = trust.config_of(run)
    steps = max((group.progress()["step"] for group in checkpoints.groups(run)), default=0)
    return steps * config.train.lanes + config.train.inherited + (config.history.cycles or 0)


def _meanings(spec: Spec, agent: Agent) -> dict[str, Any]:
    spec = agent.planner.evaluator.senses(spec)
    return {
        "fields": {field.name: field.size for field in agent.layout.fields},
        "chunks": agent.layout.chunk_widths,
        # An open list of rewards comes with the weights, so only a closed one must match.
        "rewards": spec.rewards if spec.spare_rewards is None else "open",
        "action names": spec.action_names,
        "observation names": spec.observation_names,
        "action scales": spec.scales("action"),
        "observation scales": spec.scales("observation"),
    }


def _is_walk(part: Any) -> bool:
    """A walk through another run's replay means nothing here."""
    return isinstance(part, Walk)


def _learned(state: AgentState) -> Any:
    assert state.learning is not None
    learned = state.weights, state.learning.learner
    return jax.tree.map(lambda part: None if _is_walk(part) else part, learned, is_leaf=_is_walk)


def check_init(config: RunConfig, setup: schema.Setup) -> None:
    """Refuse an `init` whose weights would mean something else here."""
    run = Run(Path(str(config.init)))
    before = trained_setup(run)
    old, new = (_meanings(env.spec, agent) for env, agent, _ in (before, setup))
    for what in old:
        if old[what] != new[what]:
            change = " -> ".join(str(side[what])[:200] for side in (old, new))
            raise InputError(f"init={run.path} has a layout with other {what}: {change}")
    key = jax.ShapeDtypeStruct((2,), jnp.uint32)
    old, new = (
        jax.tree.map(np.shape, _learned(jax.eval_shape(agent.init, key)))
        for _, agent, _ in (before, setup)
    )
    if old != new:
        then, now = (
            {k: c[k] for k in ("model", "evaluator")} for c in (run.config(), config.plain())
        )
        changes = store.differences(store.flatten(then), store.flatten(now)).values()
        raise InputError(f"init={run.path} has weights of other shapes ({'; '.join(changes)})")


def inherit(config: RunConfig, batch: SeedBatch, train_state: TrainState) -> TrainState:
    """New agents with the weights of `init`. Each takes its seed's, or the stored ones in turn."""
    run = Run(Path(str(config.init)))
    agent = trained_setup(run).agent
    stored = [seed for group in checkpoints.groups(run) for seed in group.seeds]
    parents = [stored[(seed - stored[0]) % len(stored)] for seed in batch.seeds]
    learned = {seed: _learned(agent_state(run, agent, seed)) for seed in set(parents)}
    weights, learner = batch.to_device(
        jax.tree.map(lambda *leaves: np.stack(leaves), *(learned[seed] for seed in parents))
    )
    _, lanes, learning = train_state.rollout.agent
    assert learning is not None
    learner = jax.tree.map(
        lambda new, old: new if _is_walk(new) else old, learning.learner, learner, is_leaf=_is_walk
    )
    state = AgentState(weights, lanes, learning._replace(learner=learner))
    return batch.restart(train_state.with_agent(state), 0)
