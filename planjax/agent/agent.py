"""The agent: three pure functions, `act`, `observe` and `learn`. None calls an environment."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray

from planjax import arrays, settings
from planjax.agent.control import Control, wide_open, with_cost
from planjax.agent.history import History, Replay
from planjax.envs import Spec
from planjax.errors import InputError
from planjax.models import Transformer
from planjax.models.protocol import Context, Learner, Lesson, Params, Prediction, Predictor
from planjax.search import (
    Decision,
    Evaluator,
    Objective,
    Planner,
    RewardEvaluator,
    Search,
    ValueEvaluator,
)
from planjax.settings import Count, NonNegative, Positive, Probability, Share, static
from planjax.stream import FORGET, Layout, Token

_UTILITY_MEMORY = 1000  # cycles over which the mean utility is taken


class Training(struct.PyTreeNode):
    """How an agent spends its life."""

    cycles: Count = 5000  # of experience, summed over lanes
    lanes: Positive = static(8)
    steps: Positive = static(4)  # cycles in each lane between rounds of learning
    updates_per_cycle: NonNegative = 0.25
    history: Positive = static(2**17)  # cycles kept, summed over lanes
    recent: Share = 0.1
    recent_replay: Probability = 0.25
    explore_start: Probability = 1.0
    explore_end: Probability = 0.1
    explore_share: Share = 0.5  # of the life, over which exploration falls
    explore_weight: Probability = 0.0  # on predicting the outputs that exploration chose
    open_share: Probability = 0.3  # of the life, for which control outputs are held wide open


class Beliefs(NamedTuple):
    """What an agent has learned: all that it needs to act."""

    params: Params
    mean_utility: Float[Array, ""]


class Lanes(NamedTuple):
    """Where each lane's stream has got to."""

    context: Context
    token: Token


class Memory(NamedTuple):
    """What an agent needs only to go on learning."""

    learner: Learner
    history: History
    learned: Int[Array, " lanes"]  # the history's length at the last round
    cycles: Int[Array, ""]  # of experience
    updates: Int[Array, ""]
    diverged_at: Int[Array, ""]  # cycles when the loss turned non-finite; -1 if it has not


class AgentState(NamedTuple):
    beliefs: Beliefs
    lanes: Lanes
    memory: Memory | None  # None for an agent that does not learn


class Choice(NamedTuple):
    outputs: dict[str, Int[Array, " lanes"]]
    explored: Bool[Array, " lanes"]
    decisions: tuple[Decision, ...]  # one search for each chunk that holds outputs


class Surprise(NamedTuple):
    """The log loss of a cycle, in bits, before the model has learned from it."""

    outputs: Float[Array, " lanes"]
    inputs: Float[Array, " lanes"]


