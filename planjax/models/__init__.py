"""Predictors: the protocol and the built-in models."""

from planjax.models.bayes import oracle
from planjax.models.ctw import CTW
from planjax.models.gru import GRU
from planjax.models.markov import Markov
from planjax.models.mixture import Mixture
from planjax.models.protocol import Lesson, Prediction, Predictor, Wave, Window
from planjax.models.purr_puss import PurrPuss, Template
from planjax.models.recurrent import Recurrent
from planjax.models.transformer import Transformer

__all__ = [
    "CTW",
    "GRU",
    "Lesson",
    "Markov",
    "Mixture",
    "Prediction",
    "Predictor",
    "PurrPuss",
    "Recurrent",
    "Template",
    "Transformer",
    "Wave",
    "Window",
    "oracle",
]
