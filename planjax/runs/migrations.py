"""All that planjax knows of older run folders. Each part is converted as it is read.

Format 1 is planjax 0.1.0's, and format 2 is 0.2.0's. Nothing here imports JAX.
"""

import re
from typing import Any

import numpy as np

Config = dict[str, Any]

FORMAT = 3

# What an older learner had. An old run keeps its other settings, under today's learner.
_OF_THE_LEARNER = ("centred",)
_OLD_OVERTIME = 1000

# Patterns in the names of arrays, and what takes their place.
_RENAMED = (
    (r"^scene-world", "scene-envs"),
    (r"^scene-", "rollout-"),
    (r"^(rollout-agent-)?beliefs-", r"\1weights-"),
    (r"^rollout-agent-memory-history-", "rollout-agent-learning-buffer-"),
    (r"^rollout-agent-memory-", "rollout-agent-learning-"),
    (r"(-learner(-\d+)*)-weights-(trunk|head)-", r"\1-variables-\3-"),
    (r"(-learner(-\d+)*)-level-", r"\1-stats-"),
)
# Arrays that start from zero: those that are new, and the optimiser's, which warms up again.
_FROM_ZERO = (
    r"-(trajectory|surprise|offset|distances|opened|excess)$"
    r"|-params-(\w+-)*error$|-learning-explorer-"
    r"|-learner(-\d+)*-(stats-|fit$|losses-|walk-|optimiser-|updates$)"
    r"|-context-(\w+-)*1$"  # a recurrent network's features, which its next token renews
)
_DROPPED = r"-learning-explorer-|-learner(-\d+)*-(optimiser-|updates$)"


def _model(section: Config) -> Config:
    members = {"members": list(map(_model, section["members"]))} if "members" in section else {}
    # Only a transformer has heads, and none had a summary.
    added: Config = members | ({"summary": 0} if "head_dim" in section else {})
    if "templates" in section:  # PURR-PUSS had one weight for both
        added["unseen"] = section["prior"]
    return {key: value for key, value in section.items() if key not in _OF_THE_LEARNER} | added


def config(stored: Config, format_: int) -> Config:
    if format_ == FORMAT:
        return stored
    converted = {"explore": {"name": "random", "_target_": "planjax.agent.Random"}} | stored
    if "model" in stored:
        converted["model"] = _model(stored["model"]) | {"frames": False}
    converted["explore"] = {key: x for key, x in converted["explore"].items() if key != "slots"}
    if "search" in stored:
        converted["search"] = stored["search"] | {"trust": 1.0, "temperature": 0.0}
    if stored.get("eval", {}).get("overtime") == _OLD_OVERTIME:
        converted["eval"] = {key: x for key, x in stored["eval"].items() if key != "overtime"}
    return converted


def record(stored: Config) -> Config:
    """The contents of `run.json`."""
    return {"attempts" if key == "sittings" else key: value for key, value in stored.items()}


def scores(row: Config) -> Config:
    """A seed's scores. An episode that did not end used to count with what it had earned."""
    if not row.get("eval_unfinished_episodes"):
        return row
    return row | {name: None for name in row if name.startswith("eval_return")}


def progress(stored: Config, format_: int) -> Config:
    """The notes beside a training state."""
    if format_ == FORMAT:
        return stored
    converted = {"pretrained" if key == "studied" else key: x for key, x in stored.items()}
    converted["rows"] = list(map(scores, stored["rows"]))
    converted["results"] = stored["results"] and list(map(scores, stored["results"]))
    return converted


def arrays(stored: dict[str, Any], wanted: dict[str, Any], format_: int) -> dict[str, Any]:
    """A checkpoint's arrays under today's names. `wanted` has the shapes of one seed's."""
    if format_ == FORMAT:
        return stored
    converted = {}
    for name, array in stored.items():
        for old, new in _RENAMED:
            name = re.sub(old, new, name)
        if not re.search(_DROPPED, name):
            converted[name] = array
    seeds = len(next(iter(stored.values())))
    for name, like in wanted.items():
        if name not in converted and re.search(_FROM_ZERO, name):
            converted[name] = np.zeros((seeds, *like.shape[1:]), like.dtype)
        elif name.endswith("-kernel") and name in converted:
            # The one-hot inputs are new, and come last.
            added = max(like.shape[1] - converted[name].shape[1], 0)
            converted[name] = np.pad(converted[name], [(0, 0), (0, added), (0, 0)])
    return converted
