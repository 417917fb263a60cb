"""mctx over a planjax predictor, arranged to give mctx its best case.

It gets the same weights and heads. The history's cache is shared, and a node holds only the keys of
its own path. Invalid outcomes are left out of its arrays, and its depth has planjax's bound.
In a wide world, a node also holds its frame and its latent, and a child's frame is imagined once.
Cycles must be one chunk long.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import mctx
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from planjax import Planner, Prediction, Token, Transformer
from planjax.models import Wave
from planjax.search.backup import terminal
from planjax.stream import bittree

# (state, depth of the new node, token) -> the new state, and the prediction that follows.
Read = Callable[[Any, Array, Token], tuple[Any, Prediction]]


def _transformer_reader(model: Transformer, params: Any, cache: Any, most: int) -> tuple[Read, Any]:
    """A node's state is its path's keys and values, newest first, and its summary.

    The transformer offers no way to keep nodes apart, so this alone looks into its storage.
    """
    planted = model.plant(params, cache, slots=most - 1, depth=most)

    def read(state: Any, depth: Array, token: Token) -> tuple[Any, Prediction]:
        path, summary = state
        # Slot 0 stands for the root and slot 1 takes the new node. Its ancestors follow.
        layers = tuple(jnp.pad(keys, [(0, 0), (2, 0), (0, 0)]) for keys in path)
        line = jnp.where(jnp.arange(most) < depth[:, None] - 1, jnp.arange(most) + 2, 0)
        position = cache.position + depth - 1
        twice = jax.tree.map(lambda x: jnp.stack([x, x], axis=1), (line, position, summary))
        nodes = type(planted)(layers, *twice)
        new = {"parent": jnp.zeros_like(depth), "depth": depth, "token": token, "real": depth > 0}
        wave = Wave(first=jnp.int32(1), **jax.tree.map(lambda leaf: leaf[:, None], new))
        nodes, prediction = model.expand(params, cache, nodes, wave)
        path = tuple(keys[:, 1:-1] for keys in nodes.layers)
        summary = jax.tree.map(lambda leaf: leaf[:, 1], nodes.summary)
        return (path, summary), jax.tree.map(lambda leaf: leaf[:, 0], prediction)

    return read, (planted.layers, cache.summary)


class Node(NamedTuple):
    state: Any
    depth: Int[Array, " lanes"]
    frame: Float[Array, "lanes numbers"] | None
    latent: Any


class View(NamedTuple):
    """A prediction over the valid outcomes, in mctx's terms."""

    chance: Float[Array, "lanes actions inputs"]  # of the action and the inputs together
    q: Float[Array, "lanes actions"]  # one cycle ahead, as planjax backs it up


