"""What the networks share: the head, the loss and the optimiser."""

from planjax.models.neural.network import Network, Params, scarcity

__all__ = ["Network", "Params", "scarcity"]
