"""Point-based value iteration (Pineau, Gordon and Thrun, 2003), on the host."""

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from planjax.envs.tabular import Branches

_SAME = 9  # decimals to which two beliefs must agree to count as one
_MOST_SWEEPS = 1000


def _reachable(
    branches: Branches, event: np.ndarray, starts: np.ndarray, limit: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Beliefs in breadth-first order, then for each possible step from one of them: which belief it
    leaves, its event, and the unnormalised belief that follows."""
    beliefs = list(starts)
    seen = {belief.round(_SAME).tobytes() for belief in beliefs}
    steps = []
    for index, belief in enumerate(beliefs):  # which grows as beliefs are found
        after = np.zeros((event.max() + 1, len(belief)))
        alive = ~np.asarray(branches.step.terminated)
        np.add.at(
            after, (event, branches.target), belief[branches.source] * branches.probability * alive
        )
        for happened in np.flatnonzero(after.any(-1)):
            steps.append((index, happened, after[happened].copy()))
            following = after[happened] / after[happened].sum()
            if len(beliefs) < limit and (name := following.round(_SAME).tobytes()) not in seen:
                seen.add(name)
                beliefs.append(following)
    origins, events = (np.array([step[column] for step in steps], int) for column in (0, 1))
    successors = np.reshape([step[2] for step in steps], (-1, starts.shape[1]))
    return np.array(beliefs), origins, events, successors


def alpha_vectors(
    branches: Branches,
    event: Int[np.ndarray, " branches"],
    starts: Float[np.ndarray, "starts states"],
    discount: float,
    points: int,
) -> Float[np.ndarray, "plans states"]:
    """Each state's value under plans that are best at up to `points` reachable beliefs.

    `event` numbers the branches by what the agent can tell apart. A belief is worth the largest of
    its products with the rows: the optimum where the points cover it, and less elsewhere.
    """
    beliefs, origin, happened, successors = _reachable(branches, event, starts, points)
    reward, alive = np.asarray(branches.step.reward), ~np.asarray(branches.step.terminated)
    states, events = starts.shape[1], event.max() + 1
    action_of = np.zeros(events, int)
    action_of[event] = branches.action
    paid = np.zeros((action_of.max() + 1, states))
    np.add.at(paid, (branches.action, branches.source), branches.probability * reward)
    # For each action: the chance that a state leads to each event and next state.
    moves = [
        sparse.csr_array(
            (
                branches.probability * alive * (branches.action == action),
                (branches.source, event * states + branches.target),
            ),
            (states, events * states),
        )
        for action in range(len(paid))
    ]

    parts = np.array_split(successors, len(successors) // 256 + 1)  # whose products fit a cache
    plans = np.full((len(beliefs), states), min(reward.min(), 0) / (1 - discount), float)
    for _ in range(_MOST_SWEEPS):
        distinct = np.unique(plans, axis=0)
        best = np.concatenate([(part @ distinct.T).argmax(-1) for part in parts])
        then, values = np.zeros((len(beliefs), events), int), beliefs @ paid.T
        then[origin, happened] = best
        onward = discount * (successors * distinct[best]).sum(-1)
        np.add.at(values, (origin, action_of[happened]), onward)
        gain = values.max(-1) - (beliefs * plans).sum(-1)
        for action, move in enumerate(moves):
            better = (gain > 0) & (values.argmax(-1) == action)
            following = distinct[then[better]].reshape(-1, events * states)
            plans[better] = paid[action] + discount * following @ move.T
        if gain.max() <= 1e-6 * np.abs(reward).max():
            break
        if alive.all():  # what every belief has gained, it will gain again in each later sweep
            plans += max(gain.min(), 0) * discount / (1 - discount)
    return np.unique(plans, axis=0)
