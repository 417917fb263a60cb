"""Everything that knows about Hydra, run folders or terminals."""
