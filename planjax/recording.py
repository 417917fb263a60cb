"""A recorded history in an environment's codes. `planjax.histories` reads one from a file."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int


class Recording(NamedTuple):
    """Cycles lane after lane, with a reset cycle to open each lane and each episode."""

    action: Int[np.ndarray, " cycles"]
    observation: Int[np.ndarray, "cycles parts"]
    reward: Float[np.ndarray, " cycles"]
    end: Int[np.ndarray, " cycles"]  # an `End`
    right: Bool[np.ndarray, " cycles"]  # false where the cycle was judged wrong
    reset: Bool[np.ndarray, " cycles"]
    lane: Int[np.ndarray, " cycles"]

    @property
    def experience(self) -> int:
        """The number of cycles that are not resets."""
        return int((~self.reset).sum())
