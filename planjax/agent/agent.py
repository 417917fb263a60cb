"""The agent: three pure functions, `act`, `observe` and `learn`. None calls an environment."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray

from planjax import arrays, models, settings
from planjax.agent import rounds
from planjax.agent.control import Control, wide_open, with_cost
from planjax.agent.explore import Explorer, Novelty
from planjax.agent.schedule import Training
from planjax.agent.state import AgentState, Lanes, LearningState, Weights
from planjax.envs.protocol import Spec
from planjax.errors import InputError
from planjax.learning import Learner
from planjax.learning.replay import ReplayBuffer
from planjax.models.protocol import Params, Predictor
from planjax.numerics import standard_jax
from planjax.search import (
    Decision,
    Evaluator,
    Objective,
    Planner,
    RewardEvaluator,
    Search,
    ValueEvaluator,
    as_evaluator,
)
from planjax.stream import FORGET, FRAME, JUDGEMENT, Layout, Token, log_loss
from planjax.stream.scales import Codebook

_MEAN_OVER = 1000  # cycles, for the mean utility and the mean surprise
_SUPPORT = 0.1  # for an agent that has only a recorded history to go on


class Choice(NamedTuple):
    outputs: dict[str, Int[Array, " lanes"]]
    explored: Bool[Array, " lanes"]
    decisions: tuple[Decision, ...]  # one search for each chunk that holds outputs


class Surprise(NamedTuple):
    """A cycle's log loss in bits, before the model has learned from it, and its utility."""

    outputs: Float[Array, " lanes"]
    inputs: Float[Array, " lanes"]
    chunk_inputs: Float[Array, " lanes"]  # those less the frame
    utility: Float[Array, " lanes"]


