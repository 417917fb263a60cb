"""What the networks share: the head, the loss and the optimiser."""

from planjax.models.neural.network import Network, Params

__all__ = ["Network", "Params"]