class Agent(struct.PyTreeNode):
    planner: Planner
    training: Training = struct.field(default_factory=Training)

    @classmethod
    def create(
        cls,
        spec: Spec,
        model: Predictor | None = None,
        *,
        search: Search | None = None,
        evaluator: Evaluator | None = None,
        control: Control | None = None,
        training: Training | None = None,
        discount: float = Objective.discount,
    ) -> "Agent":
        """An agent that seeks a spec's rewards. Whatever is left out takes its default."""
        model = model or Transformer(spec.layout())
        evaluator = evaluator or (ValueEvaluator() if model.has_values else RewardEvaluator())
        if model.layout != spec.layout(model.layout.chunk_bits):
            raise InputError("the model was built for another layout than the environment's")
        planner = Planner(
            model, Objective(spec.utilities(), discount), evaluator, search or Search()
        )
        agent = cls(control.install(planner) if control else planner, training or Training())
        agent.check()
        return agent

    @property
    def layout(self) -> Layout:
        return self.planner.model.layout

    def check(self) -> None:
        """Refuse impossible settings. It cannot run under `jit`, where they are traced."""
        planner = self.planner
        settings.check("", planner.objective)
        for name in ("model", "search", "evaluator"):
            settings.check(f"{name}.", getattr(planner, name))
        settings.check("train.", self.training)
        if planner.evaluator.needs_values and not planner.model.has_values:
            model = type(planner.model).__name__
            raise InputError(
                f"the evaluator needs leaf values and {model} has none; use evaluator=reward"
            )

    def open(self, beliefs: Beliefs, lanes: int) -> AgentState:
        """An agent that acts on `beliefs` in fresh lanes and learns nothing."""
        context = self.planner.model.start(beliefs.params, lanes)
        return AgentState(beliefs, Lanes(context, self.layout.blank(lanes)), None)

    def init(self, key: PRNGKeyArray) -> AgentState:
        """A newborn agent. Each lane must first observe a reset cycle."""
        lanes = self.training.lanes
        params, learner = self.planner.model.init(key)
        history = History.empty(self.layout, lanes, -(-self.training.history // lanes))
        zero = jnp.zeros((), jnp.int32)
        memory = Memory(learner, history, history.length, zero, zero, zero - 1)
        return self.open(Beliefs(params, jnp.zeros(())), lanes)._replace(memory=memory)

    def _progress(self, memory: Memory) -> Float[Array, ""]:
        return jnp.minimum(memory.cycles / jnp.maximum(self.training.cycles, 1), 1.0)

    def exploration(self, state: AgentState) -> ArrayLike:
        """The chance that a lane's next outputs are random."""
        if state.memory is None:
            return 0.0
        start, end = self.training.explore_start, self.training.explore_end
        fallen = jnp.minimum(self._progress(state.memory) / self.training.explore_share, 1.0)
        return start + fallen * (end - start)

    def _advance(self, params: Params, lanes: Lanes, outcome: Array, reset: bool = False) -> Lanes:
        token = self.layout.push(lanes.token, outcome, reset)
        return Lanes(self.planner.model.advance(params, lanes.context, token), token)

    def act(self, state: AgentState, key: PRNGKeyArray) -> Choice:
        """Choose every lane's next outputs, by a search for each chunk that holds some."""
        (params, mean_utility), lanes, layout = state.beliefs, state.lanes, self.layout
        fields = [field for field in layout.fields if field.output]
        phases = sum(bits > 0 for bits in layout.output_bits)
        explore_key, *keys = jax.random.split(key, 1 + phases)

        decisions: list[Decision] = []
        chunks = jnp.zeros_like(lanes.token.chunks)
        for phase in range(phases):
            if decisions:
                lanes = self._advance(params, lanes, decisions[-1].outcome)
            decisions.append(
                self.planner.decide(
                    params, *lanes, keys[phase], phase=phase, mean_utility=mean_utility
                )
            )
            chunks = chunks.at[:, phase].set(decisions[-1].outcome)

        chosen = layout.decode(chunks)
        coin, *dice = jax.random.uniform(explore_key, (1 + len(fields), len(chunks)))
        explored = coin < self.exploration(state)
        outputs = {
            field.name: jnp.where(
                explored, (die * field.size).astype(jnp.int32), chosen[field.name]
            )
            for field, die in zip(fields, dice, strict=True)
        }
        if state.memory is not None and wide_open(layout):
            # Attention is worth nothing until the model has learned to use it, so an agent that
            # had to pay from birth would close it before finding out.
            held = self._progress(state.memory) < self.training.open_share
            outputs |= {
                k: jnp.where(held, code, outputs[k]) for k, code in wide_open(layout).items()
            }
            explored |= held
        return Choice(outputs, explored, tuple(decisions))

    def _read(
        self, params: Params, lanes: Lanes, chunks: Array, reset: bool
    ) -> tuple[Lanes, Surprise]:
        def read(lanes: Lanes, outcome: Array) -> tuple[Lanes, Any]:
            logits = self.planner.model.predict(params, lanes.context).logits
            nats = self.layout.surprise(logits, lanes.token, outcome)
            return self._advance(params, lanes, outcome, reset), nats

        lanes, nats = jax.lax.scan(read, lanes, chunks.T)
        return lanes, Surprise(*(part.sum(0) / np.log(2) for part in nats))

    def observe(
        self, state: AgentState, codes: Mapping[str, Array], explored: ArrayLike = False
    ) -> tuple[AgentState, Surprise]:
        """Add a cycle of experience, given the codes of its outputs and inputs, to every lane."""
        beliefs, lanes, memory = state
        codes = with_cost(codes)
        chunks = self.layout.encode(codes)
        lanes, surprise = self._read(beliefs.params, lanes, chunks, reset=False)
        if memory is None:
            return AgentState(beliefs, lanes, None), surprise

        everywhere = jnp.ones(len(chunks), bool)
        weight = jnp.where(explored, self.training.explore_weight, 1.0) * everywhere
        history = memory.history.append(chunks, False, codes.get(FORGET, 0), weight, everywhere)
        memory = memory._replace(history=history, cycles=memory.cycles + len(chunks))
        gap = self.planner.objective.of_cycle(codes).mean() - beliefs.mean_utility
        rate = jnp.minimum(len(chunks) / jnp.minimum(memory.cycles, _UTILITY_MEMORY), 1.0)
        beliefs = beliefs._replace(mean_utility=beliefs.mean_utility + rate * gap)
        return AgentState(beliefs, lanes, memory), surprise

    def observe_reset(
        self, state: AgentState, codes: Mapping[str, Array], where: Bool[Array, " lanes"]
    ) -> AgentState:
        """Open an episode in some lanes, given the codes of its first observation."""
        beliefs, lanes, memory = state
        chunks = jnp.broadcast_to(self.layout.encode(codes), lanes.token.chunks.shape)
        opened, _ = self._read(beliefs.params, lanes, chunks, reset=True)
        if memory is not None:
            history = memory.history.append(chunks, True, 0, jnp.zeros(len(chunks)), where)
            memory = memory._replace(history=history)
        return AgentState(beliefs, arrays.where(where, opened, lanes), memory)

    def _back_up(self, prediction: Prediction, token: Token) -> Float[Array, "*batch"]:
        assert prediction.values is not None
        p_one = self.layout.p_one(prediction.logits, token)
        return self.planner.values(token, p_one, prediction.values)[..., 0]

    def learn(self, state: AgentState, key: PRNGKeyArray) -> tuple[AgentState, Float[Array, ""]]:
        """Learn from the history, at least every `training.steps` cycles. Returns the loss too.

        If the loss is not finite, the agent keeps what it had learned before and learns no more.
        """
        (beliefs, lanes, memory), training, model = state, self.training, self.planner.model
        assert memory is not None
        replay = Replay(self.layout, memory.history, training.recent, training.recent_replay)
        due = jnp.asarray(memory.cycles * training.updates_per_cycle).astype(jnp.int32)
        lesson = Lesson(
            key=key,
            experience=replay,
            fresh=memory.history.length - memory.learned,
            most_fresh=2 * training.steps + 1,  # a reset can follow every step, and opens the lane
            updates=due - memory.updates,
            progress=self._progress(memory),
            utility_scale=self.planner.objective.scale,
            back_up=self._back_up if self.planner.evaluator.needs_values else None,
        )
        params, learner, loss = model.learn(beliefs.params, memory.learner, lesson)

        healthy = (memory.diverged_at < 0) & jnp.isfinite(loss)
        params, learner = arrays.where(healthy, (params, learner), (beliefs.params, memory.learner))
        memory = memory._replace(
            learner=learner,
            learned=memory.history.length,
            updates=due,
            diverged_at=jnp.where(
                healthy | (memory.diverged_at >= 0), memory.diverged_at, memory.cycles
            ),
        )
        lanes = lanes._replace(context=model.refresh(params, lanes.context, replay))
        return AgentState(beliefs._replace(params=params), lanes, memory), loss
