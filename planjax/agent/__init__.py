"""The agent, and the drivers that run it."""

from planjax.agent import control
from planjax.agent.agent import Agent
from planjax.agent.conformance import check_model
from planjax.agent.course import Trained, evaluate, train
from planjax.agent.evaluation import Evaluation
from planjax.agent.explore import Explorer, Novelty, Random
from planjax.agent.training import Training

__all__ = [
    "Agent",
    "Evaluation",
    "Explorer",
    "Novelty",
    "Random",
    "Trained",
    "Training",
    "check_model",
    "control",
    "evaluate",
    "train",
]
