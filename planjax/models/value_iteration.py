"""Point-based value iteration (Pineau, Gordon and Thrun, 2003), on the host."""

import numpy as np
from jaxtyping import Float, Int

from planjax.envs.tabular import Branches

_SAME = 9  # decimals to which two beliefs must agree to count as one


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
    its products with the rows: a lower bound on the optimum, tight where the points cover it.
    """
    beliefs, origin, happened, successors = _reachable(branches, event, starts, points)
    reward, alive = np.asarray(branches.step.reward), ~np.asarray(branches.step.terminated)
    actions, rows = branches.action.max() + 1, np.arange(len(beliefs))
    groups = np.flatnonzero(np.diff(branches.source * actions + branches.action, prepend=-1))

    plans = np.full((len(beliefs), starts.shape[1]), min(reward.min(), 0) / (1 - discount), float)
    while True:
        distinct = np.unique(plans, axis=0)
        then = np.zeros((len(beliefs), event.max() + 1), int)
        then[origin, happened] = (successors @ distinct.T).argmax(-1)
        worth = reward + discount * alive * distinct[then[:, event], branches.target]
        candidates = np.add.reduceat(branches.probability * worth, groups, axis=1)
        candidates = candidates.reshape(len(beliefs), -1, actions)
        values = np.einsum("bs,bsa->ba", beliefs, candidates)
        gain = values.max(-1) - (beliefs * plans).sum(-1)
        plans = np.where(gain[:, None] > 0, candidates[rows, :, values.argmax(-1)], plans)
        if gain.max() <= 1e-6 * np.abs(reward).max():
            return np.unique(plans, axis=0)
