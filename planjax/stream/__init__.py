"""The stream of bits: fields, chunks, and the codes of observations, actions and rewards."""

from planjax.stream.fields import (
    COMPONENT,
    COST,
    FORGET,
    FRAME,
    JUDGEMENT,
    SCRATCH,
    SPAN,
    End,
    Field,
    Token,
)
from planjax.stream.frames import Frame, Part
from planjax.stream.layout import ChunkBits, Layout

__all__ = [
    "COMPONENT",
    "COST",
    "FORGET",
    "FRAME",
    "JUDGEMENT",
    "SCRATCH",
    "SPAN",
    "ChunkBits",
    "End",
    "Field",
    "Frame",
    "Layout",
    "Part",
    "Token",
]