class Peer:
    def __init__(
        self, planner: Planner, params: Any, context: Any, *, depth: int, frame: Array | None = None
    ) -> None:
        """`frame` is each lane's latest, in a wide world."""
        model, layout = planner.model, planner.model.layout
        self.planner, self.params, self.layout, self.depth = planner, params, layout, depth
        self.lanes = len(jax.tree.leaves(context)[0])
        self.token = layout.blank(self.lanes)
        with jax.ensure_compile_time_eval():
            valid = np.flatnonzero(bittree.outcome_probabilities(layout.uniform(layout.blank())))
        choice = valid % (1 << layout.output_bits[0])
        self.choices = np.unique(choice)
        self.outcomes = jnp.array([valid[choice == c] for c in self.choices])
        self.rewards = planner.objective.of_cycle(layout.decode(self.outcomes[..., None]))
        goes_on = ~terminal(layout, layout.blank())[self.outcomes]
        self.discounts = planner.objective.discount * goes_on

        if isinstance(model, Transformer):
            self.read, state = _transformer_reader(model, params, context, depth)
        else:

            def read(state: Any, _: Array, token: Token) -> tuple[Any, Prediction]:
                state = model.advance(params, state, token)
                return state, model.predict(params, state)

            self.read, state = read, context
        prediction, zeros = model.predict(params, context), jnp.zeros(self.lanes, jnp.int32)
        self.root = Node(state=state, depth=zeros, frame=frame, latent=prediction.latent)
        self.root_view = self.view(prediction)

    def view(self, prediction: Prediction) -> View:
        p_one = self.layout.p_one(prediction.logits, self.token)
        chance = bittree.outcome_probabilities(p_one)[:, self.outcomes] + 1e-30
        worth = self.rewards + self.discounts * prediction.values[:, self.outcomes]
        return View(chance=chance, q=(chance * worth).sum(-1) / chance.sum(-1))

    def child(self, node: Node, outcome: Array) -> tuple[Node, View]:
        token, depth = (
            self.layout.push(self.token.replace(frame=node.frame), outcome),
            node.depth + 1,
        )
        if node.frame is not None:
            frame = self.planner.model.imagine(self.params, node.latent, token, outcome)
            token = self.layout.shown(token, frame)
        state, prediction = self.read(node.state, depth, token)
        child = Node(state=state, depth=depth, frame=token.frame, latent=prediction.latent)
        return child, self.view(prediction)

    def over_outcomes(self, policy: str, key: PRNGKeyArray, evaluations: int) -> Any:
        """mctx's cheapest way to spend evaluations: every outcome is an action of its own."""

        def logits(view: View) -> Array:
            return jnp.log(view.chance.reshape(self.lanes, -1))

        def recurrent(_: None, __: PRNGKeyArray, index: Array, node: Node) -> Any:
            node, view = self.child(node, self.outcomes.ravel()[index])
            return mctx.RecurrentFnOutput(
                reward=self.rewards.ravel()[index],
                discount=self.discounts.ravel()[index],
                prior_logits=logits(view),
                value=view.q.max(-1),
            ), node

        view = self.root_view
        root = mctx.RootFnOutput(
            prior_logits=logits(view), value=view.q.max(-1), embedding=self.root
        )
        search = {"muzero": mctx.muzero_policy, "gumbel": mctx.gumbel_muzero_policy}[policy]
        return search(None, key, root, recurrent, evaluations, max_depth=self.depth).action

    # Policies that respect chance. `sharpness` scales a prior made from the one-cycle values; at 0
    # the prior is the model's own prediction of its outputs.

    def _prior(self, view: View, sharpness: Array) -> Array:
        spread = jnp.ptp(view.q, axis=-1, keepdims=True) + 1e-6
        return jnp.log(view.chance.sum(-1)) + sharpness * view.q / spread

    def _root(self, sharpness: Array) -> mctx.RootFnOutput:
        view = self.root_view
        return mctx.RootFnOutput(
            prior_logits=self._prior(view, sharpness),
            value=view.q.max(-1),
            embedding=(self.root, view),
        )

    def _chosen(self, output: Any, by_value: Array) -> Int[Array, " lanes"]:
        """mctx's own choice, or the visited action of the highest mean value."""
        summary = output.search_tree.summary()
        best = jnp.where(summary.visit_counts > 0, summary.qvalues, -jnp.inf).argmax(-1)
        return jnp.asarray(self.choices)[jnp.where(by_value, best, output.action)]

    def stochastic(self, key: PRNGKeyArray, simulations: int, settings: Array) -> Array:
        (exploration, sharpness, by_value), lane = settings, jnp.arange(self.lanes)

        def decision(_: None, __: PRNGKeyArray, action: Array, embedding: Any) -> Any:
            node, view = embedding
            return mctx.DecisionRecurrentFnOutput(
                chance_logits=jnp.log(view.chance[lane, action]),
                afterstate_value=view.q[lane, action],
            ), (node, action)

        def chance(_: None, __: PRNGKeyArray, inputs: Array, afterstate: Any) -> Any:
            node, action = afterstate
            node, view = self.child(node, self.outcomes[action, inputs])
            return mctx.ChanceRecurrentFnOutput(
                action_logits=self._prior(view, sharpness),
                value=view.q.max(-1),
                reward=self.rewards[action, inputs],
                discount=self.discounts[action, inputs],
            ), (node, view)

        output = mctx.stochastic_muzero_policy(
            None,
            key,
            self._root(sharpness),
            decision,
            chance,
            simulations,
            max_depth=2 * self.depth,
            dirichlet_fraction=0.0,
            pb_c_init=exploration,
            temperature=0.0,
        )
        return self._chosen(output, by_value)

    def gumbel(self, key: PRNGKeyArray, simulations: int, settings: Array) -> Array:
        """It has no chance nodes, so each edge draws its inputs once, and pays their mean."""
        (exploration, sharpness, by_value), lane = settings, jnp.arange(self.lanes)

        def recurrent(_: None, key: PRNGKeyArray, action: Array, embedding: Any) -> Any:
            node, view = embedding
            chance = view.chance[lane, action]
            inputs = jax.random.categorical(key, jnp.log(chance))
            node, view = self.child(node, self.outcomes[action, inputs])
            return mctx.RecurrentFnOutput(
                reward=(chance * self.rewards[action]).sum(-1) / chance.sum(-1),
                discount=self.discounts[action, inputs],
                prior_logits=self._prior(view, sharpness),
                value=view.q.max(-1),
            ), (node, view)

        def qtransform(tree: Any, node: Array) -> Array:
            return mctx.qtransform_completed_by_mix_value(tree, node, value_scale=0.1 / exploration)

        output = mctx.gumbel_muzero_policy(
            None,
            key,
            self._root(sharpness),
            recurrent,
            simulations,
            max_depth=self.depth,
            qtransform=qtransform,
            gumbel_scale=0.0,
        )
        return self._chosen(output, by_value)
