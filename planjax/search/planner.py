"""The paper's output vectoring: grow the likeliest futures, score them, pick the best output."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from planjax import arrays
from planjax.models.protocol import Context, Nodes, Params, Prediction, Predictor, Wave
from planjax.search import frontier
from planjax.search.backup import Objective, back_up, choices, terminal
from planjax.search.evaluators import Evaluator, Situation, as_evaluator
from planjax.search.options import Search
from planjax.search.tree import Stop, Tree
from planjax.stream import Token, bittree

FRAMES_AT_ONCE = 64  # the patches of more would fall out of a CPU's cache
_TIE = 1e-6  # relative; rounding alone must not decide between equals


class Effort(NamedTuple):
    nodes: Int[Array, " lanes"]  # really expanded, the root included
    depth: Int[Array, " lanes"]  # chunks on the longest path that was scored
    stop: Int[Array, " lanes"]  # a `Stop`
    keys: Float[Array, " lanes"]  # history keys read, the mean over model queries


class Decision(NamedTuple):
    outcome: Int[Array, " lanes"]  # the next chunk's output bits; its input bits are zero
    values: Float[Array, "lanes choices"]  # of each such outcome; -inf where it is no choice
    effort: Effort
    tree: Tree


class Planner(struct.PyTreeNode):
    """A best-first search over a predictor's futures, batched over its frontier and over lanes."""

    model: Predictor
    objective: Objective
    evaluator: Evaluator
    search: Search = struct.field(default_factory=Search)
    windfall: ArrayLike = 0.0  # as in a `Situation`

    @property
    def trust(self) -> ArrayLike:
        """The weight on what a subtree backs up. The rest is on its root's own estimate.

        A maximum over unevenly searched branches seeks out a learned model's errors.
        """
        if self.search.trust is not None:
            return self.search.trust
        return self.model.trust if self.evaluator.needs_values else 1.0

    def outcome_values(self, token: Token, to_come: Array, utility: ArrayLike) -> Array:
        """What each outcome of a batch of nodes is worth, from the start of its chunk."""
        return self.objective.of_outcomes(self.model.layout, token, to_come) + utility

    def values(
        self,
        token: Token,
        p_one: Array,
        to_come: Array,
        keep: int = 0,
        utility: ArrayLike = 0.0,
        taken: Array | None = None,
    ) -> Array:
        """Back a batch of nodes up by one chunk, but for its first `keep` bits."""
        search, values = self.search, self.outcome_values(token, to_come, utility)
        options: Any = {"risk": search.risk, "floor": search.floor, "support": search.support}
        return back_up(self.model.layout, token, p_one, values, keep=keep, taken=taken, **options)

    def back_up(
        self, prediction: Prediction, token: Token, taken: Array | None = None
    ) -> Float[Array, "*batch"]:
        """The value of a prediction's own position, by a backup through one chunk.

        Its outputs are the best ones, or those of the outcome that was `taken`.
        """
        assert prediction.values is not None
        p_one = self.model.layout.p_one(prediction.logits, token)
        return self.values(token, p_one, prediction.values, taken=taken)[..., 0]

    def luck(self, prediction: Prediction, token: Token, taken: Array) -> Array:
        """How much more each outcome is worth than was expected, given the outputs of `taken`."""
        assert prediction.values is not None
        expected = self.back_up(prediction, token, taken)
        return self.outcome_values(token, prediction.values, 0.0) - expected[..., None]

    def choice_values(self, nodes: Tree, bits: int) -> Array:
        """The value of each setting of some nodes' output `bits`; -inf if it may not be chosen."""
        zero, one = choices(
            self.model.layout.uniform(nodes.token), nodes.p_one, self.search.support
        )
        allowed = bittree.outcome_probabilities(one / (1.0 * zero + one), bits) > 0
        values = self.values(nodes.token, nodes.p_one, nodes.to_come, bits, nodes.utility)
        return jnp.where(allowed, values, -jnp.inf)

    def situation(
        self, token: Token, prediction: Prediction, mean_utility: ArrayLike, depth: ArrayLike = 0
    ) -> Situation:
        layout = self.model.layout
        return Situation(
            layout=layout,
            token=token,
            prediction=prediction,
            discount=self.objective.discount,
            mean_utility=mean_utility,
            windfall=self.windfall,
            ahead=(self.search.plan(layout).depth - depth) / layout.chunks,
        )

    def _nodes(
        self,
        picks: frontier.Picks,
        depth: Array,
        token: Token,
        prediction: Prediction,
        mean_utility: ArrayLike,
    ) -> Tree:
        layout = self.model.layout
        p_one = layout.p_one(prediction.logits, token)
        children = picks.probability[..., None] * frontier.branching(
            self.search, layout, token, p_one
        )
        children = jnp.where(terminal(layout, token), 0.0, children)
        situation = self.situation(token, prediction, mean_utility, depth)
        evaluator = as_evaluator(self.evaluator)
        return Tree(
            **picks._asdict(),
            depth=depth,
            token=token,
            keys=jnp.broadcast_to(prediction.keys, depth.shape),
            latent=prediction.latent,
            p_one=p_one,
            to_come=evaluator(situation),
            utility=evaluator.utility(situation),
            frontier=children,
            best=children.max(-1),
        )

    def grow(
        self, params: Params, context: Context, token: Token, mean_utility: ArrayLike = 0.0
    ) -> Tree:
        """Expand the tree after `token`, wave by wave, and back its values up to the root."""
        model, search = self.model, self.search
        plan = search.plan(model.layout)
        zeros = jnp.zeros_like(token.phase)
        picks = frontier.Picks(zeros == 0, zeros, zeros, jnp.ones(zeros.shape))
        root = self._nodes(picks, zeros, token, model.predict(params, context), mean_utility)
        tree = arrays.with_room(root, plan.slots)
        if not plan.waves:
            return tree

        def unfinished(carry: tuple[Array, Tree, Nodes]) -> Array:
            index, tree, _ = carry
            waiting = frontier.verdict(search, tree.best, tree.depth + 1) == Stop.BUDGET
            return (index < plan.waves) & arrays.anywhere(waiting)

        def expand(carry: tuple[Array, Tree, Nodes]) -> tuple[Array, Tree, Nodes]:
            index, tree, nodes = carry
            first = 1 + index * plan.wave
            tree, picks = frontier.pop(search, tree, plan.wave, search.budget(model.layout) - first)
            before, depth, latent = arrays.take((tree.token, tree.depth, tree.latent), picks.parent)
            token = model.layout.push(before, picks.outcome)
            if model.layout.frame is not None:
                token = model.layout.shown(
                    token, model.imagine(params, latent, token, picks.outcome)
                )
            wave = Wave(first, picks.parent, depth + 1, token, picks.real)
            nodes, prediction = model.expand(params, context, nodes, wave)
            new = self._nodes(picks, wave.depth, token, prediction, mean_utility)
            return index + 1, arrays.write(tree, first, new), nodes

        nodes = model.plant(params, context, plan.slots, plan.depth)
        carry = jnp.int32(0), tree, nodes
        if jax.default_backend() == "cpu":
            waves, tree, _ = jax.lax.while_loop(unfinished, expand, carry)
        else:  # an accelerator would wait for the host at each test of whether to go on
            _, tree, _ = jax.lax.fori_loop(0, plan.waves, lambda _, carry: expand(carry), carry)
            waves = plan.waves

        def report_to_parents(index: Array, to_come: Array) -> Array:
            first = 1 + (waves - 1 - index) * plan.wave
            wave = arrays.read(tree._replace(to_come=to_come), first, plan.wave)
            value = self.values(wave.token, wave.p_one, wave.to_come, 0, wave.utility)[..., 0]
            parent = jnp.where(wave.real, wave.parent, plan.slots)
            lane = jnp.arange(len(parent))[:, None]
            own = to_come[lane, wave.parent, wave.outcome]
            value += (1 - self.trust) * (own - value)
            return to_come.at[lane, parent, wave.outcome].set(value, mode="drop")

        return tree._replace(to_come=jax.lax.fori_loop(0, waves, report_to_parents, tree.to_come))

    def decide(
        self,
        params: Params,
        context: Context,
        token: Token,
        key: PRNGKeyArray,
        *,
        phase: int = 0,
        mean_utility: ArrayLike = 0.0,
    ) -> Decision:
        """Choose the output bits of the chunk after `token`: number `phase` of its cycle."""
        layout, search = self.model.layout, self.search
        bits = layout.output_bits[phase]
        at_once = FRAMES_AT_ONCE // search.plan(layout).wave if layout.frame else len(token.phase)
        tree = arrays.in_blocks(
            lambda lanes: self.grow(params, *lanes, mean_utility),
            (context, token),
            size=max(at_once, 1),
        )
        p_one = tree.p_one[:, 0]
        uniform = bittree.outcome_probabilities(layout.uniform(token), bits)
        expected = bittree.outcome_probabilities(p_one, bits)
        values = self.choice_values(jax.tree.map(lambda leaf: leaf[:, 0], tree), bits)

        if search.nodes == 0:
            odds = expected
        else:
            tied = _near_best(values)
            if search.self_predicting:
                tied = _near_best(jnp.where(tied, expected, -jnp.inf))
            odds = tied * uniform
            root = self.situation(token, self.model.predict(params, context), mean_utility)
            error = jnp.asarray(as_evaluator(self.evaluator).error(root))
            softness = search.softness(layout) * error[..., None]
            prior = expected + search.mix * (uniform - expected)
            prior = prior if search.self_predicting else uniform
            advantage = values - values.max(-1, keepdims=True)
            odds = jnp.where(softness > 0, prior * jnp.exp(advantage / softness), odds)
        outcome = jax.random.categorical(key, jnp.log(odds))

        searched = search.nodes != 0
        effort = Effort(
            nodes=tree.real.sum(1) * searched,
            depth=((tree.depth * tree.real).max(1) + 1) * searched,
            stop=frontier.verdict(search, tree.best, tree.depth + 1).max(1),
            keys=tree.keys.mean(1, where=tree.real),
        )
        return Decision(outcome, values, effort, tree)


def _near_best(scores: Float[Array, "lanes choices"]) -> Array:
    best = scores.max(-1, keepdims=True)
    return scores >= best - _TIE * jnp.abs(best)
