"""Recorded histories as tables: reading and writing them, and turning them into codes."""

from planjax.histories.coding import from_recording, load
from planjax.histories.tables import Table, read, write

__all__ = ["Table", "from_recording", "load", "read", "write"]
