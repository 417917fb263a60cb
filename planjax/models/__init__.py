"""Predictors: the protocol and the built-in models."""

from planjax.models.bayes import oracle
from planjax.models.markov import Markov
from planjax.models.protocol import Lesson, Prediction, Predictor, Wave, Window
from planjax.models.recurrent import Recurrent
from planjax.models.transformer import Transformer

__all__ = [
    "Lesson",
    "Markov",
    "Prediction",
    "Predictor",
    "Recurrent",
    "Transformer",
    "Wave",
    "Window",
    "oracle",
]
