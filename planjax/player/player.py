"""The player: one lane of a trained agent, which speaks in its environment's own terms."""

import collections
import copy
import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array, Int

from planjax import settings
from planjax.agent.agent import Agent, Choice
from planjax.agent.control import wide_open
from planjax.agent.state import AgentState, Lanes, Weights
from planjax.envs.adapters.codec import codec
from planjax.envs.adapters.hosted import as_scalars
from planjax.envs.conformance import refuse_unless_finite
from planjax.envs.protocol import Spec, Step
from planjax.envs.vector import World
from planjax.errors import InputError
from planjax.numerics import program, standard_jax
from planjax.player import chart, goals, stepping
from planjax.player.futures import distribution, draw
from planjax.player.memory import Memory
from planjax.player.stepping import Stepper, rows
from planjax.report import tree_view
from planjax.runs import tree_text
from planjax.stream import COMPONENT, End, Layout, Token

_BATCH = 32  # hypothetical histories in a call of the model
_RECENT = 6  # cycles that an explanation shows


@program
def _act(agent: Agent, weights: Weights, lanes: Lanes, key: Array, time: Array) -> Choice:
    return agent.act(AgentState(weights, lanes, None), jax.random.fold_in(key, time))


@functools.partial(program, static_argnums=0)
def _encode(layout: Layout, outputs: dict[str, Array]) -> Int[Array, "*batch chunks"]:
    return layout.encode(outputs)


@functools.partial(program, static_argnums=0)
def _open(spec: Spec, agent: Agent, weights: Weights, lanes: Lanes, seen: Array) -> Lanes:
    codes = spec.codes(Step(seen[None], jnp.zeros(1)))
    del codes["reward"]  # a reset cycle has none
    return agent.observe_reset(AgentState(weights, lanes, None), codes, jnp.ones(1, bool)).lanes


@functools.partial(program, static_argnums=0)
def _observe(
    spec: Spec, agent: Agent, weights: Weights, lanes: Lanes, outputs: Any, step: Step
) -> tuple[Lanes, Any]:
    outputs, step = jax.tree.map(lambda leaf: leaf[None], (outputs, step))
    codes, book = outputs | spec.codes(step), weights.codebook
    if book is not None:
        book = book.admit(step.reward, spec.reward_tolerance)
        codes["reward"] = book.nearest(step.reward)
    return agent.observe(AgentState(weights, lanes, None), codes)[0].lanes, book


class Explanation(dict[str, Any]):
    """The searches behind a decision, as plain data. A notebook shows it as a page."""

    def html(self) -> str:
        """A self-contained document."""
        return tree_view.page(self)

    def _repr_html_(self) -> str:
        return tree_view.embedded(self)

    def __repr__(self) -> str:
        lines = (line for search in self["searches"] for line in search["lines"])
        values = (
            f"{x['label']}: {x['value']:.4g}" for x in lines if x["output"] and not x["level"]
        )
        return f"chose {self['chosen']} ({', '.join(values)})"


