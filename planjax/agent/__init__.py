"""The agent, and the drivers that run it."""

from planjax.agent import control
from planjax.agent.agent import Agent, Training
from planjax.agent.course import Trained, evaluate, train
from planjax.agent.evaluation import Evaluation

__all__ = ["Agent", "Evaluation", "Trained", "Training", "control", "evaluate", "train"]