class Agent(struct.PyTreeNode):
    planner: Planner
    training: Training = struct.field(default_factory=Training)
    explorer: Explorer = struct.field(default_factory=Novelty)
    codebook: Codebook | None = None  # before any experience

    @classmethod
    @standard_jax()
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
        learner: Learner | None = None,
        discount: float | None = None,
    ) -> "Agent":
        """An agent that seeks a spec's rewards. Whatever is left out takes its default."""
        if evaluator is not None:
            evaluator = as_evaluator(evaluator)
            spec = evaluator.senses(spec)
        model = model or models.default(spec.layout())
        if not isinstance(model, Predictor):
            raise InputError(f"{type(model).__name__} must subclass planjax.Predictor")
        if model.layout != spec.layout(model.layout.chunk_bits, model.layout.frame is not None):
            raise InputError("the model was built for another layout than the environment's")
        evaluator = evaluator or (ValueEvaluator() if model.has_values else RewardEvaluator())
        discount = next(d for d in (discount, spec.discount, Objective.discount) if d is not None)
        planner = Planner(
            model=model.trained_by(learner or Learner()),
            objective=Objective(spec.utilities(), discount),
            evaluator=evaluator,
            search=search or Search(),
        )
        planner = control.install(planner) if control else planner
        agent = cls(
            planner=planner.replace(model=evaluator.equip(planner.model)),
            training=training or Training(),
            explorer=explorer or Novelty(),
            codebook=spec.codebook(),
        )
        agent.check()
        return agent

    def for_recording(self, cycles: int) -> "Agent":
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
        parts = {"model.": planner.model, "search.": planner.search, "": planner.objective}
        parts |= {"evaluator.": planner.evaluator, "train.": self.training}
        for prefix, part in (parts | {"explore.": self.explorer}).items():
            settings.check(prefix, part)
        if self.layout.frame is not None and not planner.model.reads_frames:
            raise InputError(
                f"{type(planner.model).__name__} cannot read a frame ({self.layout.frame}); use a "
                "network, or send the observation in chunks with model.frames=false and env.bins"
            )
        if planner.evaluator.needs_values and not planner.model.has_values:
            model = type(planner.model).__name__
            raise InputError(
                f"the evaluator needs leaf values and {model} has none; use evaluator=reward"
            )

    def planner_for(self, weights: Weights) -> Planner:
        """The planner, with its windfall and the rewards that have been given codes since.

        It takes those only if it seeks the environment's. Any other objective stands as it is.
        """
        objective = self.planner.objective
        if self.codebook and weights.codebook and "reward" in objective.utilities:
            table, now = jnp.asarray(objective.utilities["reward"]), weights.codebook.rewards
            table = jnp.where((table == self.codebook.rewards).all(), now, table)
            objective = objective.replace(utilities=objective.utilities | {"reward": table})
        windfall = objective.windfall(mean=weights.mean_utility, excess=weights.excess)
        return self.planner.replace(objective=objective, windfall=windfall)

    def open(self, weights: Weights, lanes: int) -> AgentState:
        """An agent that acts on `weights` in fresh lanes and learns nothing."""
        context = self.planner.model.start(weights.params, lanes)
        return AgentState(weights, Lanes(context, self.layout.blank(lanes)), None)

    def init(self, key: PRNGKeyArray) -> AgentState:
        """An untrained agent. Each lane must first observe a reset cycle."""
        lanes, zero = self.training.lanes, jnp.zeros((), jnp.int32)
        params, learner = self.planner.model.init(key)
        buffer = ReplayBuffer.empty(self.layout, lanes, -(-self.training.history // lanes))
        learning = LearningState(
            learner=learner,
            buffer=buffer,
            trajectory=buffer.length,
            learned=buffer.length,
            cycles=zero,
            updates=zero,
            diverged_at=zero - 1,
            surprise=jnp.zeros(()),
            explorer=self.explorer.init(self.layout),
        )
        weights = Weights(params, jnp.zeros(()), self.codebook, jnp.zeros(()))
        return self.open(weights, lanes)._replace(learning=learning)

    # Acting

    def _advance(self, params: Params, lanes: Lanes, token: Token) -> Lanes:
        return Lanes(self.planner.model.advance(params, lanes.context, token), token)

    def act(self, state: AgentState, key: PRNGKeyArray) -> Choice:
        """Choose every lane's next outputs, by a search for each chunk that holds some."""
        (weights, lanes, learning), layout = state, self.layout
        phases = sum(bits > 0 for bits in layout.output_bits)
        explore_key, *keys = jax.random.split(key, 1 + phases)

        decisions: list[Decision] = []
        chunks = jnp.zeros_like(lanes.token.chunks)
        for phase in range(phases):
            if decisions:
                lanes = self._advance(
                    weights.params, lanes, layout.push(lanes.token, decisions[-1].outcome)
                )
            decision = self.planner_for(weights).decide(
                weights.params, *lanes, keys[phase], phase=phase, mean_utility=weights.mean_utility
            )
            decisions.append(decision)
            chunks = chunks.at[:, phase].set(decision.outcome)

        chosen = layout.decode(chunks)
        outputs = {field.name: chosen[field.name] for field in layout.fields if field.output}
        if learning is None:
            return Choice(outputs, jnp.zeros(len(chunks), bool), tuple(decisions))

        share = self.training.exploration(learning.cycles, self.planner.model)
        proposed, explored = self.explorer.propose(
            layout, learning.explorer, state.lanes.token, share, explore_key
        )
        outputs = arrays.where(explored, proposed, outputs)
        if wide := wide_open(layout):
            # Attention is worth nothing until the model has learned to use it, so an agent that
            # had to pay from the start would close it before finding out.
            held = self.training.progress(learning.cycles) < self.training.open_share
            outputs |= {name: jnp.where(held, code, outputs[name]) for name, code in wide.items()}
            explored |= held
        return Choice(outputs, explored, tuple(decisions))

    # Observing

    def new_trajectory(self, state: AgentState, where: Bool[Array, " lanes"]) -> AgentState:
        """Begin another trajectory in some lanes, with nothing that they have read as context."""
        (weights, (context, token), learning), blank = state, self.layout.blank(len(where))
        context = self.planner.model.restart(weights.params, context, where)
        learning = learning and learning._replace(trajectory=learning.trajectory + where)
        return AgentState(weights, Lanes(context, arrays.where(where, blank, token)), learning)

    def read(
        self,
        state: AgentState,
        chunks: Int[Array, "lanes chunks"],
        *,
        frame: Float[Array, "lanes numbers"] | None,
        reset: ArrayLike,
        output_weight: ArrayLike,
        where: Bool[Array, " lanes"] | None = None,
    ) -> tuple[AgentState, Surprise]:
        """Add a cycle to some lanes, or to all."""
        (weights, lanes, learning), planner = state, self.planner_for(state.weights)
        layout, frame = self.layout, frame if self.layout.frame else None

        def read(lanes: Lanes, outcome: Array) -> tuple[Lanes, Any]:
            prediction = planner.model.predict(weights.params, lanes.context)
            outputs, inputs = log_loss.by_role(layout, prediction.logits, lanes.token, outcome)
            token = layout.push(lanes.token, outcome, reset)
            of_frame = jnp.zeros_like(inputs)
            if frame is not None:
                joint = -log_loss.by_component(layout, prediction.logits, lanes.token, outcome)
                joint += planner.model.frame_log_probabilities(
                    weights.params, prediction.latent, token, frame
                )
                of_frame = jnp.where(layout.closes(token), -jax.nn.logsumexp(joint, axis=-1), 0.0)
            added = planner.evaluator.utility(planner.situation(lanes.token, prediction, 0.0))
            added = arrays.take(jnp.broadcast_to(added, prediction.logits.shape), outcome)
            lanes = self._advance(weights.params, lanes, layout.shown(token, frame))
            return lanes, ((outputs, inputs, of_frame), added)

        after, (nats, added) = jax.lax.scan(read, lanes, chunks.T)
        lanes = after if where is None else arrays.where(where, after, lanes)
        codes = self.layout.decode(chunks)
        if learning is not None:
            where = jnp.ones(len(chunks), bool) if where is None else where
            buffer = learning.buffer.append(
                chunks,
                frames=layout.pack(frame),
                reset=reset,
                forgets=codes.get(FORGET, 0),
                output_weight=where * output_weight,
                trajectory=learning.trajectory,
                where=where,
            )
            learning = learning._replace(buffer=buffer)
        outputs, inputs, of_frame = (part.sum(0) / np.log(2) for part in nats)
        utility = planner.objective.of_cycle(codes) + added.sum(0)
        found = Surprise(outputs, inputs + of_frame, inputs, utility)
        return AgentState(weights, lanes, learning), found

    def tally(
        self, state: AgentState, surprise: Surprise, *, counted: Array, lived: ArrayLike
    ) -> AgentState:
        """Move the running means by some lanes' cycles. `lived` counts all so far, with these."""
        weights, lanes, learning = state
        assert learning is not None
        rate = counted / jnp.maximum(jnp.minimum(lived, _MEAN_OVER), counted.sum().clip(1))

        def moved(mean: Array, latest: Array) -> Array:
            return mean + (rate * (latest - mean)).sum(where=counted)

        nats = surprise.chunk_inputs * np.log(2) / self.layout.chunks
        mean = moved(weights.mean_utility, surprise.utility)
        excess = moved(jnp.asarray(weights.excess), jnp.maximum(surprise.utility - mean, 0))
        return AgentState(
            weights._replace(mean_utility=mean, excess=excess),
            lanes,
            learning._replace(surprise=moved(learning.surprise, nats)),
        )

    def observe(
        self,
        state: AgentState,
        codes: Mapping[str, Array],
        explored: ArrayLike = False,
        where: Bool[Array, " lanes"] | None = None,
    ) -> tuple[AgentState, Surprise]:
        """Add a cycle of experience, given the codes of its outputs and inputs, to the lanes."""
        # No one judges an agent's own cycles, and it goes on as if they were right.
        chunks = self.layout.encode({JUDGEMENT: 1, **with_cost(codes)})
        weight = jnp.where(explored, self.training.explore_weight, 1.0)
        state, surprise = self.read(
            state, chunks, frame=codes.get(FRAME), reset=False, output_weight=weight, where=where
        )
        if state.learning is not None:
            counted = jnp.ones(len(chunks), bool) if where is None else where
            lived = state.learning.cycles + counted.sum()
            state = state._replace(learning=state.learning._replace(cycles=lived))
            state = self.tally(state, surprise, counted=counted, lived=lived)
        return state, surprise

    def observe_reset(
        self, state: AgentState, codes: Mapping[str, Array], where: Bool[Array, " lanes"]
    ) -> AgentState:
        """Open an episode in some lanes, given the codes of its first observation."""
        chunks = jnp.broadcast_to(self.layout.encode(codes), state.lanes.token.chunks.shape)
        return self.read(
            state, chunks, frame=codes.get(FRAME), reset=True, output_weight=0.0, where=where
        )[0]

    # Learning

    def learn(
        self, state: AgentState, key: PRNGKeyArray, most_updates: int | None = None
    ) -> tuple[AgentState, Float[Array, ""]]:
        """Learn from replay, at least every `training.steps` cycles. Returns the loss too."""
        round_ = rounds.due(
            self.planner_for(state.weights), self.training, state, key, most_updates
        )
        return rounds.take(self.planner.model, self.training, self.explorer, state, round_)
