"""The agent: three pure functions, `act`, `observe` and `learn`. None calls an environment."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray

from planjax import arrays, settings
from planjax.agent.control import Control, wide_open, with_cost
from planjax.agent.explore import Explorer, Random
from planjax.agent.history import History, Replay
from planjax.agent.state import AgentState, Beliefs, Lanes, Memory
from planjax.agent.training import Training
from planjax.envs.protocol import Spec
from planjax.envs.scales import Codebook
from planjax.errors import InputError
from planjax.models import Transformer
from planjax.models.protocol import Lesson, Params, Prediction, Predictor
from planjax.search import (
    Decision,
    Evaluator,
    Objective,
    Planner,
    RewardEvaluator,
    Search,
    ValueEvaluator,
)
from planjax.stream import FORGET, JUDGEMENT, Layout, Token

_MEAN_OVER = 1000  # cycles, for the mean utility and the mean surprise
_SUPPORT = 0.1  # for an agent that has only a recorded history to go on


class Choice(NamedTuple):
    outputs: dict[str, Int[Array, " lanes"]]
    explored: Bool[Array, " lanes"]
    decisions: tuple[Decision, ...]  # one search for each chunk that holds outputs


class Surprise(NamedTuple):
    """The log loss of a cycle, in bits, before the model has learned from it."""

    outputs: Float[Array, " lanes"]
    inputs: Float[Array, " lanes"]


def _toward(mean: Array, latest: Array, rate: Float[Array, " lanes"]) -> Array:
    return mean + (rate * (latest - mean)).sum(where=rate > 0)


def sensed(spec: Spec, evaluator: Evaluator | None) -> Spec:
    """The spec of the stream that an agent with this evaluator sees."""
    return getattr(evaluator, "senses", lambda spec: spec)(spec)


class Agent(struct.PyTreeNode):
    planner: Planner
    training: Training = struct.field(default_factory=Training)
    explorer: Explorer = struct.field(default_factory=Random)
    codebook: Codebook | None = None  # a newborn's

    @classmethod
    def create(
        cls,
        spec: Spec,
        model: Predictor | None = None,
        *,
        search: Search | None = None,
        evaluator: Evaluator | None = None,
        control: Control | None = None,
        explorer: Explorer | None = None,
        training: Training | None = None,
        discount: float | None = None,
    ) -> "Agent":
        """An agent that seeks a spec's rewards. Whatever is left out takes its default."""
        spec = sensed(spec, evaluator)
        model = model or Transformer(spec.layout())
        evaluator = evaluator or (ValueEvaluator() if model.has_values else RewardEvaluator())
        if model.layout != spec.layout(model.layout.chunk_bits):
            raise InputError("the model was built for another layout than the environment's")
        discount = next(d for d in (discount, spec.discount, Objective.discount) if d is not None)
        objective = Objective(spec.utilities(), discount)
        planner = Planner(model, objective, evaluator, search or Search())
        planner = control.install(planner) if control else planner
        if hasattr(evaluator, "equip"):
            planner = planner.replace(model=evaluator.equip(planner.model))
        agent = cls(planner, training or Training(), explorer or Random(), spec.codebook())
        agent.check()
        return agent

    def directed(self, cycles: int) -> "Agent":
        """This agent, fitted to start from a recorded history of so many cycles."""
        training, search = self.training, self.planner.search
        if search.support is None and training.cycles == 0:
            search = search.replace(support=_SUPPORT)
        # Every cycle may come with a reset.
        room = training.history + training.lanes * training.piece(2 * cycles)
        planner = self.planner.replace(search=search)
        return self.replace(planner=planner, training=training.replace(history=room))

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
        settings.check("explore.", self.explorer)
        if planner.evaluator.needs_values and not planner.model.has_values:
            model = type(planner.model).__name__
            raise InputError(
                f"the evaluator needs leaf values and {model} has none; use evaluator=reward"
            )

    def planner_for(self, beliefs: Beliefs) -> Planner:
        """The planner, with the rewards that these beliefs have given codes to."""
        if beliefs.codebook is None:
            return self.planner
        utilities = self.planner.objective.utilities | {"reward": beliefs.codebook.rewards}
        return self.planner.replace(objective=self.planner.objective.replace(utilities=utilities))

    def open(self, beliefs: Beliefs, lanes: int) -> AgentState:
        """An agent that acts on `beliefs` in fresh lanes and learns nothing."""
        context = self.planner.model.start(beliefs.params, lanes)
        return AgentState(beliefs, Lanes(context, self.layout.blank(lanes)), None)

    def init(self, key: PRNGKeyArray) -> AgentState:
        """A newborn agent. Each lane must first observe a reset cycle."""
        lanes = self.training.lanes
        params, learner = self.planner.model.init(key)
        history = History.empty(self.layout, lanes, -(-self.training.history // lanes))
        zero, explorer = jnp.zeros((), jnp.int32), self.explorer.init(self.layout)
        memory = Memory(
            learner, history, history.length, zero, zero, zero - 1, jnp.zeros(()), explorer
        )
        beliefs = Beliefs(params, jnp.zeros(()), self.codebook)
        return self.open(beliefs, lanes)._replace(memory=memory)

    # Acting

    def _advance(self, params: Params, lanes: Lanes, outcome: Array, reset: Any = False) -> Lanes:
        token = self.layout.push(lanes.token, outcome, reset)
        return Lanes(self.planner.model.advance(params, lanes.context, token), token)

    def act(self, state: AgentState, key: PRNGKeyArray) -> Choice:
        """Choose every lane's next outputs, by a search for each chunk that holds some."""
        (beliefs, lanes, memory), layout = state, self.layout
        phases = sum(bits > 0 for bits in layout.output_bits)
        explore_key, *keys = jax.random.split(key, 1 + phases)

        decisions: list[Decision] = []
        chunks = jnp.zeros_like(lanes.token.chunks)
        for phase in range(phases):
            if decisions:
                lanes = self._advance(beliefs.params, lanes, decisions[-1].outcome)
            decision = self.planner_for(beliefs).decide(
                beliefs.params, *lanes, keys[phase], phase=phase, mean_utility=beliefs.mean_utility
            )
            decisions.append(decision)
            chunks = chunks.at[:, phase].set(decision.outcome)

        chosen = layout.decode(chunks)
        outputs = {field.name: chosen[field.name] for field in layout.fields if field.output}
        if memory is None:
            return Choice(outputs, jnp.zeros(len(chunks), bool), tuple(decisions))

        share = self.training.exploration(memory.cycles)
        proposed, explored = self.explorer.propose(
            layout, memory.explorer, state.lanes.token, share, explore_key
        )
        outputs = arrays.where(explored, proposed, outputs)
        if wide := wide_open(layout):
            # Attention is worth nothing until the model has learned to use it, so an agent that
            # had to pay from birth would close it before finding out.
            held = self.training.progress(memory.cycles) < self.training.open_share
            outputs |= {name: jnp.where(held, code, outputs[name]) for name, code in wide.items()}
            explored |= held
        return Choice(outputs, explored, tuple(decisions))

    # Observing

    def read(
        self,
        state: AgentState,
        chunks: Int[Array, "lanes chunks"],
        reset: ArrayLike,
        output_weight: ArrayLike,
        where: Bool[Array, " lanes"] | None,
        lived: ArrayLike,
    ) -> tuple[AgentState, Surprise]:
        """Add a cycle to some lanes, or to all. `lived` counts the cycles so far, with these."""
        (beliefs, lanes, memory), planner = state, self.planner_for(state.beliefs)

        def read(lanes: Lanes, outcome: Array) -> tuple[Lanes, Any]:
            prediction = planner.model.predict(beliefs.params, lanes.context)
            nats = self.layout.surprise(prediction.logits, lanes.token, outcome)
            added = arrays.take(planner.added_utility(lanes.token, prediction, 0.0), outcome)
            return self._advance(beliefs.params, lanes, outcome, reset), (nats, added)

        after, (nats, added) = jax.lax.scan(read, lanes, chunks.T)
        lanes = after if where is None else arrays.where(where, after, lanes)
        if memory is not None:
            codes = self.layout.decode(chunks)
            where = jnp.ones(len(chunks), bool) if where is None else where
            forgets = codes.get(FORGET, 0)
            history = memory.history.append(chunks, reset, forgets, where * output_weight, where)
            memory = memory._replace(history=history)
            if reset is not True:
                utility = planner.objective.of_cycle(codes) + (0 if added is None else added.sum(0))
                counted = where & ~jnp.asarray(reset)
                rate = counted / jnp.maximum(jnp.minimum(lived, _MEAN_OVER), counted.sum().clip(1))
                beliefs = beliefs._replace(
                    mean_utility=_toward(beliefs.mean_utility, utility, rate)
                )
                memory = memory._replace(surprise=_toward(memory.surprise, nats[1].mean(0), rate))
        surprise = Surprise(*(part.sum(0) / np.log(2) for part in nats))
        return AgentState(beliefs, lanes, memory), surprise

    def observe(
        self, state: AgentState, codes: Mapping[str, Array], explored: ArrayLike = False
    ) -> tuple[AgentState, Surprise]:
        """Add a cycle of experience, given the codes of its outputs and inputs, to every lane."""
        # No one judges an agent's own cycles, and it goes on as if they were right.
        chunks, lived = self.layout.encode({JUDGEMENT: 1, **with_cost(codes)}), jnp.int32(0)
        if state.memory is not None:
            lived = state.memory.cycles + len(chunks)
            state = state._replace(memory=state.memory._replace(cycles=lived))
        weight = jnp.where(explored, self.training.explore_weight, 1.0)
        return self.read(state, chunks, False, weight, None, lived)

    def observe_reset(
        self, state: AgentState, codes: Mapping[str, Array], where: Bool[Array, " lanes"]
    ) -> AgentState:
        """Open an episode in some lanes, given the codes of its first observation."""
        chunks = jnp.broadcast_to(self.layout.encode(codes), state.lanes.token.chunks.shape)
        return self.read(state, chunks, True, 0.0, where, 0)[0]

    # Learning

    def lesson(self, state: AgentState, key: PRNGKeyArray) -> Lesson:
        """The round of learning that is due."""
        (beliefs, lanes, memory), training = state, self.training
        assert memory is not None
        planner, history = self.planner_for(beliefs), memory.history

        def back_up(prediction: Prediction, token: Token) -> Float[Array, "*batch"]:
            assert prediction.values is not None
            p_one = self.layout.p_one(prediction.logits, token)
            return planner.values(token, p_one, prediction.values)[..., 0]

        return Lesson(
            key=key,
            experience=Replay(self.layout, history, training.recent, training.recent_replay),
            fresh=history.length - memory.learned,
            most_fresh=2 * training.steps + 1,  # a reset can follow every step, and opens the lane
            cycles=training.inherited + jnp.minimum(history.length, history.capacity).sum(),
            updates=training.updates(memory.cycles) - memory.updates,
            progress=training.progress(memory.cycles),
            utility_scale=planner.objective.scale,
            utility=planner.objective.of_cycle,
            mean_utility=beliefs.mean_utility,
            surprise=memory.surprise,
            discount=planner.objective.discount,
            context=lanes.context,
            recorded=False,
            back_up=back_up if planner.evaluator.needs_values else None,
        )

    def take(self, state: AgentState, lesson: Lesson) -> tuple[AgentState, Float[Array, ""]]:
        """Learn a lesson. If its loss is not finite, keep what was known and learn no more."""
        (beliefs, lanes, memory), model = state, self.planner.model
        assert memory is not None
        params, learner, loss = model.learn(beliefs.params, memory.learner, lesson)
        if not isinstance(loss, float) or not math.isfinite(loss):
            was_healthy = memory.diverged_at < 0
            healthy = was_healthy & jnp.isfinite(loss)
            before = beliefs.params, memory.learner
            params, learner = arrays.where(healthy, (params, learner), before)
            diverged_at = jnp.where(was_healthy & ~healthy, memory.cycles, memory.diverged_at)
            memory = memory._replace(diverged_at=diverged_at)
        memory = memory._replace(
            learner=learner,
            learned=memory.history.length,
            updates=self.training.updates(memory.cycles),
            explorer=self.explorer.learn(self.layout, memory.explorer, lesson),
        )
        lanes = lanes._replace(context=model.refresh(params, lanes.context, lesson.experience))
        return AgentState(beliefs._replace(params=params), lanes, memory), jnp.asarray(loss)

    def learn(self, state: AgentState, key: PRNGKeyArray) -> tuple[AgentState, Float[Array, ""]]:
        """Learn from the history, at least every `training.steps` cycles. Returns the loss too."""
        return self.take(state, self.lesson(state, key))
