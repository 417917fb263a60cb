"""Figures, tables and pages. They are made from files alone: nothing here imports JAX."""

from planjax.report.page import write_report
from planjax.report.sweep import load_sweep

__all__ = ["load_sweep", "write_report"]