class Player:
    """A trained agent, with learning and exploration off. `planjax.load` makes one.

    Like a lane of an evaluation, it keeps its context from one episode to the next.
    """

    def __init__(
        self,
        env: World,
        agent: Agent,
        weights: Weights,
        *,
        remember: Callable[[], Memory],
        about: Mapping[str, Any],
    ) -> None:
        self.env, self.agent, self.weights = env, agent, jax.device_put(weights)
        self._about, self._codec, self._layout = about, codec(env), agent.layout
        # A new goal changes only who decides, so what reads the world is compiled once.
        self._reader = self._decider = jax.device_put(agent)
        self._reward: goals.Reward | None = None
        stepper = self._stepper
        self._chart = functools.cache(lambda: chart.survey(stepper, remember()))
        self.seed: int = about["seed"]
        self._key, self._time = jax.random.PRNGKey(self.seed), 0
        self._lanes = stepping.blank(stepper.model, self.weights.params, 1)
        self._playing, self._legal = False, np.ones(0, bool)
        self._choice: Choice | None = None
        self._recent: collections.deque[Any] = collections.deque(maxlen=_RECENT)

    def __repr__(self) -> str:
        about, goal = self._about, " with a new reward" * (self._reward is not None)
        return (
            f"<Player of {about['env']}{goal}: seed {about['seed']}, {about['checkpoint']} cycles>"
        )

    @property
    def _stepper(self) -> Stepper:
        return Stepper(self._reader.planner.model, self.weights, _BATCH)

    @property
    def _spec(self) -> Spec:
        """As the agent senses it, with the rewards that have codes by now."""
        spec, book = self.agent.planner.evaluator.senses(self.env.spec), self.weights.codebook
        if book is None:
            return spec
        return dataclasses.replace(spec, rewards=book.rewards.tolist()[: int(book.used)])

    # Playing

    def _seen(self, observation: Any, legal: Any, *, ended: bool) -> tuple[np.ndarray, np.ndarray]:
        """The observation as the agent reads it, and which actions are legal."""
        seen, spec = self._codec.seen(observation), self.env.spec
        if not spec.masked:
            if legal is not None and not np.all(legal):
                raise InputError("this agent was trained without masks, so it cannot obey `legal`")
            return seen, np.ones(0, bool)
        if legal is None and not ended:
            raise InputError(
                "this environment masks actions; pass legal=, such as info['action_mask']"
            )
        mask = np.ones(spec.actions, bool) if legal is None else np.asarray(legal, bool).ravel()
        if len(mask) != spec.actions or not (ended or mask.any()):
            raise InputError(f"legal must have {spec.actions} flags, and one that is true")
        return np.append(seen, mask), mask

    def _require_episode(self) -> None:
        if not self._playing:
            raise InputError("no episode is under way; call reset(observation) first")

    def _outputs(self, action: Any) -> dict[str, Any]:
        """With the control outputs of the last decision, or else with attention wide open."""
        self._require_episode()
        outputs: dict[str, Any] = {field.name: 0 for field in self._layout.fields if field.output}
        outputs |= wide_open(self._layout)
        if self._choice is not None and len(outputs) > 1:
            outputs = rows(jax.device_get(self._choice.outputs), 0)
        outputs["action"] = self._codec.code(action)
        return {name: np.int32(code) for name, code in outputs.items()}

    @standard_jax()
    def reset(self, observation: Any, *, legal: Any = None) -> None:
        """Begin an episode. Where actions are masked, `legal` has a flag for each."""
        seen, self._legal = self._seen(observation, legal, ended=False)
        self._lanes = _open(self.env.spec, self._reader, self.weights, self._lanes, seen)
        self._playing, self._choice = True, None
        self._recent.clear()

    def _decide(self) -> Choice:
        self._require_episode()
        if self._choice is None:
            time = np.uint32(self._time)
            self._choice = _act(self._decider, self.weights, self._lanes, self._key, time)
        return self._choice

    @standard_jax()
    def act(self) -> Any:
        """The action that the search chooses. It stays the same until something is observed."""
        return self._codec.action(np.asarray(self._decide().outputs["action"]).item())

    @standard_jax()
    def observe(
        self,
        action: Any,
        observation: Any,
        reward: float,
        terminated: bool = False,
        truncated: bool = False,
        *,
        legal: Any = None,
    ) -> None:
        """Read a step, whoever chose its action. `reward` is always the environment's own."""
        outputs, spec = self._outputs(action), self.env.spec
        reward, terminated, truncated = as_scalars(reward, terminated, truncated)
        refuse_unless_finite(np.array(reward), "a reward")
        if spec.spare_rewards is None and not np.isclose(reward, spec.rewards, atol=1e-7).any():
            raise InputError(f"the reward {reward:g} is not one of the environment's")
        if terminated and not spec.episodic:
            raise InputError("this environment has no episodes, so a step cannot be terminated")
        seen, self._legal = self._seen(observation, legal, ended=terminated or truncated)
        step: Any = Step(seen, np.float32(reward), np.bool_(terminated), np.bool_(truncated))  # type: ignore[arg-type]
        self._lanes, book = _observe(spec, self._reader, self.weights, self._lanes, outputs, step)
        self.weights = self.weights._replace(codebook=book)
        self._playing, self._choice = not (terminated or truncated), None
        self._time += 1
        self._recent.append(self._lanes.token)

    # Asking the model

    def _cycles(self, token: Token) -> pd.DataFrame:
        """What some tokens say of the cycles that they close."""
        layout, own, codes = self._layout, self._codec, self._layout.decode(token.chunks)
        seen = stepping.seen(layout, token)
        columns: dict[str, Any] = {
            "action": list(map(own.action, codes["action"])),
            "observation": [own.observation(row[: own.width]) for row in seen],
        }
        if self._reward is not None:
            columns["reward"] = goals.rewards(self._reward, own, layout, token)
        elif self.agent.planner.evaluator.sees_rewards:
            columns["reward"] = np.array(self._spec.rewards)[codes["reward"]]
        columns["terminated"] = codes.get("end", 0 * token.phase) == End.TERMINATED
        if layout.masked:
            columns["legal"] = list(seen[:, own.width :] > 0)
        return pd.DataFrame(columns)

    @standard_jax()
    def predict(self, action: Any, *, most: int = 256) -> pd.DataFrame:
        """What may follow an action, likeliest first, each with its `probability`.

        At `most` so many outcomes are followed. A wide observation is the typical frame of one of
        the model's few guesses, and its probability is that of the guess.
        """
        most = settings.coerce("most", settings.Positive, most)
        outputs, layout, stepper = self._outputs(action), self._layout, self._stepper
        if layout.masked and not self._legal[outputs["action"]]:
            raise InputError(f"the action {action!r} is not legal now")
        chunks = np.asarray(_encode(layout, outputs))
        token, mass = distribution(stepper, stepper.look(self._lanes), chunks, most)
        # Outcomes that differ only in what the user is not told, such as a cost, are one.
        codes = layout.decode(token.chunks)
        names = ("reward", "end") if self._reward is None else ("end",)
        told = [codes[name] for name in names if name in codes]
        whole = np.column_stack([token.phase, *told, stepping.seen(layout, token)])
        _, first, same = np.unique(whole, axis=0, return_index=True, return_inverse=True)
        found = self._cycles(rows(token, first)).drop(columns="action")
        found.insert(0, "probability", np.bincount(same, mass))
        return found.sort_values("probability", ascending=False, kind="stable", ignore_index=True)

    @standard_jax()
    def imagine(
        self,
        cycles: int,
        *,
        futures: int = 8,
        actions: Sequence[Any] = (),
        seed: int = 0,
    ) -> pd.DataFrame:
        """Futures drawn from the model, with a row for each cycle, until their episodes terminate.

        Each takes the given `actions` first, and then those that the search chooses in it.
        """
        self._require_episode()
        cycles = settings.coerce("cycles", settings.Positive, cycles)
        count = settings.coerce("futures", settings.Positive, futures)
        key = jax.random.PRNGKey(settings.coerce("seed", settings.Count, seed))
        stepper, given = self._stepper, [self._outputs(action) for action in actions]
        nodes, alive, found = (
            rows(stepper.look(self._lanes), np.zeros(count, int)),
            np.arange(count),
            [],
        )
        for cycle in range(cycles):
            act_key, draw_key = jax.random.split(jax.random.fold_in(key, cycle))
            outputs = self._outputs_in(nodes.lanes, given[cycle:], act_key)
            nodes = draw(stepper, nodes, np.asarray(_encode(self._layout, outputs)), draw_key)
            found.append(self._cycles(rows(nodes.token, alive)).assign(future=alive, cycle=cycle))
            if not len(alive := alive[~found[-1]["terminated"].to_numpy()]):
                break
        table = pd.concat(found).set_index(["future", "cycle"])
        return table.sort_index().reset_index()

    def _outputs_in(self, lanes: Lanes, given: list[dict[str, Any]], key: Array) -> Any:
        """The next outputs of some imagined lanes: the first that are given, where it is legal."""
        count = len(lanes.token.phase)
        if not given:
            return _act(self._decider, self.weights, lanes, key, np.uint32(0)).outputs
        if self._layout.masked and not self._layout.legal(lanes.token)[:, given[0]["action"]].all():
            action = self._codec.action(given[0]["action"])
            raise InputError(f"the action {action!r} is not legal in every future")
        return {name: np.full(count, code) for name, code in given[0].items()}

    @standard_jax()
    def values(self) -> pd.DataFrame:
        """The discounted `value` that the search gives to each `action` that it may choose."""
        decisions, layout = jax.device_get(self._decide().decisions), self._layout
        values = decisions[-1].values[0]
        chunks: Any = np.zeros((len(values), layout.chunks), np.int32)
        chunks[:, : len(decisions)] = [decision.outcome[0] for decision in decisions]
        chunks[:, len(decisions) - 1] = np.arange(len(values))
        # An action is worth its best control outputs.
        best = pd.Series(values).groupby(layout.decode(chunks)["action"]).max()
        best = best[best > -np.inf]
        actions = list(map(self._codec.action, best.index))
        return pd.DataFrame({"action": actions, "value": best.to_numpy(float)})

    @standard_jax()
    def explain(self) -> Explanation:
        """The tree behind the next decision."""
        choice, spec, layout = self._decide(), self._spec, self._layout

        def words(codes: Mapping[str, Any]) -> str:
            names = [field.name for field in layout.fields if field.width and field.name in codes]
            told = (name for name in names if name != COMPONENT)
            return tree_text.words(spec, {name: np.asarray(codes[name]).item() for name in told})

        planner = self._decider.planner_for(self.weights)
        return Explanation(
            self._about,
            cycle=self._time,
            chosen=words(choice.outputs),
            recent=[words(layout.decode(jax.device_get(token.chunks))) for token in self._recent],
            **tree_text.story(spec, planner, choice.decisions),
        )

    # A new goal

    @standard_jax()
    def with_reward(self, function: goals.Reward) -> "Player":
        """A player, at this point of the episode, that seeks `function(action, observation)`.

        That takes the place of the old reward, and needs no new experience. The observation is the
        one that follows the action.
        """
        if not callable(function):
            raise InputError("with_reward takes a function of an action and an observation")
        other = copy.copy(self)
        planner = goals.seeking(self.agent.planner, self._chart(), function, self._codec)
        other._decider = jax.device_put(self.agent.replace(planner=planner))
        other._reward, other._choice, other._recent = function, None, self._recent.copy()
        return other
